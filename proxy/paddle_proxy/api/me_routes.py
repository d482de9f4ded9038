"""What a signed-in user may ask and change about their own account."""

import dataclasses

from aiohttp import web

from paddle_core.accounts import Account, Token
from paddle_proxy.accounts import tokens
from paddle_proxy.api.route_table import PREFIX, Route
from paddle_proxy.base.calls import OWN_PASSWORD, OWN_TOKENS, Needs
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.middleware.request_context import RequestContext, reply
from paddle_proxy.services import authorization


async def whoami(context: RequestContext) -> web.StreamResponse:
    assert context.caller
    state, token, groups = context.state, context.caller.token, context.caller.groups
    links = [link for name in (context.user, *groups) for link in state.policy.current.policy.links_of(name)]
    account = state.accounts.all.get(context.user)
    return reply(
        {
            "name": context.user,
            "datacenter": context.settings.datacenter,
            "local": not context.caller.outsider,
            "groups": groups,
            "namespace": authorization.home(state, context.subject),
            "hasPassword": bool(account and account.password),
            "token": {"id": token.id, "expires": token.expires, "login": token.note == tokens.LOGIN_NOTE},
            "roles": [{"role": link.role, "namespace": link.namespace} for link in links],
        }
    )


async def logout(context: RequestContext) -> web.StreamResponse:
    context.require_account("revoke its token")
    if (token := _token(context)).note != tokens.KUBECONFIG_NOTE:
        _sign_in(context, "only an admin can revoke it")

    def edit(account: Account) -> Account:
        return dataclasses.replace(account, tokens=tuple(held for held in account.tokens if held != token))

    await context.state.accounts.update(context.user, edit)
    return reply({"id": token.id})


async def create_token(context: RequestContext) -> web.StreamResponse:
    """For a kubeconfig. If any token could make another, one that leaked would outlive its revocation."""
    context.require_account("make a token")
    _sign_in(context, "it cannot make another")
    await context.fields()
    text, token = tokens.mint(context.user, tokens.DEFAULT_SECONDS, tokens.KUBECONFIG_NOTE)
    await context.state.accounts.update(
        context.user, lambda account: tokens.with_token(still_held(context, account), token)
    )
    return reply({"name": context.user, "token": text, "id": token.id, "expires": token.expires}, 201)


async def change_password(context: RequestContext) -> web.StreamResponse:
    context.require_account("have a password")
    state, own = context.state, _token(context)
    given = await context.fields(old="", new=str)
    stored = (await state.accounts.get(context.user)).password
    if stored:
        await _check_password(context, stored, given["old"])
    password, ended = await state.passwords.hash(given["new"]), 0

    def edit(account: Account) -> Account:
        nonlocal ended
        if still_held(context, account).password != stored:
            raise Refusal(409, "the password was changed just now by someone else; try again")
        live = tokens.unexpired(account)
        kept = tuple(held for held in live if held == own or not tokens.ends_with_password(held))
        ended = len(live) - len(kept)
        return dataclasses.replace(account, password=password, tokens=kept)

    await state.accounts.update(context.user, edit)
    return reply({"name": context.user, "ended": ended})


async def _check_password(context: RequestContext, stored: str, given: str) -> None:
    """Counted by account as well as by address, since whoever holds the token can move between addresses."""
    throttle, account, source = context.state.sign_ins, f"account {context.user}", context.request.remote
    throttle.admit(account, "wrong passwords for this account")
    throttle.admit(source or "", "failed sign-ins from this address")
    if not await context.state.passwords.verify(stored, given):
        # A 401 would tell the client that its token is at fault.
        raise Refusal(403, "the current password is wrong; an admin can set a new one")
    for key in (account, source or ""):
        throttle.take(key, -1)


def _token(context: RequestContext) -> Token:
    assert context.caller
    return context.caller.token


def _sign_in(context: RequestContext, consequence: str) -> Token:
    if (token := _token(context)).note not in (tokens.LOGIN_NOTE, tokens.CONSOLE_NOTE):
        raise Refusal(403, f"this token did not come from signing in with a password, so {consequence}")
    return token


def still_held(context: RequestContext, account: Account) -> Account:
    """The pipeline looked at this replica's copy of the account, which may be a moment old."""
    if account.state != "active" or _token(context) not in account.tokens:
        raise Refusal(401, "the token was revoked; sign in again, or ask an admin for a new one")
    return account


ROUTES = (
    Route("GET", f"{PREFIX}/me", whoami, Needs.SIGN_IN),
    Route("POST", f"{PREFIX}/logout", logout, Needs.SIGN_IN, verb="logout"),
    Route("POST", f"{PREFIX}/me/tokens", create_token, Needs.SIGN_IN, OWN_TOKENS, "create"),
    Route("PUT", f"{PREFIX}/me/password", change_password, Needs.SIGN_IN, OWN_PASSWORD, "update"),
)
