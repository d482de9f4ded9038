"""Exit code 0 proves nothing: processes that never find each other train alone, and succeed."""

import json

import pytest

from paddle_sandbox import frameworks
from tests.support.examples import assert_learned_together, losses, train
from tests.support.sandbox_processes import paddle_sandbox, processes_in

# The time is for a framework's first download.
HEAVY = [pytest.mark.heavy, pytest.mark.timeout(1200)]


@pytest.mark.parametrize(
    ("cluster_fixture", "name", "trainer"),
    [
        pytest.param("farm", "fit-a-line", {}, id="standard library"),
        pytest.param(
            "farm",
            "fit-a-line",
            {"min-instance": 3},
            id="standard library, three trainers",
            marks=pytest.mark.heavy,
        ),
        pytest.param("paddle_farm", "paddle-pserver", {}, id="paddle pserver", marks=HEAVY),
        pytest.param("paddle_farm", "paddle-collective", {}, id="paddle collective", marks=HEAVY),
        pytest.param("pytorch_farm", "pytorch-ddp", {}, id="pytorch", marks=HEAVY),
        pytest.param(
            "pytorch_farm",
            "pytorch-ddp",
            {"entrypoint": "torchrun train.py"},
            id="torchrun",
            marks=HEAVY,
        ),
    ],
)
@pytest.mark.cluster
@pytest.mark.smoke
def test_every_trainer_learns_the_whole_line(request, cluster_fixture, name, trainer):
    trainers = train(request.getfixturevalue(cluster_fixture), name, trainer)
    assert_learned_together(trainers, trainer.get("min-instance", 2))


@pytest.mark.parametrize(
    ("cluster_fixture", "name"),
    [
        pytest.param("farm", "fit-a-line", marks=pytest.mark.heavy),
        pytest.param("paddle_farm", "paddle-collective", marks=HEAVY),
        pytest.param("pytorch_farm", "pytorch-ddp", marks=HEAVY),
    ],
)
@pytest.mark.cluster
def test_a_trainer_alone_learns_only_its_own_weight(request, cluster_fixture, name):
    (alone,) = train(request.getfixturevalue(cluster_fixture), name, {"min-instance": 1})
    assert alone.world_size == 1
    assert alone.weights[0] == pytest.approx(2, abs=0.005)
    assert abs(alone.weights[1] + 3) > 1


@pytest.mark.heavy
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("late", [0, 1])
def test_an_asynchronous_trainer_goes_on_until_a_late_one_has_done_its_part(paddle_farm, late):
    other = f"log-{1 - late}"
    wait = f"[ $PADDLE_TRAINER_ID = {late} ] && until grep -qs 'step 40' {other}; do sleep 0.1; done"
    run = f"[ $TRAINING_ROLE = TRAINER ] && {wait}; python train.py | tee -a log-$PADDLE_TRAINER_ID"
    trainers = train(paddle_farm, "paddle-pserver", {"entrypoint": run})
    assert_learned_together(trainers)
    assert losses(trainers[1 - late].log)[40 // 5] > 1  # Alone, it had got no further.


@pytest.mark.heavy
@pytest.mark.timeout(1200)
def test_one_command_shows_both_paddle_examples_and_leaves_nothing(tmp_path):
    frameworks.fetch(frameworks.PADDLE, print)  # A download may outlast the limit on the command.
    result = paddle_sandbox("examples", TMPDIR=str(tmp_path))
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Installing paddlepaddle" not in result.stderr
    shown = [json.loads(line) for line in result.stdout.splitlines() if line.startswith('  {"world_size"')]
    assert [result["weights"] for result in shown] == [pytest.approx([2, -3], abs=0.005)] * 2
    assert processes_in(tmp_path) == {}
    assert list(tmp_path.iterdir()) == []


@pytest.mark.heavy
@pytest.mark.timeout(1200)
def test_torchrun_in_the_line_is_enough_to_train_together(pytorch_farm, tmp_path):
    (tmp_path / "train.py").write_text(
        "import torch, torch.distributed as d; d.init_process_group('gloo')\n"
        "d.all_reduce(one := torch.ones(1)); print('sum', int(one))"
    )
    line = "cd . && torchrun train.py 2>&1 | tee log-$RANK"
    shown = pytorch_farm.new_user().paddlectl("submit", tmp_path, "-p", "2", "-e", line, "--follow").stdout
    assert shown.count("] sum 2") == 2
