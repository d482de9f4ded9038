"""What a browser sees when the pipeline refuses its request."""

from aiohttp import web

from paddle_proxy.base import cookies
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import renderer


def answer(request: web.BaseRequest, refusal: Refusal) -> web.Response:
    if refusal.code != 401:
        return renderer.page("failure", refusal.code, error=refusal, visit=None)
    # The browser keeps what was typed into these two forms, and puts it back.
    drafted = request.path in (renderer.url("submit"), renderer.url("admin", "policy"))
    returning = (request.method == "GET" or drafted) and request.raw_path != renderer.url()
    ended = bool(cookies.get(request, cookies.SESSION))
    return renderer.redirect(renderer.url("sign-in", next=request.raw_path if returning else "", ended=ended))


def wants_page(request: web.BaseRequest) -> bool:
    """A script that calls from a page reads a Status, as other clients do."""
    return request.raw_path.startswith(renderer.TOP) and "json" not in request.headers.get("Accept", "")
