"""The shipped PyTorch model on real data: as plain processes, and as jobs that lose trainers."""

import json
import re
import shutil

import pytest

from tests.controller.jobs.cluster_jobs import ClusterJob, home
from tests.support.torch_runs import EPOCHS, GLOBAL_BATCH, ZOO

# The time is for the framework's first download.
pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1200)]

# The shipped model, which notes each batch, and slows down once the job has made the number in `slow-after`.
# The file `kill-RANK` kills that trainer's process in the middle of its next batch.
WATCHED = """
import os, pathlib, time
import digits_torch
from digits_torch import *

home, rank = pathlib.Path(os.environ["HOME"]), os.environ["PADDLE_CLOUD_RANK"]

def feed(records, mode, metadata):
    if (home / f"kill-{rank}").exists():
        (home / f"kill-{rank}").unlink()
        os.kill(os.getpid(), 9)
    with open(home / "batches", "a") as file:
        file.write(f"{rank} of {os.environ['WORLD_SIZE']}\\n")
    time.sleep((home / "batches").read_text().count("\\n") > int((home / "slow-after").read_text() or 0))
    return digits_torch.feed(records, mode, metadata)
"""


class WatchedJob:
    def __init__(self, user, zoo, command, *flags):
        self.home, self.job = home(user), ClusterJob(user, command)
        (self.home / "slow-after").write_text("0")
        (self.home / "batches").write_text("")
        model = ["--model_zoo", zoo, "--model_def", "watched.custom_model"]
        user.paddlectl(command, "--name", command, *model, "--cpu", "1", *flags)

    def until(self, condition):
        self.job.until(condition, 300)

    def runs(self, batches, note):
        """Lets the job make this many more batches at full speed, once one has this note."""

        def read_notes():
            return (self.home / "batches").read_text().splitlines()

        before = len(read_notes())
        self.until(lambda: note in read_notes()[before:])
        goal = len(read_notes()) + batches
        (self.home / "slow-after").write_text(str(goal))
        self.until(lambda: len(read_notes()) >= goal)

    def kill(self, rank):
        (self.home / f"kill-{rank}").touch()
        self.until(lambda: not (self.home / f"kill-{rank}").exists())

    def finish(self):
        (self.home / "slow-after").write_text("1000000")
        self.until(lambda: self.job.status.get("phase") == "Succeeded")


@pytest.fixture(scope="module")
def plain_accuracy(torch_launcher):
    accuracy = torch_launcher.plain_accuracy()
    assert accuracy > 0.97
    return accuracy


@pytest.mark.parametrize("processes", [1, 2])
def test_a_fixed_size_is_within_a_point_of_a_plain_loop(torch_launcher, plain_accuracy, tmp_path, processes):
    torch_launcher.train_digits(tmp_path, processes).check()
    assert torch_launcher.score(tmp_path / "output")["accuracy"] == pytest.approx(plain_accuracy, abs=0.01)


def test_jobs_that_lose_trainers_train_as_well_and_predict_each_record_once(
    pytorch_farm, torch_launcher, plain_accuracy, tmp_path
):
    user, zoo = pytorch_farm.new_user(), tmp_path / "zoo"
    shutil.copytree(ZOO, zoo)
    (zoo / "watched.py").write_text(WATCHED)
    user.paddlectl("cp", "-r", torch_launcher.data / "digits", "pfs:digits")

    flags = ["--training_data=pfs:digits/train.csv", "--validation_data=pfs:digits/test.csv"]
    flags += [f"--num_epochs={EPOCHS}", f"--minibatch_size={GLOBAL_BATCH // 3}", "--evaluation_steps=100"]
    training = WatchedJob(
        user, zoo, "train", *flags, "--output=pfs:model", "--min-instance=2", "--max-instance=3"
    )
    training.runs(270, "2 of 3")
    user.paddlectl("scale", "train", "--max", "2")
    training.runs(350, "1 of 2")
    training.kill(1)
    training.finish()

    assert (training.job.status["attempt"], training.job.status["retries"]) == (1, 1)
    log = user.paddlectl("logs", "train").stdout
    assert len(re.findall(r"Resuming after step \d+ with 2 processes: 315 steps of 60 ", log)) >= 2, log
    scored = torch_launcher.score(home(user) / "model")
    print("changing size:", scored["accuracy"], re.findall("Resuming after.*", log))
    assert scored["accuracy"] == pytest.approx(plain_accuracy, abs=0.01)
    curve = json.loads(user.paddlectl("metrics", "train", "-o", "json").stdout)["val_accuracy"]
    assert [point["step"] for point in curve] == [100, 200, 300, 315]
    assert curve[-1]["value"] == pytest.approx(scored["accuracy"])

    flags = [
        "--prediction_data=pfs:digits/test.csv",
        "--checkpoint_dir_for_init=train",
        "--output=pfs:results",
    ]
    predicting = WatchedJob(user, zoo, "predict", *flags, "--minibatch_size=4", "--num_workers=2")
    predicting.runs(20, "1 of 2")
    predicting.kill(1)
    predicting.finish()

    results = [json.loads(line) for line in (home(user) / "results").read_text().splitlines()]
    assert results == [pytest.approx(logits, abs=1e-3) for logits in scored["logits"]]
