"""Finds out who is calling."""

import hashlib
import time
from dataclasses import dataclass

from aiohttp import web

from paddle_core.accounts import Token
from paddle_proxy.accounts import guests, tokens
from paddle_proxy.accounts.account_store import AccountStore
from paddle_proxy.base import cookies
from paddle_proxy.base.identities import Identity
from paddle_proxy.base.rate_limits import Throttle
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.base.subjects import ExternalUser
from paddle_proxy.middleware import client_certificates
from paddle_proxy.oidc.id_tokens import Verifier
from paddle_proxy.services.replica_state import State


@dataclass(frozen=True)
class Caller:
    """The `token` of an ID token or a certificate is kept nowhere. It gives the digest and the expiry."""

    name: str
    token: Token
    outsider: ExternalUser | None = None
    # For an outsider in the console: the record that does keep their token.
    guest: str = ""

    @property
    def groups(self) -> tuple[str, ...]:
        return self.outsider.groups if self.outsider else ()


async def authenticate(
    request: web.BaseRequest, accounts: AccountStore, rereads: Throttle, verifier: Verifier | None
) -> Caller:
    given = request.headers.getall("Authorization", [])
    scheme, _, text = given[0].partition(" ") if len(given) == 1 else ("", "", "")
    if scheme.lower() != "bearer":
        if not given and (certified := _by_certificate(request)):
            return certified
        raise Refusal(401, "send one bearer token; an admin gives you a kubeconfig that holds it")
    token = None
    if name := tokens.owner(text.strip()):
        token = await _find(request, accounts, rereads, name, text.strip())
    elif verifier and text.count(".") == 2 and text.isascii() and not text.strip().startswith("paddle."):
        return _outsider(await verifier.verify(text.strip()), text.strip().encode(), "ID token")
    if name is None or token is None:
        raise Refusal(
            401, "the token is not valid, or was revoked; sign in again, or ask an admin for a new one"
        )
    return Caller(name, token)


async def by_cookie(request: web.BaseRequest, state: State, rereads: Throttle) -> Caller:
    """For the console's paths, which take no other credential."""
    text = cookies.get(request, cookies.SESSION)
    name = tokens.owner(text) or ""
    if name.startswith(guests.PREFIX):
        guest = state.guests.all.get(name)
        known = guest and tokens.find(guest.keys, text, tokens.FOR_CONSOLE)
        if not known and not rereads.take(request.remote or ""):
            guest = await state.guests.fresh(name)
        if guest and (token := tokens.find(guest.keys, text, tokens.FOR_CONSOLE)):
            return Caller(guest.who, token, ExternalUser(guest.who, guest.groups), name)
    elif name and (token := await _find(request, state.accounts, rereads, name, text, tokens.FOR_CONSOLE)):
        return Caller(name, token)
    raise Refusal(401, "you are not signed in")


async def _find(
    request: web.BaseRequest,
    accounts: AccountStore,
    rereads: Throttle,
    name: str,
    text: str,
    purpose: str = "",
) -> Token | None:
    account = accounts.all.get(name)
    token = tokens.find(account.tokens, text, purpose) if account else None
    # Another replica may have made the token so lately that the watch has not told of it.
    if token is None and not rereads.take(request.remote or "") and (account := await accounts.fresh(name)):
        token = tokens.find(account.tokens, text, purpose)
    return token


def confirm(caller: Caller, state: State) -> None:
    """Refuses a caller whose token does not hold at this moment."""
    if caller.guest:
        guest = state.guests.all.get(caller.guest)
        if guest is None or caller.token not in guest.keys or guest.groups != caller.groups:
            raise Refusal(401, "this sign-in has ended")
    account = state.accounts.all.get(caller.name)
    if account is None or caller.token not in account.tokens:
        if caller.outsider:
            if caller.token.expires <= time.time():
                raise Refusal(
                    401, f"the {caller.token.note} has expired; get a new one from your organisation"
                )
            return
        raise Refusal(401, "the token was revoked; sign in again, or ask an admin for a new one")
    if caller.token.expires <= time.time():
        raise Refusal(401, "the token has expired; sign in again, or ask an admin for a new one")
    if account.state != "active" or account.kind != "user":
        raise Refusal(401, f'the account "{caller.name}" is disabled; ask an admin')


def _by_certificate(request: web.BaseRequest) -> Caller | None:
    tls = request.get_extra_info("ssl_object")
    if tls is None or not (certificate := tls.getpeercert()):
        return None
    # A browser presents its certificate for any site that asks it to call us, WebSockets included.
    if "Origin" in request.headers or request.headers.get("Sec-Fetch-Site", "none") != "none":
        raise Refusal(401, "a client certificate does not sign in a request that a web page made")
    return _outsider(client_certificates.read(certificate), tls.getpeercert(True), "client certificate")


def _outsider(identity: Identity, credential: bytes, kind: str) -> Caller:
    token = Token(hashlib.sha256(credential).hexdigest(), 0, identity.expires, kind)
    return Caller(identity.outsider.name, token, identity.outsider)
