"""Picks the handler for an authorized call on a Kubernetes resource."""

from aiohttp import web

from paddle_proxy.base.calls import DEBUGGING, JOBS, READS, Needs
from paddle_proxy.kube import all_namespaces, deletes, forwarder, tunnels, writes
from paddle_proxy.middleware.request_context import RequestContext


async def dispatch(context: RequestContext) -> web.StreamResponse:
    call = context.call
    if call.needs is Needs.RULE_SOMEWHERE:
        return await all_namespaces.read(context)
    if call.verb in READS:
        return await forwarder.relay(context, call)
    if call.resource in DEBUGGING:
        return await tunnels.open_tunnel(context)
    if call.verb in ("delete", "deletecollection"):
        return await deletes.delete(context)
    if call.resource != JOBS:
        return await writes.other_kind(context)
    return await {"create": writes.create, "update": writes.update, "patch": writes.patch}[call.verb](context)
