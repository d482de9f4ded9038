"""Every path of the console."""

from aiohttp import web

from paddle_proxy.api.route_table import Route
from paddle_proxy.base import request_parser
from paddle_proxy.base.calls import Needs
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import renderer
from paddle_proxy.console.admin import policy_page, teams_page, usage_page, users_page
from paddle_proxy.console.pages import (
    account_page,
    files_page,
    job_list_page,
    job_page,
    log_page,
    quota_page,
    sign_in_page,
    sign_up_page,
    submit_page,
)
from paddle_proxy.middleware.request_context import RequestContext

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


async def _root(context: RequestContext) -> web.StreamResponse:
    if "text/html" not in context.request.headers.get("Accept", ""):
        raise Refusal(404, request_parser.NOTHING_HERE)
    return renderer.redirect(renderer.url())


async def _static(context: RequestContext) -> web.StreamResponse:
    if (name := context.call.name) not in renderer.static_files():
        raise Refusal(404, "there is no such file")
    data, version = renderer.static_files()[name]
    # During an upgrade, a page from one replica may ask another for a version that it does not have.
    keeping = (
        {"Cache-Control": "max-age=31536000, immutable"} if context.call.query.get("v") == version else {}
    )
    kind = _TYPES[name.rpartition(".")[2]]
    return web.Response(body=data, content_type=kind, charset="utf-8", headers=renderer.HEADERS | keeping)


ROUTES = (
    Route("GET", "", _root, Needs.NOTHING),
    Route("GET", f"{renderer.TOP}/static/{{name}}", _static, Needs.NOTHING, parameters=("v",), browser=True),
    *(
        route
        for module in (
            sign_in_page, sign_up_page, job_list_page, job_page, log_page,
            submit_page, files_page, quota_page, account_page,
            users_page, teams_page, usage_page, policy_page,
        )
        for route in module.ROUTES
    ),
)  # fmt: skip
