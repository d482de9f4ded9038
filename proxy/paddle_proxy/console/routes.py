"""Every path of the console."""

from aiohttp import web

from paddle_proxy import parsing
from paddle_proxy.calls import Needs
from paddle_proxy.console import rendering
from paddle_proxy.console.admin import policy, teams, usage, users
from paddle_proxy.console.pages import (
    account,
    browsing,
    gauging,
    inspecting,
    joining,
    listing,
    signing,
    submitting,
    tailing,
)
from paddle_proxy.exchanges import Exchange
from paddle_proxy.refusals import Refusal
from paddle_proxy.routes.tables import Route

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


async def _root(exchange: Exchange) -> web.StreamResponse:
    if "text/html" not in exchange.request.headers.get("Accept", ""):
        raise Refusal(404, parsing.NOTHING_HERE)
    return rendering.redirect(rendering.url())


async def _static(exchange: Exchange) -> web.StreamResponse:
    if (name := exchange.call.name) not in rendering.static_files():
        raise Refusal(404, "there is no such file")
    data, version = rendering.static_files()[name]
    # During an upgrade, a page from one replica may ask another for a version that it does not have.
    keeping = (
        {"Cache-Control": "max-age=31536000, immutable"} if exchange.call.query.get("v") == version else {}
    )
    kind = _TYPES[name.rpartition(".")[2]]
    return web.Response(body=data, content_type=kind, charset="utf-8", headers=rendering.HEADERS | keeping)


ROUTES = (
    Route("GET", "", _root, Needs.NOTHING),
    Route("GET", f"{rendering.TOP}/static/{{name}}", _static, Needs.NOTHING, parameters=("v",), browser=True),
    *(
        route
        for module in (
            signing, joining, listing, inspecting, tailing, submitting, browsing, gauging, account,
            users, teams, usage, policy,
        )
        for route in module.ROUTES
    ),
)  # fmt: skip
