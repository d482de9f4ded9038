"""Runs train.py in a pod that asked for two GPUs, on a machine that has one.

The one card stands in for both. NCCL refuses that, so gloo carries the CUDA tensors.
"""

import os

import torch
import train

if hasattr(train, "Line"):
    from pytorch_lightning import Trainer
    from pytorch_lightning.strategies import DDPStrategy

    strategy = DDPStrategy(parallel_devices=[torch.device("cuda", 0)] * 2, process_group_backend="gloo")
    options = {"use_distributed_sampler": False, "logger": False, "enable_checkpointing": False}
    Trainer(strategy=strategy, max_epochs=1, **options).fit(train.Line())
else:
    assert os.environ["LOCAL_WORLD_SIZE"] == "2"
    torch.distributed.init_process_group("gloo")
    train.train(torch.device("cuda", 0))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
