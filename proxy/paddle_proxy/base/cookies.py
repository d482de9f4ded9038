"""The console's cookies. A browser takes one named __Host-... only from this very host, over TLS.

It also sends such a cookie to every path of the host. Under a path prefix those belong to other sites, so the
value goes in a second cookie for our path alone. The __Host- cookie then holds the value's hash, which keeps
a sibling domain from planting a value of its own.
"""

import hashlib
import hmac

from aiohttp import web

from paddle_proxy.base import path_prefix

SESSION = "__Host-paddle"
# This ties a form to its browser, before there is a session to do so.
FORM = "__Host-paddle-form"
# This holds a sentence for the next page to show.
NOTE = "__Host-paddle-note"
# This holds the secret of a sign-in while the browser is at the OIDC provider.
OIDC = "__Host-paddle-oidc"


def get(request: web.BaseRequest, name: str) -> str:
    if not (prefix := path_prefix.current.get()):
        return _read(request, name)
    value_name, hash_name = _name_pair(name, prefix)
    value = _read(request, value_name)
    return value if hmac.compare_digest(_hash(value), _read(request, hash_name)) else ""


def put(response: web.StreamResponse, name: str, value: str, seconds: int | None = None) -> None:
    """Set a cookie. It is Lax, so that a link from a chat opens signed in; no GET changes what is stored."""
    wanted = [(name, value, "/")]
    if prefix := path_prefix.current.get():
        value_name, hash_name = _name_pair(name, prefix)
        wanted = [(value_name, value, prefix), (hash_name, value and _hash(value), "/")]
    for key, text, path in wanted:
        response.set_cookie(key, text, max_age=seconds, path=path, secure=True, httponly=True, samesite="Lax")


def drop(response: web.StreamResponse, name: str) -> None:
    put(response, name, "", 0)


def _read(request: web.BaseRequest, name: str) -> str:
    value = request.cookies.get(name, "")
    return value if value.isascii() else ""


def _name_pair(name: str, prefix: str) -> tuple[str, str]:
    """Name the cookies for a value and for its hash. Two installations on one host get different names."""
    own = f"{name}-{_hash(prefix)[:8]}"
    return own.replace("__Host-", "__Secure-"), own


def _hash(text: str) -> str:
    return hashlib.sha256(f"cookie {text}".encode()).hexdigest()
