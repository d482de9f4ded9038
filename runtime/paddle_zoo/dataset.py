"""A data set: numbered raw records, each of which knows where it came from."""

from __future__ import annotations

import abc
import itertools
from dataclasses import dataclass
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Sequence, TypeVar

from paddle_zoo.errors import RetryableError, ZooError, summarize

CSV, TEXT, TFRECORD, CUSTOM = "csv", "text", "tfrecord", "custom"
_Result = TypeVar("_Result")


class Record(NamedTuple):
    """`value` is a CSV row's list of strings, a line's string, a TFRecord's bytes, or what a reader gave."""

    value: Any
    file: str
    position: str  # Such as "line 7" or "record 3".

    @property
    def place(self) -> str:
        return f"{self.file}, {self.position}"


@dataclass(frozen=True)
class Metadata:
    """The last argument of `feed`, as in ElasticDL. Only a CSV file with a header has column names."""

    column_names: list[str] | None = None
    column_dtypes: dict[str, Any] | None = None


class Dataset(abc.ABC):
    """Any process may read any records. No file stays open, so a data set survives a fork."""

    format: str
    metadata: Metadata
    fingerprint: str  # It changes when the records do.
    reader: Any = None  # The model definition's own reader, if it has one.

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def take(self, indices: Iterable[int]) -> list[Record]:
        """Returns the records with these numbers, which count from 0, in the order given."""

    @property
    def column_names(self) -> list[str]:
        return list(getattr(self.metadata, "column_names", None) or ())

    def read(self, start: int, stop: int) -> list[Record]:
        """Returns the records from `start` up to `stop` or the end."""
        return self.take(range(start, min(stop, len(self))))

    def shards(self, size: int) -> list[range]:
        """Cuts the record numbers into runs of `size`. The last may be shorter."""
        return [range(start, min(start + size, len(self))) for start in range(0, len(self), size)]


def feed_records(feed: Callable[[list[Record]], _Result], records: Sequence[Record]) -> _Result:
    """Returns `feed(records)`. If that fails, tries each record alone, to name the one at fault.

    `feed` must therefore have no side effect, and use no collective.
    """
    try:
        return feed(list(records))
    except (ZooError, RetryableError, MemoryError):
        raise
    except Exception as error:
        batch_error = error
    failures: list[tuple[Record, Exception]] = []
    for tried, record in enumerate(records, 1):
        try:
            feed([record])
        except Exception as error:
            failures.append((record, error))
        if 0 < len(failures) < tried:
            break
    if not failures:
        raise batch_error
    record, cause = failures[0]
    if len(failures) == len(records) > 1:
        message = f"the model definition fails on every record of a batch, such as {record.place}"
        raise ZooError(f"{message}: {summarize(cause)}") from cause
    raise ZooError(f"{record.place}: the model definition rejects this record: {summarize(cause)}") from cause


def split_into_runs(numbers: Iterable[int]) -> Iterator[range]:
    """Groups rising numbers into ranges, each of which can be read in one go."""
    for _, pairs in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in pairs]
        yield range(run[0], run[-1] + 1)
