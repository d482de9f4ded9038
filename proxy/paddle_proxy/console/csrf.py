"""Refuses a change that another site made a browser ask for."""

import hmac
from urllib.parse import urlsplit

from paddle_proxy.accounts import tokens
from paddle_proxy.base import cookies
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.middleware.request_context import RequestContext

FIELD = "proof"
HEADER = "X-Paddle-Proof"


def proof(secret: str) -> str:
    """What a page shows to prove that it is ours. Only a reader of the cookie can work it out."""
    return tokens.digest(secret, "form ")


def secret_of(context: RequestContext) -> str:
    return cookies.get(context.request, cookies.SESSION if context.caller else cookies.FORM)


def check_origin(context: RequestContext) -> None:
    """SameSite would let in another port or a sibling domain, such as a job's own web server."""
    headers = context.request.headers
    if "Sec-Fetch-Site" in headers:
        ours = headers["Sec-Fetch-Site"] in ("same-origin", "none")
    else:
        hosts = (headers.get("Host"), urlsplit(context.settings.console.public_url).netloc)
        ours = "Origin" not in headers or headers["Origin"] in [f"https://{host}" for host in hosts if host]
    if not ours:
        raise Refusal(403, "this request came from another site, so nothing was changed")


def check_proof(context: RequestContext, given: str) -> None:
    secret = secret_of(context)
    if not (secret and given.isascii() and hmac.compare_digest(given, proof(secret))):
        raise Refusal(403, "this form is from an earlier sign-in, or cookies are off; send it again")
