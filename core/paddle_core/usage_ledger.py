"""The usage ledger, which records the resources that tenants' pods have held.

It has one file for each UTC day, outside every home. A day's totals and the moment that they run to are in
the same file, which is replaced whole. A controller that continues from the newest file therefore counts no
second twice.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from paddle_core import compute_resources, names
from paddle_core.stored_formats import NewerFormatError

FORMAT = 1
FOLDER = "usage"
SUFFIX = ".json"
DAMAGED = ".damaged"
DAY = 86_400
# Bytes are charged by the GiB, since a day's byte-seconds could outgrow 64 bits.
_GIB = 2**30


class Usage(NamedTuple):
    cpu_seconds: float = 0
    gpu_seconds: float = 0
    # The seconds of each other resource, sorted by name. Disk and huge pages are in GiB-seconds.
    others: tuple[tuple[str, float], ...] = ()

    def plus(self, other: "Usage") -> "Usage":
        others: defaultdict[str, float] = defaultdict(float, self.others)
        for name, seconds in other.others:
            others[name] += seconds
        return Usage(
            self.cpu_seconds + other.cpu_seconds,
            self.gpu_seconds + other.gpu_seconds,
            tuple(sorted(others.items())),
        )


class Pod(NamedTuple):
    """A pod and its requests. Requests count whether or not they were used, since nobody else had them."""

    uid: str
    namespace: str
    job: str
    millicores: int
    memory: int
    gpus: int
    # As `Amounts.others`.
    others: tuple[tuple[str, int], ...] = ()

    def charge(self, seconds: float) -> Usage:
        others = tuple(
            (name, seconds * amount / (_GIB if compute_resources.is_in_bytes(name) else 1))
            for name, amount in self.others
        )
        return Usage(seconds * self.millicores / 1000, seconds * self.gpus, others)


class PodInterval(NamedTuple):
    """The time during which a pod held its resources."""

    pod: Pod
    since: float = 0
    until: float = math.inf


@dataclass(frozen=True)
class DayRecord:
    """The contents of one day's file."""

    day: date
    # The totals run from the start of the day to this moment, in seconds since the epoch.
    through: float
    totals: Mapping[str, Usage] = field(default_factory=dict)
    # The pods that held resources at `through`.
    pods: tuple[Pod, ...] = ()
    # How many pods ended while no controller watched. Each is counted up to the last write before that.
    unseen_ends: int = 0


def day_of(moment: float) -> date:
    return datetime.fromtimestamp(moment, UTC).date()


def advance(record: DayRecord, intervals: Iterable[PodInterval], now: float) -> list[DayRecord]:
    """Add the usage up to `now`, and return the record of each day from this one's to today."""
    intervals, records = list(intervals), []
    while True:
        midnight = datetime(record.day.year, record.day.month, record.day.day, tzinfo=UTC).timestamp() + DAY
        end, totals = max(record.through, min(now, midnight)), dict(record.totals)
        for pod, since, until in intervals:
            if (seconds := min(until, end) - max(since, record.through)) > 0:
                totals[pod.namespace] = totals.get(pod.namespace, Usage()).plus(pod.charge(seconds))
        running = tuple(pod for pod, since, until in intervals if since <= end < until)
        records.append(DayRecord(record.day, end, totals, running, record.unseen_ends))
        if now < midnight:
            return records
        record = DayRecord(day_of(midnight), midnight)


def encode(record: DayRecord) -> bytes:
    return orjson.dumps(
        {
            "format": FORMAT,
            "through": record.through,
            "totals": {namespace: _write_entry(usage) for namespace, usage in record.totals.items()},
            "pods": [_write_entry(pod) for pod in record.pods],
            "unseen_ends": record.unseen_ends,
        }
    )


def _write_entry(entry: Usage | Pod) -> dict[str, Any]:
    """`others` is optional, so that a file without it keeps the same format."""
    fields = entry._asdict()
    others = dict(fields.pop("others"))
    return fields | ({"others": others} if others else {})


def decode(day: date, data: bytes) -> DayRecord:
    """Parse a day's file. Raise ValueError if it is damaged, or belongs to another day."""
    try:
        fields = orjson.loads(data)
        if fields["format"] > FORMAT:
            raise NewerFormatError(f"its format is {fields['format']}, and this release reads {FORMAT}")
        totals = {namespace: _read_usage(usage) for namespace, usage in fields["totals"].items()}
        pods = tuple(map(_read_pod, fields["pods"]))
        record = DayRecord(
            day, _check_amount(fields["through"]), totals, pods, int(_check_amount(fields["unseen_ends"]))
        )
        if day not in (day_of(record.through), day_of(record.through - 1)):
            raise ValueError("it is another day's")
    except (KeyError, TypeError, AttributeError, OverflowError, OSError):
        raise ValueError("it is not a page of the ledger") from None
    if not all(map(names.is_dns_label, [*totals, *(pod.namespace for pod in pods)])):
        raise ValueError("it names something that is no namespace")
    return record


def _read_usage(fields: dict[str, Any]) -> Usage:
    cpu, gpu = (_check_amount(fields[key]) for key in ("cpu_seconds", "gpu_seconds"))
    return Usage(cpu, gpu, _read_others(fields))


def _read_pod(fields: dict[str, Any]) -> Pod:
    uid, namespace, job = (str(fields[key]) for key in ("uid", "namespace", "job"))
    millicores, memory, gpus = (int(_check_amount(fields[key])) for key in ("millicores", "memory", "gpus"))
    others = tuple((name, int(amount)) for name, amount in _read_others(fields))
    return Pod(uid, namespace, job, millicores, memory, gpus, others)


def _read_others(fields: dict[str, Any]) -> tuple[tuple[str, float], ...]:
    return tuple(sorted((name, _check_amount(amount)) for name, amount in fields.get("others", {}).items()))


def _check_amount(value: object) -> float:
    if not isinstance(value, int | float) or not 0 <= value < 2**63:
        raise TypeError
    return value


def days(storage: Path, suffix: str = SUFFIX) -> list[date]:
    """List the days that have a file, in order. This blocks."""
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
