"""Launchers in a job's shell line."""

import pytest

from paddle_core import launchers, validation
from tests.support.jobs import job


@pytest.mark.parametrize(
    ("line", "framework"),
    [
        ("torchrun train.py", "pytorch"),
        ("source env.sh; A=1 /opt/bin/torchrun train.py 2>&1 | tee log", "pytorch"),
        ("bash -c 'python3 -u -m torch.distributed.run train.py'", "pytorch"),
        ("python -m torch.distributed.launch train.py", "pytorch"),
        ("accelerate launch train.py", "pytorch"),
        ("deepspeed train.py", "pytorch"),
        ("python -m paddle.distributed.launch train.py", "paddle"),
        ("python -m paddle.distributed.launch train.py --out runs/torchrun", "paddle"),
        ("python train.py --strategy deepspeed --lr 1", None),
        ("python torchrun_notes.py --out torchrun/1 --no-torchrun", None),
        ("pip install deepspeed -q && python train.py --deepspeed ds.json", None),
    ],
)
def test_a_launcher_anywhere_in_the_line_names_the_framework(line, framework):
    assert getattr(launchers.find(line), "framework", None) == framework


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("torchrun --standalone train.py", "--standalone"),
        ("torchrun \\\n --nnodes=1 train.py", "--nnodes=1"),
        ("torchrun --master_addr localhost train.py", "--master_addr localhost"),
        ("torchrun --node-rank 0 train.py", "--node-rank 0"),
        ("accelerate launch train.py", "--num_machines"),
        ("torchrun --nnodes 1:4 --node_rank $RANK train.py --standalone", None),
        ("torchrun train.py --strategy deepspeed --lr 1", None),
        ("torchrun --nnodes=16 train.py", None),
    ],
)
def test_an_option_that_would_split_a_job_of_several_trainers_is_warned_of(line, words):
    warnings = validation.warnings(job("a", trainer={"entrypoint": line, "max-instance": 2}))
    assert [words in one.message for one in warnings] == ([True] if words else [])
    assert validation.warnings(job("a", trainer={"entrypoint": line})) == []
