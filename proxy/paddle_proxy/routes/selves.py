"""What a signed-in user may ask and change about their own account."""

import dataclasses

from aiohttp import web

from paddle_core.accounts import Account, Token
from paddle_proxy import authorizing
from paddle_proxy.accounts import tokens
from paddle_proxy.exchanges import Exchange, reply
from paddle_proxy.refusals import Refusal
from paddle_proxy.routes.tables import PREFIX, Route


async def whoami(exchange: Exchange) -> web.StreamResponse:
    assert exchange.caller
    state, token, groups = exchange.state, exchange.caller.token, exchange.caller.groups
    links = [link for name in (exchange.user, *groups) for link in state.policy.current.policy.links_of(name)]
    account = state.accounts.all.get(exchange.user)
    return reply(
        {
            "name": exchange.user,
            "datacenter": exchange.settings.datacenter,
            "local": not exchange.caller.outsider,
            "groups": groups,
            "namespace": authorizing.home(state, exchange.subject),
            "hasPassword": bool(account and account.password),
            "token": {"id": token.id, "expires": token.expires, "login": token.note == tokens.LOGIN_NOTE},
            "roles": [{"role": link.role, "namespace": link.namespace} for link in links],
        }
    )


async def logout(exchange: Exchange) -> web.StreamResponse:
    exchange.require_account("revoke its token")
    if (token := _token(exchange)).note != tokens.KUBECONFIG_NOTE:
        _sign_in(exchange, "only an admin can revoke it")

    def edit(account: Account) -> Account:
        return dataclasses.replace(account, tokens=tuple(held for held in account.tokens if held != token))

    await exchange.state.accounts.update(exchange.user, edit)
    return reply({"id": token.id})


async def create_token(exchange: Exchange) -> web.StreamResponse:
    """For a kubeconfig. If any token could make another, one that leaked would outlive its revocation."""
    exchange.require_account("make a token")
    _sign_in(exchange, "it cannot make another")
    await exchange.fields()
    text, token = tokens.mint(exchange.user, tokens.DEFAULT_SECONDS, tokens.KUBECONFIG_NOTE)
    await exchange.state.accounts.update(
        exchange.user, lambda account: tokens.added(still_held(exchange, account), token)
    )
    return reply({"name": exchange.user, "token": text, "id": token.id, "expires": token.expires}, 201)


async def change_password(exchange: Exchange) -> web.StreamResponse:
    exchange.require_account("have a password")
    state, own = exchange.state, _token(exchange)
    given = await exchange.fields(old="", new=str)
    stored = (await state.accounts.get(exchange.user)).password
    if stored:
        await _check_password(exchange, stored, given["old"])
    password, ended = await state.passwords.hash(given["new"]), 0

    def edit(account: Account) -> Account:
        nonlocal ended
        if still_held(exchange, account).password != stored:
            raise Refusal(409, "the password was changed just now by someone else; try again")
        live = tokens.live(account)
        kept = tuple(held for held in live if held == own or not tokens.from_password(held))
        ended = len(live) - len(kept)
        return dataclasses.replace(account, password=password, tokens=kept)

    await state.accounts.update(exchange.user, edit)
    return reply({"name": exchange.user, "ended": ended})


async def _check_password(exchange: Exchange, stored: str, given: str) -> None:
    """Counted by account as well as by address, since whoever holds the token can move between addresses."""
    throttle, account, source = exchange.state.sign_ins, f"account {exchange.user}", exchange.request.remote
    throttle.admit(account, "wrong passwords for this account")
    throttle.admit(source or "", "failed sign-ins from this address")
    if not await exchange.state.passwords.verify(stored, given):
        # A 401 would tell the client that its token is at fault.
        raise Refusal(403, "the current password is wrong; an admin can set a new one")
    for key in (account, source or ""):
        throttle.take(key, -1)


def _token(exchange: Exchange) -> Token:
    assert exchange.caller
    return exchange.caller.token


def _sign_in(exchange: Exchange, consequence: str) -> Token:
    if (token := _token(exchange)).note not in (tokens.LOGIN_NOTE, tokens.CONSOLE_NOTE):
        raise Refusal(403, f"this token did not come from signing in with a password, so {consequence}")
    return token


def still_held(exchange: Exchange, account: Account) -> Account:
    """The gate looked at this replica's copy of the account, which may be a moment old."""
    if account.state != "active" or _token(exchange) not in account.tokens:
        raise Refusal(401, "the token was revoked; sign in again, or ask an admin for a new one")
    return account


ROUTES = (
    Route("GET", f"{PREFIX}/me", whoami),
    Route("POST", f"{PREFIX}/logout", logout, verb="logout"),
    Route("POST", f"{PREFIX}/me/tokens", create_token, verb="create"),
    Route("PUT", f"{PREFIX}/me/password", change_password, verb="update"),
)
