"""The Quota page: a namespace's quota, and how much of it is in use."""

from aiohttp import web

from paddle_core import job_images
from paddle_proxy.base.calls import FILES
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.services import files, jobs
from paddle_proxy.services.operations import signed_in

table = PageTable()


@table.page("/quota", signed_in(), "namespace")
async def _quota_page(page: PageRequest) -> web.StreamResponse:
    if not (namespace := page.namespace(choices := page.namespaces())):
        return page.render("no_namespace")
    amounts = await jobs.get_quota_usage(page.context, namespace)
    limits = await jobs.get_job_limits(page.context, namespace)
    return page.render(
        "quota",
        namespace=namespace,
        choices=choices,
        amounts=[row | {"label": _label(row["resource"])} for row in amounts],
        sees_storage=page.can("list", FILES, namespace),
        limits=limits,
        default_image=limits and job_images.default(limits),
    )


def _label(resource: str) -> str:
    """Begin a word with a capital. The name of another resource stays as a manifest spells it."""
    return resource[0].upper() + resource[1:] if resource.isalpha() else resource


@table.page("/quota/storage", signed_in(), "namespace")
async def _storage_page(page: PageRequest) -> web.StreamResponse:
    """Other pages fetch this one after they load, because counting a large home takes long."""
    usage = await files.get_usage(page.context, page.namespace(page.namespaces("list", FILES)))
    return page.render("storage", used=usage.used, allowed=usage.allowed)
