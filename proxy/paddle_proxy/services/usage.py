"""Usage reports, from the ledger that the controller keeps."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TypeVar

from paddle_core import usage_ledger
from paddle_core.problems import quote
from paddle_core.stored_formats import NewerFormatError
from paddle_core.usage_ledger import DayRecord, PodInterval, Usage
from paddle_proxy.base.calls import RESOURCE_QUOTAS, USAGE
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import authorization
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, rule
from paddle_proxy.storage import disk_threads

T = TypeVar("T")

# The controller writes every 10 s. After this long, nobody knows whether the pods that it listed still run.
_CURRENT_SECONDS = 60
# A period is named by this many characters of an ISO date.
_PERIODS = {"day": 10, "month": 7, "year": 4, "total": 0}
# A plot has at most about this many bars.
_PLOTTED_PERIODS = 92


@dataclass(frozen=True)
class Hours:
    period: str
    namespace: str
    cpu_hours: float
    gpu_hours: float
    # The hours of each other resource, by name. Disk and huge pages are in GiB-hours.
    resource_hours: dict[str, float]


@dataclass(frozen=True)
class UsageReport:
    first: date
    last: date
    by: str
    items: list[Hours]
    warnings: list[str]


@dataclass(frozen=True)
class RunningJob:
    """What one job's pods have requested in all."""

    namespace: str
    job: str
    pods: int
    millicores: int
    memory: int
    gpus: int
    # The other resources by name, in bytes or counts.
    resources: dict[str, int]


@dataclass(frozen=True)
class CurrentUsage:
    items: list[RunningJob]
    warnings: list[str]


@operation(rule("get", USAGE))
async def get_report(
    context: Context, start: str, end: str, by: str | None = "total", namespace: str = ""
) -> UsageReport:
    """Sum the hours from one day to another. The default is this month so far, in every namespace."""
    now = time.time()
    first, last, by = _parse_period(start, end, by, now)
    return await _read_ledger(context, lambda storage: sum_hours(storage, first, last, by, namespace, now))


@operation(rule("list", RESOURCE_QUOTAS))
async def get_namespace_report(
    context: Context, namespace: str, start: str, end: str, by: str | None = "total"
) -> UsageReport:
    """Sum one namespace's hours, for whoever may see how much of its quota is in use."""
    now = time.time()
    first, last, by = _parse_period(start, end, by, now)
    authorization.require_tenant(context, namespace)
    # Earlier days are those of an earlier account of the same name.
    since = usage_ledger.day_of(context.state.accounts.all[namespace].created)
    return await _read_ledger(
        context, lambda storage: sum_hours(storage, first, last, by, namespace, now, since)
    )


@operation(rule("get", USAGE))
async def get_current(context: Context) -> CurrentUsage:
    return await _read_ledger(context, lambda storage: _sum_running_jobs(storage, time.time()))


async def _read_ledger(context: Context, read: Callable[[Path], T]) -> T:
    with context.state.disks.open(context.user) as disk:
        try:
            return await disk.run(read, context.settings.storage_dir)
        except OSError as error:
            raise Refusal(503, f"the usage ledger cannot be read: {error.strerror}") from None


def _parse_period(start: str, end: str, by: str | None, now: float) -> tuple[date, date, str]:
    """If `by` is None, choose the shortest period that suits a plot."""
    last = _parse_date(end, "to") or usage_ledger.day_of(now)
    first = _parse_date(start, "from") or last.replace(day=1)
    if first > last:
        raise Refusal(400, f"the period starts on {first}, which is after its end on {last}")
    if by is None:
        days = (last - first).days + 1
        by = "day" if days <= _PLOTTED_PERIODS else "month" if days <= 30 * _PLOTTED_PERIODS else "year"
    if by not in _PERIODS:
        raise Refusal(400, f'"by" must be one of {", ".join(_PERIODS)}, not {quote(by)}')
    return first, last, by


def _parse_date(text: str, name: str) -> date | None:
    try:
        if text and not re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
            raise ValueError
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise Refusal(400, f'"{name}" must be a date such as 2026-01-31, not {quote(text)}') from None


def sum_hours(
    storage: Path, first: date, last: date, by: str, only: str, now: float, since: date = date.min
) -> UsageReport:
    """This blocks. A day that cannot be read gets a warning, so that a sum is never too low unnoticed."""
    days, warnings = usage_ledger.days(storage), list[str]()
    totals: defaultdict[tuple[str, str], Usage] = defaultdict(Usage)

    def add(record: DayRecord) -> None:
        if not max(first, since) <= record.day <= last:
            return
        period = str(record.day)[: _PERIODS[by]] or f"{first}/{last}"
        for namespace, amount in record.totals.items():
            if only in ("", namespace):
                totals[period, namespace] = totals[period, namespace].plus(amount)
        if record.unseen_ends:
            warnings.append(
                f"{record.day}: {record.unseen_ends} pods went away while no controller ran;"
                " they are counted up to when it stopped"
            )

    for day in days[:-1]:
        if max(first, since) <= day <= last and (record := _read_day(storage, day, warnings)):
            add(record)
    if newest := _read_newest(storage, days, now, warnings):
        current = now - newest.through <= _CURRENT_SECONDS
        for record in (
            usage_ledger.advance(newest, map(PodInterval, newest.pods), now) if current else [newest]
        ):
            add(record)
    damaged = (day for day in usage_ledger.days(storage, usage_ledger.DAMAGED) if first <= day <= last)
    warnings += (f"the ledger of {day} was damaged, so that day may be short" for day in damaged)
    items = [
        Hours(period, namespace, cpu / 3600, gpu / 3600, {name: seconds / 3600 for name, seconds in others})
        for (period, namespace), (cpu, gpu, others) in sorted(totals.items())
    ]
    return UsageReport(first, last, by, items, warnings)


def _sum_running_jobs(storage: Path, now: float) -> CurrentUsage:
    warnings: list[str] = []
    record = _read_newest(storage, usage_ledger.days(storage), now, warnings)
    jobs: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    others: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for pod in record.pods if record else ():
        others[pod.namespace, pod.job].update(dict(pod.others))
        jobs[pod.namespace, pod.job].update(
            pods=1, millicores=pod.millicores, memory=pod.memory, gpus=pod.gpus
        )
    items = [
        RunningJob(namespace, job, **sums, resources=dict(others[namespace, job]))
        for (namespace, job), sums in sorted(jobs.items())
    ]
    return CurrentUsage(items, warnings)


def _read_newest(storage: Path, days: list[date], now: float, warnings: list[str]) -> DayRecord | None:
    if not days:
        warnings.append("there is no usage ledger yet; does paddle-controller run, with the same storage?")
        return None
    record = _read_day(storage, days[-1], warnings)
    if record and now - record.through > _CURRENT_SECONDS:
        moment = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(record.through))
        warnings.append(f"these figures end at {moment}, when paddle-controller last wrote the ledger")
    return record


def _read_day(storage: Path, day: date, warnings: list[str]) -> DayRecord | None:
    disk_threads.heartbeat()
    try:
        return usage_ledger.decode(day, usage_ledger.file_of(storage, day).read_bytes())
    except (ValueError, NewerFormatError) as error:
        warnings.append(f"the ledger of {day} is left out: {error}")
        return None
