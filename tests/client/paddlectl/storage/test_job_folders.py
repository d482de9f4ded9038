"""The folder of a job that has not ended is removed or moved only on purpose."""

import pytest

from paddle_core import job_folders, names
from paddle_core.training_job import TrainingJob
from tests.support.jobs import job
from tests.support.laptops import Laptop
from tests.support.storage import contents, home, plant

FILES = {"jobs/first-long-abcde/train.py": b"1", "jobs/first-fghij/train.py": b"2"}


@pytest.fixture
def owner(user):
    plant(home(user), FILES)
    top = names.home_path(user.request("GET", "/paddle/v1/me").json["datacenter"], user.name)
    manifest = job("first-long", suspend=True, trainer={"workspace": f"{top}/jobs/first-long-abcde"})
    assert user.request("POST", names.jobs_path(user.name), manifest).status == 201
    return user


@pytest.mark.parametrize(
    "line",
    [
        "rm -r pfs:jobs/first-*",
        "rm -r jobs",
        "rm -r jobs/*/*",
        "mv pfs:jobs pfs:old",
        "mv pfs:jobs/first-* here/",
    ],
)
def test_it_needs_force(owner, run, line):
    run(owner, *line.split(), fails="is needed by the unfinished job first-long (")
    assert contents(home(owner)) == FILES
    run(owner, *line.split(), "-f")
    assert not (home(owner) / "jobs/first-long-abcde/train.py").exists()


def test_a_terminal_is_asked(owner, tmp_path):
    line = ("--kubeconfig", owner.kubeconfig, "rm", "-r", "jobs")
    Laptop(tmp_path).type(*line, answers={"all the same? [y/N]": ""}, code=1)
    assert contents(home(owner)) == FILES
    Laptop(tmp_path).type(*line, answers={"all the same? [y/N]": "y"})
    assert contents(home(owner)) == {}


@pytest.mark.parametrize(
    ("path", "phase", "needed"),
    [
        ("jobs/a-1", "Running", True),
        ("jobs/a-1", "Failed", False),
        ("jobs/a", "Running", False),
        ("jobs/a-1/old-checkpoint", "Running", False),
        ("checkpoints", "Suspended", True),
        ("checkpoints/a-12345678", "Restarting", True),
    ],
)
def test_a_job_needs_its_working_and_checkpoint_folders_until_it_ends(path, phase, needed):
    stored = job(
        "a",
        metadata={"namespace": "n", "uid": "12345678-9"},
        trainer={"workspace": "/pfs/dc/home/n/jobs/a-1/"},
        status={"phase": phase, "attempt": 1},
    )
    assert (
        bool(job_folders.describe_jobs_using(f"/pfs/dc/home/n/{path}", [TrainingJob.read(stored)], "dc"))
        == needed
    )
