"""Runs the pytorch-elastic example with a convolutional network on scikit-learn's digits, in a pod.

The sandbox enforces no CPU limit, so a trainer would use the cores of idle slots. This one keeps to its own
share as it would under a limit: after each step, it sleeps until it has used no more than that share.
"""

import os
import time
from pathlib import Path

import torch
import train
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data import TensorDataset

CORES, TRAINING_SAMPLES = float(os.environ["CORES"]), 1408


def make_data() -> tuple[TensorDataset, TensorDataset]:
    images, labels = torch.load("../digits.pt")
    x, y = images.float().reshape(-1, 1, 8, 8) / 16, labels.long()
    cut = TRAINING_SAMPLES
    return TensorDataset(x[:cut], y[:cut]), TensorDataset(x[cut:], y[cut:])


def make_model() -> nn.Module:
    convolutions = [nn.Conv2d(1, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 128, 3, padding=1), nn.ReLU()]
    return nn.Sequential(*convolutions, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(128 * 16, 10))


class CpuLimit:
    """Is called after each step. It also notes the step's end, world size, duration and CPU time."""

    def __init__(self) -> None:
        self.previous: tuple[float, float] | None = None

    def __call__(self, *_: object) -> None:
        began, cpu_before = self.previous or (time.monotonic(), time.process_time())
        cpu = time.process_time() - cpu_before
        time.sleep(max(0, began + cpu / CORES - time.monotonic()))
        self.previous = time.monotonic(), time.process_time()
        if os.environ["RANK"] == "0":
            with Path("steps").open("a") as file:
                file.write(f"{time.time()} {os.environ['WORLD_SIZE']} {self.previous[0] - began} {cpu}\n")


train.EPOCHS, train.BATCH_SIZE, train.GLOBAL_BATCH_SIZE = int(os.environ["EPOCHS"]), 64, 128
train.RATE, train.CHECKPOINT_STEPS = 0.02, 20
train.make_data, train.make_model = make_data, make_model
register_optimizer_step_post_hook(CpuLimit())
train.main()
