"""`--requirements` and `--mount` as a researcher uses them, on a cluster in which pods run."""

import json

import pytest

from paddle_core import snapshots
from paddlecloud.errors import Invalid
from tests.controller.jobs import cluster_jobs
from tests.support.wheels import write_wheel

SMALL = ("-s", "0", "-c", "0.1", "-m", "512Mi")


@pytest.fixture
def user(farm):
    with cluster_jobs.visitor(farm) as person:
        yield person


def test_two_trainers_share_one_install_and_a_later_job_reuses_it(user, tmp_path):
    write_wheel(tmp_path / "wheels", "alpha")
    (tmp_path / "requirements.txt").write_text("--no-index\n-f wheels\nalpha\n")
    flags = (tmp_path, *SMALL, "--requirements", "requirements.txt", "-e", "alpha", "--follow")

    first = user.paddlectl("submit", *flags, "-p", "2", "--name", "first").stdout
    second = user.paddlectl("submit", *flags).stdout

    assert (first.count("installing requirements.txt"), first.count("alpha 1.0")) == (1, 2)
    assert (second.count("installing requirements.txt"), second.count("alpha 1.0")) == (0, 1)
    assert "Packages:   requirements.txt" in user.paddlectl("describe", "first").stdout


def test_an_index_that_cannot_be_reached_fails_the_job_at_once_and_says_so(user, tmp_path):
    # Nothing listens on the pod's own loopback address.
    (tmp_path / "r.txt").write_text("--index-url http://127.0.0.1:8/simple\nalpha\n")
    flags = ("--requirements", "r.txt", "-e", "true", "--fault-tolerant", "--name", "closed", "--wait")
    assert user.paddlectl("submit", tmp_path, *SMALL, *flags, check=False).returncode
    status = cluster_jobs.ClusterJob(user, "closed").status
    assert (status["reason"], status["attempt"]) == ("InstallFailed", 1)
    described = user.paddlectl("describe", "closed").stdout
    assert "network is closed unless" in described and "No matching distribution found for alpha" in described


def test_a_file_that_is_not_in_storage_is_refused(user, client_of):
    (cluster_jobs.home(user) / "code" / "folder").mkdir(parents=True)
    for package, path, cause in (("pfs:code", "folder", "is not a file"), (None, "r.txt", "no such file")):
        with pytest.raises(Invalid) as refusal:
            client_of(user).submit(package, entry="true", requirements=path)
        (problem,) = refusal.value.problems
        assert problem.argument == "requirements" and cause in problem.message


def test_a_mount_needs_the_admin_and_may_hold_the_working_folder(farm, user):
    owner = farm.new_user("owner")
    (cluster_jobs.home(owner) / "data").mkdir()
    (cluster_jobs.home(owner) / "data" / "cats").touch()
    folder = f"/pfs/{user.request('GET', '/paddle/v1/me').json['datacenter']}/home/{owner.name}/data"
    flags = ("submit", folder, *SMALL, "--mount", owner.name, "-e", "ls", "--name", "reader", "--follow")
    refusal = user.paddlectl(*flags, check=False).stderr
    assert "--mount: " in refusal and "Ask your admin to add it" in refusal
    with cluster_jobs.limits(farm, user, job={"mounts": [owner.name]}):
        assert "cats" in user.paddlectl(*flags).stdout
    assert f"Mounts:     {owner.name} (read-only)" in user.paddlectl("describe", "reader").stdout


def test_a_file_that_is_not_in_a_stored_snapshot_is_refused(user, tmp_path):
    (tmp_path / "r.txt").touch()
    user.paddlectl("submit", tmp_path, *SMALL, "-e", "true", "--name", "old")
    stored = user.request("GET", cluster_jobs.ClusterJob(user, "old").path).json
    new = cluster_jobs.manifest("new", "true", metadata={"annotations": snapshots.code_annotations(stored)})
    new["spec"]["trainer"]["workspace"] = stored["spec"]["trainer"]["workspace"] + "-new"
    for path, is_refused in (("./r.txt", False), ("absent.txt", True)):
        flags = ("-f", "-", "--requirements", path, "--dry-run")
        result = user.paddlectl("submit", *flags, input=json.dumps(new), check=False)
        assert (bool(result.returncode), "code has no file" in result.stderr) == (is_refused, is_refused)


def test_a_long_silent_install_is_no_stall(user, tmp_path):
    project = tmp_path / "slow"
    wheel = write_wheel(project, "alpha")
    (project / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    (project / "backend.py").write_text(
        "import shutil, time\n"
        f"def build_wheel(folder, *_, **__): time.sleep(7); shutil.copy({wheel.name!r}, folder);"
        f" return {wheel.name!r}\n"
    )
    (tmp_path / "r.txt").write_text("--no-index\n./slow\n")
    flags = ("--requirements", "r.txt", "--stall", "3s", "-e", "alpha", "--follow")
    assert "alpha 1.0" in user.paddlectl("submit", tmp_path, *SMALL, *flags).stdout
