"""Signing in with a password."""

from aiohttp import web

from paddle_core.accounts import Account
from paddle_proxy.accounts import tokens
from paddle_proxy.exchanges import Exchange, reply
from paddle_proxy.refusals import Refusal

LOGIN_SECONDS = 30 * tokens.DAY


async def login(exchange: Exchange) -> web.StreamResponse:
    state, source = exchange.state, exchange.request.remote or ""
    # Charged before the attempt and given back after it, so that attempts in parallel are limited too.
    state.sign_ins.admit(source, "failed sign-ins from this address")
    given = await exchange.fields(username=str, password=str)
    account = await state.accounts.fresh(given["username"])
    # Only a real name is logged: people type their password into the wrong box.
    exchange.audit.user = account.name if account else ""
    wrong = Refusal(401, "the name or password is wrong, or the account is disabled")
    matches = await state.passwords.verify(account.password if account else "", given["password"])
    if not (account and matches):
        raise wrong
    text, token = tokens.mint(account.name, LOGIN_SECONDS, tokens.LOGIN_NOTE)

    def sign_in(latest: Account) -> Account:
        if latest.state != "active" or latest.password != account.password:
            raise wrong
        return tokens.added(latest, token)

    await state.accounts.update(account.name, sign_in)
    state.sign_ins.take(source, -1)
    return reply({"name": account.name, "token": text, "id": token.id, "expires": token.expires}, 201)
