"""The console's cookies. With this prefix a browser takes one only from this very host, over TLS."""

from aiohttp import web

SESSION = "__Host-paddle"
# This ties a form to its browser, before there is a session to do so.
FORM = "__Host-paddle-form"
# This holds a sentence for the next page to show.
NOTE = "__Host-paddle-note"
# This holds the secret of a sign-in while the browser is at the OIDC provider.
OIDC = "__Host-paddle-oidc"


def get(request: web.BaseRequest, name: str) -> str:
    value = request.cookies.get(name, "")
    return value if value.isascii() else ""


def put(response: web.StreamResponse, name: str, value: str, seconds: int | None = None) -> None:
    """Set a cookie. It is Lax, so that a link from a chat opens signed in; no GET changes what is stored."""
    response.set_cookie(name, value, max_age=seconds, secure=True, httponly=True, samesite="Lax")


def drop(response: web.StreamResponse, name: str) -> None:
    put(response, name, "", 0)
