"""The ledger of what tenants have held: one file for each UTC day, outside every home.

A day's totals and the moment that they run to are in one file, which is replaced whole. So whoever goes on
from the newest file counts no second twice.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple

import orjson

from paddle_core import names

FORMAT = 1
FOLDER = "usage"
SUFFIX = ".json"
DAMAGED = ".damaged"
DAY = 86_400


class NewerFormatError(ValueError):
    """A later release wrote it."""


class Usage(NamedTuple):
    cpu_seconds: float = 0
    gpu_seconds: float = 0

    def plus(self, other: "Usage") -> "Usage":
        return Usage(self.cpu_seconds + other.cpu_seconds, self.gpu_seconds + other.gpu_seconds)


class Pod(NamedTuple):
    """What it asked for, which nobody else could have, whether or not it was used."""

    uid: str
    namespace: str
    job: str
    millicores: int
    memory: int
    gpus: int


class PodInterval(NamedTuple):
    pod: Pod
    since: float = 0
    until: float = math.inf


@dataclass(frozen=True)
class DayRecord:
    day: date
    # In seconds since the epoch. The totals run from the start of the day to here.
    through: float
    totals: Mapping[str, Usage] = field(default_factory=dict)
    # Those that held something at `through`.
    pods: tuple[Pod, ...] = ()
    # Pods whose end no controller saw. Each is counted up to the last write before that.
    unseen_ends: int = 0


def day_of(moment: float) -> date:
    return datetime.fromtimestamp(moment, UTC).date()


def advance(page: DayRecord, holds: Iterable[PodInterval], now: float) -> list[DayRecord]:
    """The page of each day from this one's to now, with what was held meanwhile added."""
    holds, pages = list(holds), []
    while True:
        midnight = datetime(page.day.year, page.day.month, page.day.day, tzinfo=UTC).timestamp() + DAY
        end, totals = max(page.through, min(now, midnight)), dict(page.totals)
        for pod, since, until in holds:
            if (seconds := min(until, end) - max(since, page.through)) > 0:
                spent = Usage(seconds * pod.millicores / 1000, seconds * pod.gpus)
                totals[pod.namespace] = totals.get(pod.namespace, Usage()).plus(spent)
        holding = tuple(pod for pod, since, until in holds if since <= end < until)
        pages.append(DayRecord(page.day, end, totals, holding, page.unseen_ends))
        if now < midnight:
            return pages
        page = DayRecord(day_of(midnight), midnight)


def encode(page: DayRecord) -> bytes:
    return orjson.dumps(
        {
            "format": FORMAT,
            "through": page.through,
            "totals": {namespace: spent._asdict() for namespace, spent in page.totals.items()},
            "pods": [pod._asdict() for pod in page.pods],
            "unseen_ends": page.unseen_ends,
        }
    )


def decode(day: date, data: bytes) -> DayRecord:
    """Raises ValueError for a file that is damaged, or is not this day's."""
    try:
        fields = orjson.loads(data)
        if fields["format"] > FORMAT:
            raise NewerFormatError(f"its format is {fields['format']}, and this release reads {FORMAT}")
        totals = {
            namespace: Usage(_amount(spent["cpu_seconds"]), _amount(spent["gpu_seconds"]))
            for namespace, spent in fields["totals"].items()
        }
        pods = tuple(
            Pod._make(
                [str(pod[key]) for key in Pod._fields[:3]]
                + [int(_amount(pod[key])) for key in Pod._fields[3:]]
            )
            for pod in fields["pods"]
        )
        page = DayRecord(day, _amount(fields["through"]), totals, pods, int(_amount(fields["unseen_ends"])))
        if day not in (day_of(page.through), day_of(page.through - 1)):
            raise ValueError("it is another day's")
    except (KeyError, TypeError, AttributeError, OverflowError, OSError):
        raise ValueError("it is not a page of the ledger") from None
    if not all(map(names.is_dns_label, [*totals, *(pod.namespace for pod in pods)])):
        raise ValueError("it names something that is no namespace")
    return page


def _amount(value: object) -> float:
    if not isinstance(value, int | float) or not 0 <= value < 2**63:
        raise TypeError
    return value


def days(storage: Path, suffix: str = SUFFIX) -> list[date]:
    """Those that have a file, in order. Blocking."""
    try:
        files = [file.name for file in (storage / FOLDER).iterdir()]
    except FileNotFoundError:
        return []
    found = []
    for name in files:
        try:
            day = date.fromisoformat(name[:10])
        except ValueError:
            continue
        if name == f"{day}{suffix}":
            found.append(day)
    return sorted(found)


def file_of(storage: Path, day: date) -> Path:
    return storage / FOLDER / f"{day}{SUFFIX}"
