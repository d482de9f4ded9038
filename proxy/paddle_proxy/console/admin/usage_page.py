"""The Usage page: what each namespace holds now, and the hours that it has used."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from aiohttp import web

from paddle_core.compute_resources import Amounts
from paddle_proxy.base.calls import POLICY
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.services import policies, usage
from paddle_proxy.services.operations import signed_in

table = PageTable()


@dataclass(frozen=True)
class _Row:
    name: str
    held: Counter[str]
    quota: Amounts | None
    cpu_hours: float
    gpu_hours: float


@table.page("/admin/usage", signed_in(), "from", "to", "page")
async def _usage_page(page: PageRequest) -> web.StreamResponse:
    current = await usage.get_current(page.context)
    start, end, warnings = page.query.get("from", ""), page.query.get("to", ""), current.warnings
    hours: dict[str, tuple[float, float]] = {}
    try:
        report = await usage.get_report(page.context, start, end)
        start, end, warnings = str(report.first), str(report.last), warnings + report.warnings
        hours = {row.namespace: (row.cpu_hours, row.gpu_hours) for row in report.items}
    except Refusal as refusal:
        if refusal.code != 400:
            raise
        page.fail(refusal)
    held: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for job in current.items:
        held[job.namespace].update(jobs=1, millicores=job.millicores, memory=job.memory, gpus=job.gpus)
    # Quotas are part of the policy, which the right to `get usage` alone does not show.
    limits = await policies.get_limits(page.context) if page.can("get", POLICY) else None
    rows = [
        _Row(name, held[name], limits.of(name).quota.amounts if limits else None, *hours.get(name, (0, 0)))
        for name in sorted({*held, *hours})
    ]
    rows.sort(key=lambda row: (-row.held["gpus"], -row.held["millicores"], -row.cpu_hours))
    return page.render(
        "usage",
        rows=page.paginate(rows),
        total=sum(held.values(), Counter[str]()),
        period={"from": start, "to": end},
        warnings=list(dict.fromkeys(warnings)),
    )
