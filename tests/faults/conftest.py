"""A cluster that these tests may break."""

from collections.abc import Iterator

import pytest

from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox
from tests.support import audits
from tests.support.node_sandboxes import NodeSandbox, user_maker
from tests.support.people import Person


@pytest.fixture(scope="module")
def own(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[NodeSandbox]:
    """A sandbox with no nodes and the shipped limits. It uses the module's `API_SERVER_OPTIONS`, if any."""
    folder = tmp_path_factory.mktemp("faults")
    log = folder / "kube-apiserver.log"
    options = [*audits.api_server_arguments(log), *getattr(request.module, "API_SERVER_OPTIONS", ())]
    with Sandbox(
        folder / "sandbox", nodes=NodeSettings(count=0), arguments={"kube-apiserver": options}
    ) as up:
        admin = Person.of(up, "admin")
        yield NodeSandbox(up, admin, Person.of(up, "cluster"), user_maker(admin, folder), log)
