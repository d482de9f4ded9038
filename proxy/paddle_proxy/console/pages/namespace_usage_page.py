"""The Usage page of a user, which plots the hours of one namespace."""

from aiohttp import web

from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import usage_plot
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.services import usage
from paddle_proxy.services.operations import signed_in

table = PageTable()


@table.page("/usage", signed_in(), "namespace", "from", "to")
async def _usage_page(page: PageRequest) -> web.StreamResponse:
    if not (namespace := page.namespace(choices := page.namespaces())):
        return page.render("no_namespace")
    start, end = page.query.get("from", ""), page.query.get("to", "")
    plots, warnings = list[usage_plot.Plot](), list[str]()
    try:
        report = await usage.get_namespace_report(page.context, namespace, start, end, None)
        start, end = str(report.first), str(report.last)
        plots, warnings = usage_plot.plot(report), report.warnings
    except Refusal as refusal:
        if refusal.code != 400:
            raise
        page.fail(refusal)
    return page.render(
        "namespace_usage",
        namespace=namespace,
        choices=choices,
        period={"from": start, "to": end},
        plots=plots,
        warnings=warnings,
    )
