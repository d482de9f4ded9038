"""The Queue page: the jobs that wait, and each namespace's share against its use."""

from aiohttp import web

from paddle_core import queue_descriptions
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.console.pages.job_list_page import ALL_NAMESPACES
from paddle_proxy.services import queue
from paddle_proxy.services.operations import signed_in

table = PageTable()


@table.page("/queue", signed_in(), "namespace", "page", "idle")
async def _queue_page(page: PageRequest) -> web.StreamResponse:
    choices = page.namespaces()
    if not (namespace := ALL_NAMESPACES if page.chosen == ALL_NAMESPACES else page.namespace(choices)):
        return page.render("no_namespace")
    if namespace == ALL_NAMESPACES:
        report = await queue.get_whole_queue(page.context)
    else:
        report = await queue.get_queue(page.context, namespace)
    shares = report.shares
    if namespace == ALL_NAMESPACES and "idle" not in page.query:
        shares = [share for share in shares if share.waiting or share.held or share.guaranteed]
    return page.render(
        "queue",
        namespace=namespace,
        choices=choices,
        report=report,
        shares=shares,
        jobs=page.paginate(report.jobs),
        wording=queue_descriptions,
    )
