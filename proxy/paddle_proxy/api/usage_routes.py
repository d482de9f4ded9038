"""Reports from the ledger that the controller keeps."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

from aiohttp import web

from paddle_core import names, usage_ledger
from paddle_core.kube.api import Object
from paddle_core.problems import quote
from paddle_core.usage_ledger import DayRecord, PodInterval, Usage
from paddle_proxy.api.route_table import ruled
from paddle_proxy.base.calls import USAGE
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.middleware.request_context import RequestContext, reply
from paddle_proxy.storage import disk_threads

# The controller writes every 10 s. After this long, nobody knows whether the pods on its last page still run.
_CURRENT_SECONDS = 60
# How much of an ISO date names the period.
_PERIODS = {"day": 10, "month": 7, "year": 4, "total": 0}


async def spent(context: RequestContext) -> web.StreamResponse:
    query, now = context.call.query, time.time()
    last = _date(query.get("to", ""), "to") or usage_ledger.day_of(now)
    first = _date(query.get("from", ""), "from") or last.replace(day=1)
    if first > last:
        raise Refusal(400, f"the period starts on {first}, which is after its end on {last}")
    if (by := query.get("by", "total")) not in _PERIODS:
        raise Refusal(400, f'"by" must be one of {", ".join(_PERIODS)}, not {quote(by)}')
    if (namespace := query.get("namespace", "")) and not names.is_dns_label(namespace):
        raise Refusal(400, f"{quote(namespace)} is not a valid name for a namespace")
    return await _answer(context, report, first, last, by, namespace, now)


async def held(context: RequestContext) -> web.StreamResponse:
    return await _answer(context, holdings, time.time())


async def _answer(
    context: RequestContext, work: Callable[..., Object], *arguments: Any
) -> web.StreamResponse:
    with context.state.disks.open(context.user) as disk:
        try:
            return reply(await disk.run(work, context.settings.storage_dir, *arguments))
        except OSError as error:
            raise Refusal(503, f"the usage ledger cannot be read: {error.strerror}") from None


def _date(text: str, name: str) -> date | None:
    try:
        if text and not re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
            raise ValueError
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise Refusal(400, f'"{name}" must be a date such as 2026-01-31, not {quote(text)}') from None


def report(storage: Path, first: date, last: date, by: str, only: str, now: float) -> Object:
    """Blocking. A day that cannot be read is named, so a sum is never short in silence."""
    days, warnings = usage_ledger.days(storage), list[str]()
    totals: defaultdict[tuple[str, str], Usage] = defaultdict(Usage)

    def add(page: DayRecord) -> None:
        if not first <= page.day <= last:
            return
        period = str(page.day)[: _PERIODS[by]] or f"{first}/{last}"
        for namespace, amount in page.totals.items():
            if only in ("", namespace):
                totals[period, namespace] = totals[period, namespace].plus(amount)
        if page.unseen_ends:
            warnings.append(
                f"{page.day}: {page.unseen_ends} pods went away while no controller ran;"
                " they are counted up to when it stopped"
            )

    for day in days[:-1]:
        if first <= day <= last and (page := _read(storage, day, warnings)):
            add(page)
    if newest := _newest(storage, days, now, warnings):
        current = now - newest.through <= _CURRENT_SECONDS
        for page in usage_ledger.advance(newest, map(PodInterval, newest.pods), now) if current else [newest]:
            add(page)
    damaged = (day for day in usage_ledger.days(storage, usage_ledger.DAMAGED) if first <= day <= last)
    warnings += (f"the ledger of {day} was damaged, so that day may be short" for day in damaged)
    items = [
        {"period": period, "namespace": namespace, "cpuHours": cpu / 3600, "gpuHours": gpu / 3600}
        for (period, namespace), (cpu, gpu) in sorted(totals.items())
    ]
    return {"from": str(first), "to": str(last), "items": items, "warnings": warnings}


def holdings(storage: Path, now: float) -> Object:
    """Blocking."""
    warnings: list[str] = []
    page = _newest(storage, usage_ledger.days(storage), now, warnings)
    jobs: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for pod in page.pods if page else ():
        jobs[pod.namespace, pod.job].update(
            pods=1, millicores=pod.millicores, memory=pod.memory, gpus=pod.gpus
        )
    items = [{"namespace": namespace, "job": job, **sums} for (namespace, job), sums in sorted(jobs.items())]
    return {"items": items, "warnings": warnings}


def _newest(storage: Path, days: list[date], now: float, warnings: list[str]) -> DayRecord | None:
    if not days:
        warnings.append("there is no usage ledger yet; does paddle-controller run, with the same storage?")
        return None
    page = _read(storage, days[-1], warnings)
    if page and now - page.through > _CURRENT_SECONDS:
        moment = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(page.through))
        warnings.append(f"these figures end at {moment}, when paddle-controller last wrote the ledger")
    return page


def _read(storage: Path, day: date, warnings: list[str]) -> DayRecord | None:
    disk_threads.heartbeat()
    try:
        return usage_ledger.decode(day, usage_ledger.file_of(storage, day).read_bytes())
    except ValueError as error:
        warnings.append(f"the ledger of {day} is left out: {error}")
        return None


ROUTES = (
    ruled("GET", "/usage", spent, USAGE, "get", "from", "to", "by", "namespace"),
    ruled("GET", "/usage/now", held, USAGE, "get"),
)
