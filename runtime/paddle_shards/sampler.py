"""Shares out samples among the ranks of an all-reduce job whose size changes. See docs/all-reduce.md.

An epoch is one order of the samples, which depends only on their number, the seed and the epoch. Progress is
one position in that order, so any number of ranks can go on from it. Nothing here needs a framework.
"""

from __future__ import annotations

import hashlib
import math
import operator
import os
import struct
import sys
from typing import Any, Callable, Iterable, Iterator, List, Mapping, Sized

# The format covers the order too: a position means nothing in another order.
_FORMAT = 1
_STATE_KEYS = ("format", "samples", "seed", "shuffle", "epoch", "position")


class ElasticSampler:
    """Stands in for PyTorch's DistributedSampler, and goes on from its saved state at any world size.

    A data loader reads ahead, so taking an index does not count as progress. Call `advance` for that.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.dataset, self.shuffle, self.drop_last = dataset, bool(shuffle), drop_last
        self.seed, self._samples = operator.index(seed), len(dataset)
        if not self._samples:
            raise ValueError("the data set is empty")
        if num_replicas is None:
            num_replicas = _find_place()[0]
        if rank is None:
            rank = _find_place()[1]
        self.num_replicas = check_integer("num_replicas", num_replicas, 1)
        self.rank = check_integer("rank", rank, 0)
        if self.rank >= self.num_replicas:
            raise ValueError(f"rank must be below num_replicas, which is {num_replicas}, not {rank}")
        self.epoch = self.position = 0
        # The position at which the latest loop began. It keeps `len` steady while that loop advances.
        self._start = 0
        self._just_loaded = False

    def __iter__(self) -> Iterator[int]:
        order = self._begin_loop()
        first = self._start + self.rank
        positions = range(first, first + len(self) * self.num_replicas, self.num_replicas)
        return (order(position % self._samples) for position in positions)

    def __len__(self) -> int:
        return self._count_groups(self.num_replicas)

    def set_epoch(self, epoch: int) -> None:
        """Moves to the start of another epoch. The current epoch keeps its position."""
        epoch = check_integer("epoch", epoch, 0)
        if self._just_loaded and epoch < self.epoch:
            raise ValueError(
                f"the loaded state is in epoch {self.epoch}, so epoch {epoch} would repeat its samples; "
                "loop over range(sampler.epoch, epochs)"
            )
        if epoch != self.epoch:
            self.epoch, self.position = epoch, 0
        self._start, self._just_loaded = self.position, False

    def advance(self, samples: int) -> None:
        """Counts `samples` more as trained on, by all ranks together. Call it on every rank."""
        self.position = min(self.position + check_integer("samples", samples, 0), self._samples)

    def state_dict(self) -> dict[str, int]:
        """Returns a few numbers for the checkpoint. They are the same on every rank."""
        values = (_FORMAT, self._samples, self.seed, self.shuffle, self.epoch, self.position)
        return dict(zip(_STATE_KEYS, values))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if isinstance(state, Mapping) and state.get("format", _FORMAT) != _FORMAT:
            raise ValueError(f"the sampler's state has format {state['format']!r}, of another release")
        if not isinstance(state, Mapping) or not all(key in state for key in _STATE_KEYS):
            raise ValueError(f"a sampler's state comes from state_dict(), and has {', '.join(_STATE_KEYS)}")
        if state["samples"] != self._samples:
            raise ValueError(
                f"the sampler's state is of a data set of {state['samples']!r} samples, and this one has "
                f"{self._samples}; use the same data, or start without the state"
            )
        for key, value in (("seed", self.seed), ("shuffle", self.shuffle)):
            if state[key] != value:
                raise ValueError(
                    f"the sampler's state was saved with {key}={state[key]!r}, and this sampler has "
                    f"{key}={value}; use the same {key}, or start without the state"
                )
        epoch = check_integer("the state's epoch", state["epoch"], 0)
        position = check_integer("the state's position", state["position"], 0)
        if position > self._samples:
            raise ValueError(f"the state's position, {position}, is past the {self._samples} samples")
        self.epoch, self.position, self._start, self._just_loaded = epoch, position, position, True

    def _begin_loop(self) -> Callable[[int], int]:
        """Returns the function from a position in this epoch to its sample's index."""
        self._start = self.position
        return _make_permutation(self._samples, self.seed, self.epoch) if self.shuffle else int

    def _count_groups(self, size: int) -> int:
        """Counts the groups of `size` samples in the latest loop. A short last one counts unless dropped."""
        left = self._samples - self._start
        return left // size if self.drop_last else -(-left // size)


class MicroBatch(List[int]):
    """The indices for one forward and backward pass of one rank.

    Multiply the batch's mean loss by `weight`. Gradients that are summed over a step's passes and averaged
    over the ranks are then those of the mean loss of the whole step. A weight of 0 marks padding.
    `ends_step` is true of a step's last pass, and `step_samples` is the step's size over all ranks.
    """

    def __init__(self, indices: Iterable[int], weight: float, ends_step: bool, step_samples: int) -> None:
        super().__init__(indices)
        self.weight, self.ends_step, self.step_samples = weight, ends_step, step_samples


class MicroBatches:
    """A batch sampler. Like its sampler, it starts each loop at the sampler's epoch and position."""

    def __init__(self, sampler: ElasticSampler, batch_size: int, global_batch_size: int) -> None:
        self.sampler, self.batch_size, self.global_batch_size = sampler, batch_size, global_batch_size

    def __iter__(self) -> Iterator[MicroBatch]:
        order = self.sampler._begin_loop()
        steps = self._find_steps()
        return (batch for start in steps for batch in self._split_step(start, order))

    def __len__(self) -> int:
        steps = self._find_steps()
        if not steps:
            return 0
        return (len(steps) - 1) * self._count_passes(steps[0]) + self._count_passes(steps[-1])

    def _find_steps(self) -> range:
        """Returns the first position of each step."""
        start, size = self.sampler._start, self.global_batch_size
        return range(start, start + self.sampler._count_groups(size) * size, size)

    def _count_samples(self, start: int) -> int:
        return min(self.global_batch_size, self.sampler._samples - start)

    def _count_passes(self, start: int) -> int:
        return -(-self._count_samples(start) // (self.sampler.num_replicas * self.batch_size))

    def _split_step(self, start: int, order: Callable[[int], int]) -> Iterator[MicroBatch]:
        """Cuts a step evenly into one part for each pass of each rank, and yields this rank's."""
        ranks, samples = self.sampler.num_replicas, self._count_samples(start)
        passes = self._count_passes(start)
        for number in range(passes):
            part, parts = number * ranks + self.sampler.rank, passes * ranks
            positions = range(start + samples * part // parts, start + samples * (part + 1) // parts)
            # A rank with nothing left still makes its pass, or the others would wait for its gradients.
            indices = map(order, positions or [start])
            yield MicroBatch(indices, len(positions) * ranks / samples, number == passes - 1, samples)


def accumulate(sampler: ElasticSampler, batch_size: int, global_batch_size: int) -> MicroBatches:
    """Returns a batch sampler whose optimizer steps have the same samples at any world size.

    Each step has `global_batch_size` samples, but for an epoch's last, which the sampler's `drop_last` drops
    if it is short. Every rank gets as many MicroBatches, of at most `batch_size` samples.
    """
    return MicroBatches(
        sampler,
        check_integer("batch_size", batch_size, 1),
        check_integer("global_batch_size", global_batch_size, 1),
    )


def find_process_group() -> tuple[int, int] | None:
    """Returns the size of PyTorch's process group and the rank in it, if the script has joined one."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_world_size(), distributed.get_rank()
    return None


def check_integer(what: str, value: Any, minimum: int) -> int:
    if not hasattr(value, "__index__") or value < minimum:
        raise ValueError(f"{what} must be a whole number, at least {minimum}, not {value!r}")
    return int(value)


def _find_place() -> tuple[int, int]:
    """Returns the world size and the rank. Only outside a job is a process taken to be alone."""
    if place := find_process_group():
        return place
    if "WORLD_SIZE" in os.environ and "RANK" in os.environ:
        return int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"])
    if "PADDLE_CLOUD_RANK" in os.environ:
        raise RuntimeError("call init_process_group first, or give ElasticSampler num_replicas and rank")
    return 1, 0


def _make_permutation(count: int, seed: int, epoch: int) -> Callable[[int], int]:
    """Returns a shuffle of range(count) as a function, which takes no memory and no time to set up.

    It is a Feistel network on the cells of a square, applied again until the result is below `count`.
    Python's `random` would need the whole list, and does not promise the same shuffle in every version.
    """
    # A square of very few cells would be shuffled unevenly.
    side = max(math.isqrt(count - 1) + 1, 8)
    keys = struct.unpack("<6Q", hashlib.sha384(f"{seed} {epoch}".encode()).digest())

    def permute(index: int) -> int:
        while True:
            row, column = divmod(index, side)
            for key in keys:
                # The multiplier is 2**64 over the golden ratio. Squaring makes the round nonlinear.
                mixed = (column + key) * 0x9E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF
                row, column = column, (row + (mixed * mixed >> 48)) % side
            index = row * side + column
            if index < count:
                return index

    return permute
