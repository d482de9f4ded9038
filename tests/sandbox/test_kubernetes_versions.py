import json

import pytest

from paddle_sandbox import packages
from paddle_sandbox.clusters import State
from paddle_sandbox.errors import SandboxError
from paddle_sandbox.sandboxes import Sandbox


def stored(root, **fields):
    sandbox = Sandbox(root)
    sandbox.folder.claim()
    (root / "etcd").mkdir()
    state = {"format": 1, "ports": {}, "processes": {}, "accounts": {}, **fields}
    sandbox.folder.state.write_text(json.dumps(state))
    return sandbox


@pytest.mark.parametrize(("fields", "version"), [({}, "1.34"), ({"kubernetes": "1.30"}, "1.30")])
def test_a_sandbox_keeps_the_version_that_it_was_made_with(tmp_path, fields, version):
    assert stored(tmp_path, **fields).cluster.programs.parent == packages.control_plane(version).prefix


def test_a_sandbox_that_holds_data_refuses_another_version(tmp_path):
    state = stored(tmp_path).folder.state

    with pytest.raises(SandboxError, match=r"holds the data of Kubernetes 1\.34\. To run 1\.30, choose"):
        Sandbox(tmp_path, kubernetes="1.30").up()

    assert State.load(state).kubernetes == "1.34"


def test_a_version_that_this_release_lacks_is_named(tmp_path):
    with pytest.raises(SandboxError, match=r"names Kubernetes 1\.99"):
        stored(tmp_path, kubernetes="1.99").up()
