"""The commands of docs/model-zoo.md run as they are written."""

import json
import re
import shlex
from pathlib import Path

import pytest

import paddlecloud

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1200)]

PAGE = (Path(__file__).parents[2] / "docs" / "model-zoo.md").read_text()


def walk(user, *init_flags):
    """Without --follow the jobs wait for each other, and no single command outlasts a test's patience."""
    script = re.search(r"(?ms)^```sh\n(.*?)^```", PAGE)[1].replace("\\\n", "").replace(" --follow", "")
    init, *commands = (shlex.split(line)[1:] for line in script.splitlines())
    user.paddlectl(*init, *init_flags)
    with paddlecloud.Client(kubeconfig=user.kubeconfig) as client:
        for words in commands[:3]:
            user.paddlectl(*words)
        for job in client.jobs():
            assert job.wait(timeout=600).phase == "Succeeded", "\n".join([job.message, *job.logs()])
    assert "val_accuracy" in "".join(user.paddlectl(*words).stdout for words in commands[3:])

    labels = [int(row[-1]) for row in Path("my_zoo/data/test.csv").read_text().splitlines()[1:]]
    scores = map(json.loads, Path("circle-new/predictions.jsonl").read_text().splitlines())
    hits = sum(pair.index(max(pair)) == label for pair, label in zip(scores, labels, strict=True))
    accuracy = json.loads(Path("circle-test/evaluation.json").read_text())["accuracy"]
    assert accuracy == pytest.approx(hits / len(labels)) and accuracy > 0.9
    assert any(Path("circle/output").iterdir())


def test_the_keras_starter_trains_evaluates_and_predicts(tensorflow_farm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    walk(tensorflow_farm.new_user())


def test_the_pytorch_starter_trains_evaluates_and_predicts(pytorch_farm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    walk(pytorch_farm.new_user(), "--framework", "pytorch")
