"""Signing in with a password."""

from aiohttp import web

from paddle_core.accounts import Account, Token
from paddle_proxy.accounts import tokens
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.middleware.request_context import RequestContext, reply

LOGIN_SECONDS = 30 * tokens.DAY


async def login(context: RequestContext) -> web.StreamResponse:
    admit(context)
    given = await context.fields(username=str, password=str)
    text, token = tokens.mint(name := given["username"], LOGIN_SECONDS, tokens.LOGIN_NOTE)
    await sign_in(context, name, given["password"], token)
    return reply({"name": name, "token": text, "id": token.id, "expires": token.expires}, 201)


def admit(context: RequestContext) -> None:
    """Charged before the attempt and given back after it, so that attempts in parallel are limited too."""
    context.state.sign_ins.admit(context.audit.source, "failed sign-ins from this address")


async def sign_in(context: RequestContext, name: str, password: str, token: Token) -> None:
    """Gives the account this token, if the password is right."""
    state = context.state
    account = await state.accounts.fresh(name)
    # Only a real name is logged: people type their password into the wrong box.
    context.audit.user = account.name if account else ""
    wrong = Refusal(401, "the name or password is wrong, or the account is disabled")
    matches = await state.passwords.verify(account.password if account else "", password)
    if not (account and matches):
        raise wrong

    def add(latest: Account) -> Account:
        if latest.state != "active" or latest.password != account.password:
            raise wrong
        return tokens.with_token(latest, token)

    await state.accounts.update(account.name, add)
    state.sign_ins.take(context.audit.source, -1)
