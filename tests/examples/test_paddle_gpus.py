"""Paddle in pods that have GPUs, and under its launcher. The nodes only advertise their GPUs."""

from pathlib import Path

import pytest

from tests.support.examples import assert_learned_together, train

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1200)]

LAUNCH = "python -m paddle.distributed.launch"
STAND_IN = {"cuda.py": Path(__file__).with_name("paddle_cuda_stand_in.py").read_text()}


def trainer(entrypoint, gpus):
    return {"entrypoint": entrypoint, "resources": {"limits": {"nvidia.com/gpu": gpus}}}


@pytest.mark.parametrize("gpus", [1, 2])
def test_plain_python_joins_its_peers_on_its_first_gpu(paddle_farm, gpus):
    ranks = train(paddle_farm, "paddle-collective", trainer("python cuda.py", gpus), files=STAND_IN)
    assert_learned_together(ranks)
    assert [rank.device for rank in ranks] == ["gpu:0 nccl"] * 2


def test_the_launcher_starts_a_rank_for_each_gpu(paddle_farm):
    # The launcher counts the GPUs in this variable, and so needs no stand-in.
    line = f"CUDA_VISIBLE_DEVICES=0,1 {LAUNCH} cuda.py"
    ranks = train(paddle_farm, "paddle-collective", trainer(line, 2), files=STAND_IN, processes=2)
    assert_learned_together(ranks, 4)
    assert [rank.device for rank in ranks] == ["gpu:0 nccl", "gpu:1 nccl"] * 2
    # Each pod's log shows its first process, and no other pod's.
    assert [rank.log.count("step 10 ") for rank in ranks] == [1] * 4


@pytest.mark.parametrize("program", ["python", LAUNCH], ids=["python", "launcher"])
def test_trainers_with_gpus_learn_through_a_pserver_that_has_none(paddle_farm, program):
    assert_learned_together(train(paddle_farm, "paddle-pserver", trainer(f"{program} train.py", 2)))
