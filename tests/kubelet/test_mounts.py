"""Another tenant's home under a real kubelet."""

import json

from paddle_core import homes
from tests.kubelet.test_jobs import ended, kept_log, submit
from tests.support.policies import limited


def test_a_job_reads_the_home_that_it_mounts_and_can_change_nothing_there(real):
    user, owner, stranger = (real.new_user() for _ in range(3))
    all_homes = real.sandbox.folder.storage / homes.HOMES
    submit(owner, "writer", "echo cats >data.txt")
    ended(owner, "writer", "Succeeded")
    line = f"""
        cd ../{owner.namespace}
        cat data.txt; echo homes: $(ls ..)
        touch new; echo dogs >>data.txt; rm -f data.txt; chmod 777 data.txt
        touch "$HOME/own"
    """
    allowed = {"format": 1, "namespaces": {user.namespace: {"job": {"mounts": [owner.namespace]}}}}
    with limited(real.admin, json.dumps(allowed)):
        submit(user, "reader", line, mounts=[owner.namespace])
        ended(user, "reader", "Succeeded")

    log = kept_log(all_homes / user.namespace, "trainer-0")
    assert "cats" in log and log.count("Read-only file system") == 4
    assert f"homes: {' '.join(sorted([user.namespace, owner.namespace]))}\n" in log
    assert (all_homes / stranger.namespace).is_dir()
    assert (all_homes / owner.namespace / "data.txt").read_text() == "cats\n"
    assert (all_homes / user.namespace / "own").exists()
