"""The processes of a PyTorch job, joined by torch.distributed."""

from __future__ import annotations

import contextlib
import os
from typing import Any, Iterator, TypeVar

import torch
import torch.distributed as dist

from paddle_zoo.errors import RetryableError

_Value = TypeVar("_Value")


class Workers:
    """Every process calls each method, in the same order. A process that is alone needs no process group."""

    def __init__(self, device: torch.device, rank: int = 0, count: int = 1) -> None:
        self.device, self.rank, self.count = device, rank, count

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    def gather(self, value: _Value) -> list[_Value]:
        """Gives the chief each process's value, in the order of their ranks, and the others nothing."""
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count if self.is_chief else []
        dist.gather_object(value, values or None)
        return values

    def broadcast(self, value: _Value) -> _Value:
        """Returns the chief's value."""
        values = [value]
        if self.count > 1:
            dist.broadcast_object_list(values)
        return values[0]

    def add_up(self, *numbers: float) -> list[float]:
        """Returns the sum of each number over the processes."""
        sums = torch.tensor(numbers, dtype=torch.float64)
        if self.count > 1:
            dist.all_reduce(sums)
        return list(sums.tolist())

    def copy_buffers(self, module: torch.nn.Module) -> None:
        """Gives every process the chief's buffers, such as the running means of batch normalization."""
        for buffer in module.buffers() if self.count > 1 else ():
            dist.broadcast(buffer, 0)


def choose_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
    torch.cuda.set_device(device)
    return device


@contextlib.contextmanager
def join_workers() -> Iterator[Workers]:
    """Joins the group that torchrun's or the pod's variables describe, and leaves it with the others."""
    workers = Workers(
        choose_device(), int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    )
    if workers.count == 1:
        yield workers
        return
    try:
        dist.init_process_group("cpu:gloo,cuda:nccl" if workers.device.type == "cuda" else "gloo")
        yield workers
        workers.add_up(0)  # No process may report success before the chief has written the result.
        dist.destroy_process_group()
    except RuntimeError as error:
        if is_lost_peer(error):
            raise RetryableError(f"lost contact with another process of the job: {error}") from None
        raise


def is_lost_peer(error: BaseException) -> bool:
    """gloo raises a plain RuntimeError, which only the source file in its message tells from others."""
    is_from_gloo = isinstance(error, RuntimeError) and "gloo/" in str(error)
    return is_from_gloo or isinstance(error, dist.DistError)
