"""Picks the handler for an authorized call on a Kubernetes resource."""

from aiohttp import web

from paddle_proxy.calls import DEBUGGING, JOBS, READS, Needs
from paddle_proxy.exchanges import Exchange
from paddle_proxy.kube import deleting, forwarding, spanning, tunneling, writing


async def dispatch(exchange: Exchange) -> web.StreamResponse:
    call = exchange.call
    if call.needs is Needs.RULE_SOMEWHERE:
        return await spanning.read(exchange)
    if call.verb in READS:
        return await forwarding.relay(exchange, call)
    if call.resource in DEBUGGING:
        return await tunneling.open_tunnel(exchange)
    if call.verb in ("delete", "deletecollection"):
        return await deleting.delete(exchange)
    if call.resource != JOBS:
        return await writing.other_kind(exchange)
    return await {"create": writing.create, "update": writing.update, "patch": writing.patch}[call.verb](
        exchange
    )
