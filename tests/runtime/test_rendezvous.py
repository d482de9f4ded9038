"""`resizePolicy: Elastic` with real PyTorch and a plain `torchrun SCRIPT`."""

import itertools
import json
import shutil
from pathlib import Path

import pytest

from tests.controller.jobs.cluster_jobs import ClusterJob, home, read_number_rows
from tests.support.jobs import job
from tests.support.waiting import eventually

# The time is for the framework's first download.
pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1200)]

NAME, SECONDS = "ring", 240
THE_LINE = pytest.approx([2, -3, 1], abs=0.005)


class Training:
    def __init__(self, farm, script, trainers, orders=(), **spec):
        self.user, self.cluster = farm.new_user(), farm.cluster
        eventually(home(self.user).exists)
        self.run, self.folder = ClusterJob(self.user, NAME), home(self.user)
        shutil.copy(Path(__file__).with_name("elastic_scripts") / script, self.folder)
        self.order(*orders)
        trainer = {"entrypoint": f"torchrun {script}", "min-instance": trainers, "max-instance": trainers}
        manifest = job(NAME, framework="pytorch", resizePolicy="Elastic", trainer=trainer, **spec)
        self.user.kubectl("apply", "-f", "-", input=manifest)

    def order(self, *names):
        for name in names:
            (self.folder / name).touch()

    def steps(self):
        """Each step's number, its world size and the process of rank 0."""
        return read_number_rows(self.folder / "steps")

    def until(self, condition):
        self.run.until(condition, SECONDS)

    def change(self, action, size, count=1):
        """Act, and wait until new processes have taken `count` steps with this world size."""
        old = {process for *_, process in self.steps()}
        action()
        self.until(lambda: sum(step[1] == size and step[2] not in old for step in self.steps()) >= count)

    def scale(self, size, count=1):
        self.change(lambda: self.user.paddlectl("scale", NAME, str(size)), size, count)

    def delete_pod(self, rank):
        self.cluster.kubectl("delete", "pod", "-n", self.user.namespace, f"{NAME}-trainer-{rank}")

    def uids(self):
        return {name: pod["metadata"]["uid"] for name, pod in self.run.pods().items()}

    def counts(self):
        return self.run.status["attempt"], self.run.status.get("retries", 0)

    def result(self):
        (self.folder / "slow").unlink(missing_ok=True)
        self.until(lambda: self.run.status.get("phase") == "Succeeded")
        return json.loads((self.folder / "result").read_text())

    def most_steps_repeated(self):
        numbers = [step[0] for step in self.steps()]
        return max(before + 1 - after for before, after in itertools.pairwise(numbers))


def test_a_script_goes_on_through_new_sizes_a_lost_trainer_a_crash_and_a_lost_host(pytorch_farm):
    training = Training(pytorch_farm, "train.py", 2, ["slow"], backoffLimit=1)
    training.until(training.steps)
    first = training.uids()

    training.scale(3)
    assert training.uids().items() > first.items()
    training.change(lambda: training.delete_pod(2), 3)
    training.scale(2)
    training.until(lambda: training.uids() == first)
    assert training.counts() == (1, 0)

    training.change(lambda: training.order("crash-1"), 2)
    assert training.counts() == (1, 1)
    assert training.uids().items() & first.items() == {("trainer-0", first["trainer-0"])}
    assert "ValueError: no label" in str(training.run.status["lastFailure"])

    training.change(lambda: training.delete_pod(0), 2)
    assert training.result() == THE_LINE
    assert training.counts() == (2, 1)
    assert {step[0] for step in training.steps()} >= {0, 299}
    assert training.most_steps_repeated() <= 1
    assert min(step[1] for step in training.steps()) == 2


def test_a_script_that_always_crashes_runs_once_for_each_try_and_its_error_is_shown(pytorch_farm):
    training = Training(pytorch_farm, "crash.py", 2, backoffLimit=1)
    eventually(lambda: training.run.status.get("phase") == "Failed", SECONDS)
    message = training.run.status["message"]
    assert message.startswith("After 2 tries, trainer-")
    assert message.endswith("exited with code 1: KeyError: 'label'")
    assert (training.folder / "runs").read_text().split().count("0") == 2


def test_a_job_does_not_succeed_if_a_trainer_is_lost_after_the_others_have_finished(pytorch_farm):
    training = Training(pytorch_farm, "linger.py", 2, ["linger"])
    training.until(lambda: {"done-0", "began-1"} <= {path.name for path in training.folder.iterdir()})
    training.delete_pod(1)
    (training.folder / "linger").unlink()
    training.until(lambda: training.run.status.get("phase") == "Succeeded")
    assert (training.folder / "done-1").exists()
    assert training.counts()[1] == 0


def test_a_trainer_that_joins_as_the_job_finishes_does_not_disturb_it(pytorch_farm):
    training = Training(pytorch_farm, "linger.py", 2, ["linger"])
    training.until(lambda: {"done-0", "began-1"} <= {path.name for path in training.folder.iterdir()})
    training.user.paddlectl("scale", NAME, "3")
    training.until(lambda: training.run.status["trainers"] == 3)
    (training.folder / "linger").unlink()
    training.until(lambda: training.run.status.get("phase") == "Succeeded")
    assert training.counts() == (1, 0)
    assert not (training.folder / "began-2").exists()


def test_the_others_go_on_without_a_trainer_that_falls_silent(pytorch_farm):
    training = Training(pytorch_farm, "train.py", 2, ["slow"])
    training.until(training.steps)
    training.user.paddlectl("scale", NAME, "--min", "1", "--max", "2")
    training.change(lambda: training.order("freeze-1"), 1)
    assert training.counts() == (1, 0)


def test_hugging_faces_trainer_goes_on_at_a_new_size(pytorch_farm):
    training = Training(pytorch_farm, "hugging_face.py", 1, ["slow"])
    training.until(lambda: len(training.steps()) >= 3)
    first = training.uids()
    training.scale(2, count=3)
    training.scale(1)
    # A model that guesses has a loss of 0.69.
    assert training.result() < 0.1
    assert training.uids() == first
    assert training.counts() == (1, 0)
    assert [step[0] for step in training.steps()].count(0) == 1
    assert training.most_steps_repeated() <= 2
