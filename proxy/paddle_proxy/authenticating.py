"""Finds out who is calling."""

import hmac
import time
from dataclasses import dataclass

from aiohttp import web

from paddle_core.accounts import Account, Token
from paddle_proxy.accounts import tokens
from paddle_proxy.accounts.storing import AccountStore
from paddle_proxy.refusals import Refusal
from paddle_proxy.throttling import Throttle


@dataclass(frozen=True)
class Caller:
    name: str
    token: Token


async def authenticate(request: web.BaseRequest, accounts: AccountStore, rereads: Throttle) -> Caller:
    given = request.headers.getall("Authorization", [])
    scheme, _, text = given[0].partition(" ") if len(given) == 1 else ("", "", "")
    if scheme.lower() != "bearer":
        raise Refusal(401, "send one bearer token; an admin gives you a kubeconfig that holds it")
    token = None
    if name := tokens.owner(text.strip()):
        digest = tokens.digest(text.strip())
        token = _held(accounts.all.get(name), digest)
        # Another replica may have made the token so lately that the watch has not told of it.
        if token is None and not rereads.take(request.remote or ""):
            token = _held(await accounts.fresh(name), digest)
    if name is None or token is None:
        raise Refusal(
            401, "the token is not valid, or was revoked; sign in again, or ask an admin for a new one"
        )
    return Caller(name, token)


def confirm(caller: Caller, accounts: AccountStore) -> None:
    """Refuses a caller whose token does not hold at this moment."""
    account = accounts.all.get(caller.name)
    if account is None or caller.token not in account.tokens:
        raise Refusal(401, "the token was revoked; sign in again, or ask an admin for a new one")
    if caller.token.expires <= time.time():
        raise Refusal(401, "the token has expired; sign in again, or ask an admin for a new one")
    if account.state != "active" or account.kind != "user":
        raise Refusal(401, f'the account "{caller.name}" is disabled; ask an admin')


def _held(account: Account | None, digest: str) -> Token | None:
    held = account.tokens if account else ()
    return next(
        (token for token in held if hmac.compare_digest(token.sha256.encode(), digest.encode())), None
    )
