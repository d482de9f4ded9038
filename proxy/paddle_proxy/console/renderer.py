"""Renders templates. Every value is escaped, and a page may load nothing but our own static files."""

import functools
import hashlib
import time
from datetime import UTC, datetime
from importlib import resources
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from aiohttp import web

from paddle_core import compute_resources, durations, file_paths, formatting
from paddle_proxy.base import cookies, path_prefix
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import users

TOP = "/console"
_POLICY = (
    "default-src 'none'", "script-src 'self'", "style-src 'self'", "img-src 'self'", "connect-src 'self'",
    "form-action 'self'", "base-uri 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'",
)  # fmt: skip
HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no referrer at all, a browser would not name the origin of our own forms.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def url(*steps: object, **query: object) -> str:
    """Build a page's address. Empty parameters are left out."""
    path = "/".join([path_prefix.current.get() + TOP, *(quote(str(step), safe="") for step in steps or [""])])
    kept = urlencode({key: value for key, value in query.items() if value}, errors="replace", safe="/")
    return f"{path}?{kept}" if kept else path


def render(template: str, status: int, /, **values: Any) -> web.Response:
    # A file's name need not be UTF-8.
    body = _environment().get_template(f"{template}.html").render(values).encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8", headers=HEADERS)


def redirect(location: str) -> web.Response:
    return web.Response(status=303, headers=HEADERS | {"Location": location})


def wants_error_page(http: web.BaseRequest) -> bool:
    """A script that calls from a page gets a Status instead, as other clients do."""
    is_page = path_prefix.remove(http.raw_path).startswith(TOP)
    return is_page and "json" not in http.headers.get("Accept", "")


def error_page(http: web.BaseRequest, refusal: Refusal) -> web.Response:
    """Show a browser why the pipeline refused its request, or send it to sign in."""
    if refusal.code != 401:
        return render("failure", refusal.code, error=refusal, page=None)
    address = path_prefix.current.get() + path_prefix.remove(http.raw_path)
    # The browser keeps what was typed into these two forms, and puts it back.
    has_draft = address.partition("?")[0] in (url("submit"), url("admin", "policy"))
    can_return = (http.method == "GET" or has_draft) and address != url()
    has_ended = bool(cookies.get(http, cookies.SESSION))
    return redirect(url("sign-in", next=address if can_return else "", ended=has_ended))


@functools.cache
def static_files() -> dict[str, tuple[bytes, str]]:
    """Return each static file's bytes and version, by its name."""
    folder = resources.files(__package__).joinpath("static")
    contents = {file.name: file.read_bytes() for file in folder.iterdir()}
    return {name: (data, hashlib.sha256(data).hexdigest()[:12]) for name, data in contents.items()}


def sentence(text: str) -> str:
    """Give a message a capital letter and a full stop, and hide any token in it."""
    text = users.hide_tokens(text)
    first = text.partition(" ")[0]
    return (text[:1].upper() + text[1:] if first.isalpha() else text) + (
        "" if text.endswith((".", "?")) else "."
    )


def _seconds(moment: str | float) -> float:
    return datetime.fromisoformat(moment).timestamp() if isinstance(moment, str) else moment


def _stamp(moment: str | float) -> str:
    """Format a time. It is clamped, because a job can give its files any time at all."""
    return datetime.fromtimestamp(min(max(_seconds(moment), 0), 2**37), UTC).strftime("%Y-%m-%d %H:%M:%SZ")


def _amount_of(amount: int, resource: str) -> str:
    return file_paths.show_size(amount) if compute_resources.is_in_bytes(resource) else f"{amount:,}"


def _ago(moment: str | float) -> str:
    past = time.time() - _seconds(moment)
    if abs(past) < 10:
        return "just now"
    return f"{durations.rounded(past)} ago" if past > 0 else f"in {durations.rounded(-past)}"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"url": url, "static": lambda name: url("static", name, v=static_files()[name][1])}
    environment.filters |= {
        "ago": _ago,
        "amount_of": _amount_of,
        "bytes": file_paths.show_size,
        "duration": durations.rounded,
        "plain": formatting.escape_controls,
        "sentence": sentence,
        "stamp": _stamp,
    }
    return environment
