"""Jobs and the files that their owners upload."""

from tests.controller.jobs.cluster_jobs import submit
from tests.support.policies import limited
from tests.support.storage import MIB, contents, home, plant
from tests.support.waiting import eventually


def test_a_job_changes_what_was_uploaded_and_its_owner_changes_what_it_wrote(user, tmp_path):
    script = b"#!/bin/sh\nset -e; echo more >> in; mkdir out; cp in out/model; rm large; touch empty/new"
    plant(tmp_path / "d", {"run.sh": script, "in": b"data\n", "large": b"x" * 3 * MIB, "empty": None})
    (tmp_path / "d/run.sh").chmod(0o755)
    user.paddlectl("cp", "-r", tmp_path / "d", "pfs:")

    submit(user, "files", 'cd "$HOME/d" && ./run.sh').ends("Succeeded")

    user.paddlectl("cp", tmp_path / "d/in", "pfs:d/out/")
    user.paddlectl("mv", "pfs:d/out", tmp_path)
    assert contents(tmp_path / "out") == {"model": b"data\nmore\n", "in": b"data\n"}
    assert sorted(contents(home(user) / "d")) == ["empty/new", "in", "run.sh"]


def test_a_job_waits_while_its_home_is_over_the_quota(farm, user):
    plant(home(user), {"filler": b"x" * 3 * MIB})
    quota = f"format: 1\nnamespaces: {{{user.name}: {{quota: {{storage: 1Mi, pods: 7}}}}}}"
    with limited(farm.admin, quota):
        # The controller has heard of the new limits once it has passed them on.
        path = f"/api/v1/namespaces/{user.name}/resourcequotas"
        eventually(lambda: user.request("GET", path).json["items"][0]["spec"]["hard"]["pods"] == "7")
        run = submit(user, "held", "true")
        message = run.shows(phase="Pending", reason="OverStorageQuota")["message"]
        assert "holds 3.0 MiB, and the storage quota is 1.0 MiB. Remove 2.0 MiB" in message
        assert run.pods() == {}
        user.paddlectl("rm", "filler")
        run.ends("Succeeded")
