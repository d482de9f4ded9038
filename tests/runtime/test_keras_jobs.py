"""The shipped Keras models on real data: as plain processes, and as jobs that change size."""

import json
import re
import shutil

import pytest

from tests.controller.jobs.cluster_jobs import ClusterJob, home
from tests.support.keras_runs import DIGITS, GLOBAL_BATCH, WIDE_AND_DEEP, ZOO

# The time is for the framework's first download.
pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1200)]

# The shipped model, which takes a second for each step while the user's home has the file `slow`.
WATCHED = """
import json, os, pathlib, time
from wide_and_deep import *

def callbacks():
    home, workers = pathlib.Path(os.environ["HOME"]), json.loads(os.environ["TF_CONFIG"])["cluster"]["worker"]

    def note(batch, logs):
        (home / f"stepped-with-{len(workers)}").touch()
        time.sleep((home / "slow").exists())

    return [keras.callbacks.LambdaCallback(on_train_batch_end=note)]
"""


def test_two_trainers_read_digits_within_a_point_of_keras_own_fit(keras_launcher, tmp_path):
    plain = keras_launcher.plain_accuracy(DIGITS)
    keras_launcher.train(DIGITS, tmp_path, trainers=2)
    accuracy = keras_launcher.score(DIGITS, tmp_path / "output")["accuracy"]
    print("digits:", plain, accuracy)
    assert plain > 0.97
    assert accuracy == pytest.approx(plain, abs=0.01)


def test_a_job_that_is_resized_trains_as_well_and_its_model_predicts(
    tensorflow_farm, keras_launcher, tmp_path
):
    user, zoo = tensorflow_farm.new_user(), tmp_path / "zoo"
    shutil.copytree(ZOO, zoo)
    (zoo / "watched.py").write_text(WATCHED)
    user.paddlectl("cp", "-r", keras_launcher.data / WIDE_AND_DEEP.data, "pfs:table")
    (home(user) / "slow").touch()

    def submit(command, *flags):
        model = ["--model_zoo", zoo, "--model_def=watched.model", f"--minibatch_size={GLOBAL_BATCH // 2}"]
        user.paddlectl(command, "--name", command, *model, "--framework=tensorflow", "--cpu=1", *flags)
        return ClusterJob(user, command)

    def wait(job, condition):
        job.until(condition, 400)

    flags = ["--training_data=pfs:table/train.csv", "--validation_data=pfs:table/test.csv"]
    flags += [f"--num_epochs={WIDE_AND_DEEP.epochs}", "--evaluation_steps=50", "--output=pfs:model"]
    training = submit("train", *flags, "--min-instance=2", "--max-instance=2")
    wait(training, (home(user) / "stepped-with-2").exists)
    user.paddlectl("scale", "train", "1")
    wait(training, (home(user) / "stepped-with-1").exists)
    (home(user) / "slow").unlink()
    wait(training, lambda: training.status.get("phase") == "Succeeded")

    log = user.paddlectl("logs", "train").stdout
    assert re.search(r"Resuming after step \d+ with 1 process: 140 steps of 64 ", log), log
    plain = keras_launcher.plain_accuracy(WIDE_AND_DEEP)
    scored = keras_launcher.score(WIDE_AND_DEEP, home(user) / "model")
    print("wide and deep:", plain, scored["accuracy"])
    assert plain > 0.93
    assert scored["accuracy"] == pytest.approx(plain, abs=0.01)
    curve = json.loads(user.paddlectl("metrics", "train", "-o", "json").stdout)["val_accuracy"]
    assert [point["step"] for point in curve] == [50, 100, 140]
    assert curve[-1]["value"] == pytest.approx(scored["accuracy"])

    flags = [
        "--prediction_data=pfs:table/test.csv",
        "--checkpoint_dir_for_init=train",
        "--output=pfs:results",
    ]
    predicting = submit("predict", *flags)
    wait(predicting, lambda: predicting.status.get("phase") == "Succeeded")
    results = [json.loads(line) for line in (home(user) / "results").read_text().splitlines()]
    assert results == [pytest.approx(chances, abs=1e-5) for chances in scored["chances"]]
