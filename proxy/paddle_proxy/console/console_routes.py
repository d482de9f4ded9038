"""Every route of the console. A new module of pages is listed here."""

from aiohttp import web

from paddle_proxy.base import request_parser
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import renderer
from paddle_proxy.console.admin import policy_page, teams_page, usage_page, users_page
from paddle_proxy.console.pages import (
    account_page,
    file_preview_page,
    files_page,
    job_list_page,
    job_page,
    job_resources_page,
    job_selection_page,
    log_viewer,
    namespace_usage_page,
    queue_page,
    quota_page,
    sign_in_page,
    submit_page,
    sweep_page,
)
from paddle_proxy.services.operations import public
from paddle_proxy.web.request import Request
from paddle_proxy.web.routes import Route

_MODULES = (
    sign_in_page, job_list_page, job_page, log_viewer, submit_page, files_page, queue_page, quota_page,
    account_page, namespace_usage_page, users_page, teams_page, usage_page, policy_page,
    job_selection_page, job_resources_page, file_preview_page, sweep_page,
)  # fmt: skip
_CONTENT_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


async def _root(request: Request) -> web.StreamResponse:
    if "text/html" not in request.http.headers.get("Accept", ""):
        raise Refusal(404, request_parser.NOTHING_HERE)
    return renderer.redirect(renderer.url())


async def _static(request: Request) -> web.StreamResponse:
    if (name := request.call.name) not in renderer.static_files():
        raise Refusal(404, "there is no such file")
    data, version = renderer.static_files()[name]
    # During an upgrade, a page from one replica may ask another for a version that it does not have.
    caching = {"Cache-Control": "max-age=31536000, immutable"} if request.query.get("v") == version else {}
    kind = _CONTENT_TYPES[name.rpartition(".")[2]]
    return web.Response(body=data, content_type=kind, charset="utf-8", headers=renderer.HEADERS | caching)


ROUTES = (
    Route("GET", "", _root, public()),
    Route("GET", f"{renderer.TOP}/static/{{name}}", _static, public(), ("v",), browser=True),
    *(route for module in _MODULES for route in module.table.routes),
)
