"""What the model zoo's runner writes: checkpoint folders, --output and predictions."""

import json
import signal
from dataclasses import replace
from types import SimpleNamespace

import pytest

from paddle_sandbox import packages
from paddle_zoo.checkpoints import Checkpoints, initial_model
from paddle_zoo.errors import ZooError
from paddle_zoo.file_dataset import FileDataset
from paddle_zoo.output import check_output, write_output
from paddle_zoo.predictions import write_predictions
from paddle_zoo.settings import Settings
from tests.runtime.test_faults import PYTHON_3_8
from tests.runtime.trainers import ends, kill

DATA = SimpleNamespace(fingerprint="first")
RECORDS = 50
# A trainer whose variable HOLD names a record or "join" stops there, until the file "go" exists.
PREDICT = """
from pathlib import Path
from paddle_zoo import __main__, output, predictions
from paddle_zoo.file_dataset import FileDataset
from paddle_zoo.settings import parse_settings

def reach(point):
    note(point, os.environ.get("HOLD"))
    if point == os.environ.get("HOLD"):
        wait_for("go")

def predict(records):
    for record in records:
        reach(record.value)
    return [2 * int(record.value) for record in records]

output.check_output = lambda settings: reach("join")
flags = "--prediction_data=in.txt --checkpoint_dir_for_init=x --output=out --minibatch_size=2"
flags += " --num_minibatches_per_task=3"
settings = parse_settings(f"predict --model_zoo=. --model_def=a.b {flags}".split())
predictions.write_predictions(settings, FileDataset("in.txt", {}, settings.state_dir), predict)
"""


@pytest.fixture
def settings(tmp_path, laptop, monkeypatch):
    monkeypatch.setenv("PADDLE_CLOUD_CHECKPOINT_DIR", str(laptop.parent))
    (tmp_path / "in.txt").write_text("".join(f"{number}\n" for number in range(RECORDS)))
    return Settings(
        "train", tmp_path / "zoo", "a.b", prediction_data="in.txt", minibatch_size=3, output=tmp_path / "out"
    )


def save(settings, *steps, data=DATA):
    for step in steps:
        with Checkpoints(settings, data).save(step) as folder:
            (folder / "weights").write_text(str(step))


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_last_checkpoints_are_kept_and_nothing_else_is_deleted(settings):
    (settings.checkpoint_dir / "version-1").mkdir(parents=True)
    (settings.checkpoint_dir / "notes").touch()
    save(replace(settings, keep_checkpoint_max=2), 2, 9, 10, 10)
    assert names(settings.checkpoint_dir) == ["notes", "version-1", "version-10", "version-9"]
    latest = Checkpoints(settings, DATA).latest()
    assert (latest.step, (latest.path / "weights").read_text()) == (10, "10")
    with pytest.raises(ZooError, match="in the way"):
        save(settings, 1)


def test_an_unfinished_checkpoint_does_not_count_and_is_cleared_away(settings):
    save(settings, 1)
    killed = Checkpoints(settings, DATA).save(2)
    (killed.__enter__() / "weights").write_text("half")
    assert Checkpoints(settings, DATA).latest().step == 1
    save(settings, 3)
    assert names(settings.checkpoint_dir) == ["version-1", "version-3"]


def test_a_checkpoint_of_other_data_another_model_or_a_later_release_is_refused(settings):
    save(settings, 1)
    with pytest.raises(ZooError, match="the training data has changed"):
        Checkpoints(settings, SimpleNamespace(fingerprint="second")).latest()
    with pytest.raises(ZooError, match=r"is a checkpoint of a\.b"):
        Checkpoints(replace(settings, model_def="a.c"), DATA).latest()
    (settings.checkpoint_dir / "version-1" / "paddle_zoo.json").write_text('{"format": 2}')
    with pytest.raises(ZooError, match="later release"):
        Checkpoints(settings, DATA).latest()


def test_the_initial_model_is_the_last_checkpoint_or_the_path_itself(settings):
    def find(path):
        return initial_model(replace(settings, checkpoint_dir_for_init=path))

    folder = settings.checkpoint_dir
    with pytest.raises(ZooError, match="no file or folder"):
        find(folder)
    settings.state_dir.mkdir(parents=True)
    with pytest.raises(ZooError, match="holds no checkpoint"):
        find(folder)
    save(settings, 9, 10)
    assert (find(folder), find(folder / "version-9")) == (folder / "version-10", folder / "version-9")


def write_model(settings, text):
    with write_output(settings) as folder:
        folder.mkdir()
        (folder / "model").write_text(text)


def test_a_job_replaces_its_own_output_but_not_the_users(settings):
    write_model(settings, "first")
    write_model(settings, "second")
    with pytest.raises(ZooError, match="already exists"):
        check_output(replace(settings, checkpoint_dir=settings.checkpoint_dir / "other"))
    (settings.output / "notes").touch()
    with pytest.raises(ZooError, match="already exists"):
        write_model(settings, "third")
    assert (settings.output / "model").read_text() == "second"
    write_model(replace(settings, overwrite=True), "fourth")
    assert names(settings.output) == ["model"]


def test_a_failed_output_leaves_the_last_one(settings):
    write_model(settings, "first")
    with pytest.raises(TypeError):
        write_model(settings, None)
    assert (settings.output / "model").read_text() == "first"
    assert names(settings.output.parent) == ["checkpoints", "in.txt", "out"]


@pytest.mark.parametrize("name", [".", "checkpoints", "zoo", "in.txt"])
def test_even_overwrite_spares_the_jobs_own_input(settings, tmp_path, name):
    with pytest.raises(ZooError, match="would replace"):
        check_output(replace(settings, output=tmp_path / name, overwrite=True))


def predict(settings, function):
    write_predictions(settings, FileDataset("in.txt", {}, settings.state_dir), function)


def test_each_record_gets_one_line_in_order(settings):
    def tensor(record):
        return SimpleNamespace(numpy=lambda: SimpleNamespace(tolist=lambda: [int(record.value), b"a\nb"]))

    predict(settings, lambda records: [{"scores": tensor(record)} for record in records])
    lines = settings.output.read_text().splitlines()
    assert list(map(json.loads, lines)) == [{"scores": [number, "a\nb"]} for number in range(RECORDS)]
    assert not list(settings.state_dir.rglob("parts"))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda records: [0] * (len(records) - 1), "the 3 records from .*in.txt, line 1 gave 2 results"),
        (lambda records: [1 / (int(record.value) - 40) for record in records], "in.txt, line 41: "),
    ],
)
def test_a_lost_or_rejected_record_leaves_no_output(settings, function, message):
    with pytest.raises(ZooError, match=message):
        predict(settings, function)
    assert not settings.output.exists()


def assert_whole(settings):
    assert settings.output.read_text().split() == [str(2 * number) for number in range(RECORDS)]
    assert not list(settings.output.parent.rglob(".paddle-zoo-draft-*"))


@pytest.mark.heavy
def test_predictions_are_whole_when_trainers_are_killed_stopped_and_added(settings, trainers):
    for point, number in [("3", signal.SIGKILL), ("15", signal.SIGTERM), ("join", signal.SIGKILL)]:
        trainer = trainers.start(PREDICT, lease=0.6, HOLD=point)
        trainers.noted(point, point)
        kill(trainer, number)
        trainer.communicate()
        assert not settings.output.exists()
    for trainer in [trainers.start(PREDICT, lease=0.6) for _ in range(3)]:
        ends(trainer)
    assert_whole(settings)


@pytest.mark.heavy
def test_a_trainer_that_lags_does_not_hold_up_or_spoil_the_output(settings, trainers):
    slow = trainers.start(PREDICT, HOLD="3")
    trainers.noted("3", "3")
    quick = trainers.start(PREDICT, python=packages.fetch(PYTHON_3_8, print) / "python")
    trainers.noted("join", None)
    (trainers.folder / "go").touch()
    ends(slow)
    ends(quick)
    assert_whole(settings)


@pytest.mark.heavy
def test_a_restarted_job_keeps_its_finished_shards_unless_the_data_has_changed(settings, trainers, tmp_path):
    first = trainers.start(PREDICT, HOLD="20")
    trainers.noted("20", "20")
    kill(first)
    trainers.run(PREDICT, attempt=2)
    trainers.run(PREDICT, attempt=3)
    assert [point for point, hold in trainers.notes() if not hold] == [*map(str, range(18, RECORDS)), "join"]
    assert_whole(settings)
    (tmp_path / "in.txt").write_text("1\n")
    assert "the prediction data has changed" in trainers.run(PREDICT, code=1, attempt=4)
