"""The records of a reader that the model definition supplies, with ElasticDL's interface."""

from __future__ import annotations

import bisect
import hashlib
import itertools
import operator
from typing import Any, Iterable, Mapping, NamedTuple

from paddle_zoo.dataset import CUSTOM, Dataset, Metadata, Record, split_into_runs
from paddle_zoo.errors import ZooError


class Task(NamedTuple):
    """Asks for the records from `start` to `end - 1` of a shard."""

    name: Any
    start: int
    end: int

    # ElasticDL's releases spell the name `task.shard.name` and `task.shard_name`.
    @property
    def shard(self) -> Task:
        return self

    @property
    def shard_name(self) -> Any:
        return self.name


class CustomDataset(Dataset):
    format = CUSTOM

    def __init__(self, reader: Any) -> None:
        for method in ("create_shards", "read_records"):
            if not callable(getattr(reader, method, None)):
                raise ZooError(f"custom_data_reader returned a {type(reader).__name__} without {method}")
        self.reader, self._shards = reader, _parse_shards(reader.create_shards())
        self._starts = [0, *itertools.accumulate(shard.end - shard.start for shard in self._shards)]
        self.metadata = getattr(reader, "metadata", None) or Metadata()
        listing = [(str(shard.name), shard.start, shard.end) for shard in self._shards]
        self.fingerprint = hashlib.sha256(ascii(listing).encode()).hexdigest()

    def __len__(self) -> int:
        return self._starts[-1]

    def take(self, indices: Iterable[int]) -> list[Record]:
        wanted, records = list(map(int, indices)), {}
        for shard_number, in_shard in itertools.groupby(sorted(set(wanted)), self._find_shard):
            shard = self._shards[shard_number]
            shift = shard.start - self._starts[shard_number]
            for run in split_into_runs(in_shard):
                task = Task(shard.name, run.start + shift, run.stop + shift)
                values = list(itertools.islice(self.reader.read_records(task), len(run) + 1))
                if len(values) != len(run):
                    raise ZooError(
                        f"{shard.name}: read_records must give the {len(run)} records from {task.start} "
                        f"to {task.end - 1}, and gave {'more' if len(values) > len(run) else len(values)}"
                    )
                for number, value in zip(run, values):
                    records[number] = Record(value, str(shard.name), f"record {number + shift}")
        return [records[number] for number in wanted]

    def _find_shard(self, number: int) -> int:
        if not 0 <= number < len(self):
            raise IndexError(f"there is no record {number} among {len(self)}")
        return bisect.bisect_right(self._starts, number) - 1


def _parse_shards(given: Any) -> list[Task]:
    problem = "create_shards must return {name: (start, count)} or [(name, start, count)], in whole numbers"
    try:
        rows = [(name, *span) for name, span in given.items()] if isinstance(given, Mapping) else given
        shards = [
            Task(name, operator.index(start), operator.index(start + count)) for name, start, count in rows
        ]
    except (TypeError, ValueError) as error:
        raise ZooError(problem) from error
    if any(shard.end < shard.start for shard in shards):
        raise ZooError(problem)
    return shards
