"""The path under which users reach the proxy, when it shares its host with other sites.

Routes know nothing of it. The pipeline takes it off each request, and the console puts it on each link.
"""

import re
from contextvars import ContextVar

# The prefix of the request that this task is serving: empty, or a path with no slash at its end.
current: ContextVar[str] = ContextVar("path_prefix", default="")

_FORM = re.compile(r"(/[A-Za-z0-9][-A-Za-z0-9._~]*)*")
_MAX_LENGTH = 200
_OWN_PATHS = ("/api", "/apis", "/console", "/healthz", "/livez", "/openapi", "/readyz", "/version")
_OWN_API = "/paddle/v1"


def read(text: str) -> str:
    """Return the one spelling of a prefix, or raise ValueError."""
    prefix = text.removesuffix("/")
    if not _FORM.fullmatch(prefix) or len(prefix) > _MAX_LENGTH:
        raise ValueError(
            f"the path must be like /paddle or /ml/paddle, in at most {_MAX_LENGTH} letters, digits and -._~"
        )
    for path in (*_OWN_PATHS, _OWN_API):
        if _is_under(prefix, path):
            raise ValueError(f"the path cannot start with {path}, which the proxy serves itself")
    return prefix


def remove(target: str) -> str:
    """Take the prefix off a request's target. It may be absent, since an Ingress may have taken it off."""
    prefix = current.get()
    # Under the prefix /paddle, /paddle/v1/me has lost its prefix already.
    if not prefix or not _is_under(target, prefix) or _is_under(target, _OWN_API):
        return target
    return "/" + target.removeprefix(prefix).removeprefix("/")


def _is_under(target: str, path: str) -> bool:
    return target == path or target.startswith((f"{path}/", f"{path}?"))
