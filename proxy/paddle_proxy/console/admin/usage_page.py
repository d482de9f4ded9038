"""The Usage page: what each namespace holds now, and the hours that it has used."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from aiohttp import web

from paddle_core import compute_resources
from paddle_core.compute_resources import Amounts
from paddle_core.limits import Limits
from paddle_proxy.base.calls import POLICY
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import usage_plot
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


@dataclass(frozen=True)
class _ResourceRow:
    """One namespace's use of a resource from job.resources."""

    name: str
    held: int
    # None if there is no cap, or if the visitor may not see it.
    allowed: int | None
    hours: float

    @property
    def unit(self) -> str:
        return "GiB-hours" if compute_resources.is_in_bytes(self.name) else "hours"


@table.page("/admin/usage", signed_in(), "from", "to", "page")
async def _usage_page(page: PageRequest) -> web.StreamResponse:
    current = await usage.get_current(page.context)
    start, end, warnings = page.query.get("from", ""), page.query.get("to", ""), current.warnings
    hours: dict[str, tuple[float, float]] = {}
    other_hours: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    plots: list[usage_plot.Plot] = []
    try:
        report = await usage.get_report(page.context, start, end, None)
        start, end, warnings = str(report.first), str(report.last), warnings + report.warnings
        plots = usage_plot.plot(report)
        for item in report.items:
            cpu_hours, gpu_hours = hours.get(item.namespace, (0, 0))
            hours[item.namespace] = cpu_hours + item.cpu_hours, gpu_hours + item.gpu_hours
            for name, amount in item.resource_hours.items():
                other_hours[item.namespace][name] += amount
    except Refusal as refusal:
        if refusal.code != 400:
            raise
        page.fail(refusal)
    held: defaultdict[str, Counter[str]] = defaultdict(Counter)
    other_held: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for job in current.items:
        other_held[job.namespace].update(job.resources)
        held[job.namespace].update(jobs=1, millicores=job.millicores, memory=job.memory, gpus=job.gpus)
    # Quotas are part of the policy, which the right to `get usage` alone does not show.
    limits = await policies.get_limits(page.context) if page.can("get", POLICY) else None
    rows = [
        _Row(name, held[name], limits.of(name).quota.amounts if limits else None, *hours.get(name, (0, 0)))
        for name in sorted({*held, *hours})
    ]
    rows.sort(key=lambda row: (-row.held["gpus"], -row.held["millicores"], -row.cpu_hours))
    shown = page.paginate(rows)
    return page.render(
        "usage",
        rows=shown,
        plots=plots,
        others=[
            (row.name, resource)
            for row in shown.rows
            for resource in _list_resources(row.name, other_held[row.name], other_hours[row.name], limits)
        ],
        total=sum(held.values(), Counter[str]()),
        period={"from": start, "to": end},
        warnings=list(dict.fromkeys(warnings)),
    )


def _list_resources(
    namespace: str, held: Counter[str], hours: dict[str, float], limits: Limits | None
) -> list[_ResourceRow]:
    caps = limits.of(namespace).quota.resources if limits else {}
    return [
        _ResourceRow(name, held[name], caps.get(name), hours.get(name, 0)) for name in sorted({*held, *hours})
    ]
