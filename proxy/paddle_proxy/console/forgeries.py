"""Refuses a change that another site made a browser ask for."""

import hmac
from urllib.parse import urlsplit

from paddle_proxy import cookies
from paddle_proxy.accounts import tokens
from paddle_proxy.exchanges import Exchange
from paddle_proxy.refusals import Refusal

FIELD = "proof"
HEADER = "X-Paddle-Proof"


def proof(secret: str) -> str:
    """What a page shows to prove that it is ours. Only a reader of the cookie can work it out."""
    return tokens.digest(secret, "form ")


def secret_of(exchange: Exchange) -> str:
    return cookies.get(exchange.request, cookies.SESSION if exchange.caller else cookies.FORM)


def check_origin(exchange: Exchange) -> None:
    """SameSite would let in another port or a sibling domain, such as a job's own web server."""
    headers = exchange.request.headers
    if "Sec-Fetch-Site" in headers:
        ours = headers["Sec-Fetch-Site"] in ("same-origin", "none")
    else:
        hosts = (headers.get("Host"), urlsplit(exchange.settings.console.public_url).netloc)
        ours = "Origin" not in headers or headers["Origin"] in [f"https://{host}" for host in hosts if host]
    if not ours:
        raise Refusal(403, "this request came from another site, so nothing was changed")


def check_proof(exchange: Exchange, given: str) -> None:
    secret = secret_of(exchange)
    if not (secret and given.isascii() and hmac.compare_digest(given, proof(secret))):
        raise Refusal(403, "this form is from an earlier sign-in, or cookies are off; send it again")
