"""A namespace's quota, and how much of it is in use."""

from aiohttp import web

from paddle_core import compute_resources
from paddle_proxy.base.calls import FILES, JOBS, Needs
from paddle_proxy.console import api_client
from paddle_proxy.console.page_request import PageRequest, page

_MAX_QUOTAS = 100


async def _quota(visit: PageRequest) -> web.StreamResponse:
    if not (namespace := visit.namespace(choices := visit.namespaces())):
        return visit.show("homeless")
    quotas, _ = await visit.api.items(api_client.core(namespace, "resourcequotas"), _MAX_QUOTAS)
    limits = visit.state.policy.current.limits.of(namespace).job
    return visit.show(
        "quota",
        namespace=namespace,
        choices=choices,
        amounts=compute_resources.summarize_quotas(quotas),
        stores=visit.may("list", FILES, namespace),
        limits=limits if visit.may("create", JOBS, namespace) else None,
    )


async def _storage(visit: PageRequest) -> web.StreamResponse:
    """A page of its own, which others fetch: counting a large home takes long."""
    namespace = visit.namespace(visit.namespaces("list", FILES)) or "-"
    return visit.show(
        "storage", **await visit.api.call("GET", api_client.own("namespaces", namespace, "files", "usage"))
    )


ROUTES = (
    page("/quota", _quota, "namespace", needs=Needs.SIGN_IN),
    page("/quota/storage", _storage, "namespace", needs=Needs.SIGN_IN),
)
