"""Signing in, with a password or through the organisation's provider, and signing out."""

import dataclasses
import hmac
import re
import secrets
import time
from urllib.parse import quote, unquote

from aiohttp import web

from paddle_core.accounts import Token
from paddle_proxy import cookies
from paddle_proxy.accounts import guests, tokens
from paddle_proxy.accounts.guests import Guest
from paddle_proxy.calls import Needs
from paddle_proxy.console import rendering
from paddle_proxy.console.rendering import url
from paddle_proxy.console.visits import Visit, action, page
from paddle_proxy.outside import redirecting
from paddle_proxy.refusals import Refusal
from paddle_proxy.routes import sessions

SESSION_SECONDS = 7 * tokens.DAY
# An outsider's groups are those of their last sign-in, and the provider cannot tell us of a change.
OUTSIDER_SECONDS = 8 * 3600
_JOURNEY_SECONDS = 600
_OUR_PAGE = re.compile(rf"{rendering.TOP}/[-\w/]*(\?[!-~]*)?", re.ASCII)
_MAX_DESTINATION = 1000


def new_session(owner: str, seconds: int = SESSION_SECONDS) -> tuple[str, Token]:
    return tokens.mint(owner, seconds, tokens.CONSOLE_NOTE, tokens.FOR_CONSOLE)


def welcome(visit: Visit, text: str, token: Token, destination: str = "", note: str = "") -> web.Response:
    ours = len(destination) <= _MAX_DESTINATION and _OUR_PAGE.fullmatch(destination)
    response = visit.go(destination if ours else url(), note)
    visit.exchange.audit.token = token.id
    cookies.put(response, cookies.SESSION, text, token.expires - token.created)
    return response


async def _form(visit: Visit) -> web.StreamResponse:
    return visit.show("sign_in")


async def _by_password(visit: Visit) -> web.StreamResponse:
    sessions.admit(visit.exchange)
    # A phone's keyboard starts with a capital, and no name has one.
    name = visit.field("username").lower()
    if "@" in name:
        owners = [one.name for one in visit.state.accounts.all.values() if one.email.lower() == name]
        name = owners[0] if len(owners) == 1 else name
    text, token = new_session(name)
    await sessions.sign_in(visit.exchange, name, visit.form.get("password", ""), token)
    return welcome(visit, text, token, visit.query.get("next", ""))


def _client(visit: Visit) -> redirecting.Client:
    if visit.console.client is None:
        raise Refusal(404, "signing in through an organisation is not set up here")
    return visit.console.client


async def _depart(visit: Visit) -> web.StreamResponse:
    secret, destination = secrets.token_urlsafe(32), visit.query.get("next", "")[:_MAX_DESTINATION]
    response = visit.go(await _client(visit).start(secret))
    cookies.put(response, cookies.JOURNEY, f"{secret}.{quote(destination, safe='')}", _JOURNEY_SECONDS)
    return response


async def _arrive(visit: Visit) -> web.StreamResponse:
    try:
        response = await _admit_outsider(visit)
    except Refusal as refusal:
        visit.fail(refusal)
        response = visit.show("sign_in")
    cookies.drop(response, cookies.JOURNEY)
    return response


async def _admit_outsider(visit: Visit) -> web.Response:
    exchange, client = visit.exchange, _client(visit)
    secret, _, destination = cookies.get(exchange.request, cookies.JOURNEY).partition(".")
    state = visit.query.get("state", "").encode()
    if not (secret and hmac.compare_digest(state, redirecting.derived(secret, "state").encode())):
        raise Refusal(401, "that sign-in took too long, or began in another browser; try again")
    if not (code := visit.query.get("code")):
        why = redirecting.error_code(visit.query.get("error"))
        raise Refusal(401, f"your organisation did not sign you in: {why}")
    sessions.admit(exchange)
    outsider = (await client.finish(secret, code)).outsider
    visit.state.sign_ins.take(exchange.audit.source, -1)
    exchange.audit.user, exchange.audit.groups = outsider.name, outsider.groups
    text, token = new_session(guest_id := guests.id_of("outsider", outsider.name), OUTSIDER_SECONDS)

    def add(guest: Guest | None) -> Guest:
        # An earlier sign-in must neither keep groups that are gone nor gain new ones.
        earlier = guest.keys if guest and guest.groups == outsider.groups else ()
        live = [key for key in earlier if key.expires > time.time()]
        keys = (*live[1 - tokens.MAX_SESSIONS :], token)
        return Guest("outsider", outsider.name, token.expires, keys, outsider.groups)

    await visit.state.guests.update(guest_id, add)
    return welcome(visit, text, token, unquote(destination))


async def _leaving(visit: Visit) -> web.StreamResponse:
    return visit.show("sign_out")


async def _sign_out(visit: Visit) -> web.StreamResponse:
    caller = visit.exchange.caller
    assert caller

    def others(held: tuple[Token, ...]) -> tuple[Token, ...]:
        return tuple(token for token in held if token != caller.token)

    if caller.guest:
        await visit.state.guests.update(
            caller.guest, lambda guest: guest and dataclasses.replace(guest, keys=others(guest.keys))
        )
    else:
        await visit.state.accounts.update(
            caller.name, lambda account: dataclasses.replace(account, tokens=others(account.tokens))
        )
    response = visit.go(url("sign-in"), "You are signed out.")
    cookies.drop(response, cookies.SESSION)
    return response


ROUTES = (
    _in := page("/sign-in", _form, "next", "ended", needs=Needs.NOTHING),
    dataclasses.replace(action("", _by_password, _in, _form), verb="login"),
    page("/oidc", _depart, "next", needs=Needs.NOTHING),
    page("/oidc/callback", _arrive, "code", "state", "error", needs=Needs.NOTHING, verb="login"),
    _out := page("/sign-out", _leaving),
    dataclasses.replace(action("", _sign_out, _out, _leaving), verb="logout"),
)
