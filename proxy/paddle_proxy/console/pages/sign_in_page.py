"""Signing in, with a password or through the organisation's provider, and signing out."""

import dataclasses
import hmac
import re
import secrets
import time
from urllib.parse import quote, unquote

from aiohttp import web

from paddle_core.accounts import Token
from paddle_proxy.accounts import guests, tokens
from paddle_proxy.accounts.guests import Guest
from paddle_proxy.api import login_routes
from paddle_proxy.base import cookies
from paddle_proxy.base.calls import Needs
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import renderer
from paddle_proxy.console.page_request import PageRequest, action, page
from paddle_proxy.console.renderer import url
from paddle_proxy.oidc import code_flow

SESSION_SECONDS = 7 * tokens.DAY
# An outsider's groups are those of their last sign-in, and the provider cannot tell us of a change.
OUTSIDER_SECONDS = 8 * 3600
_JOURNEY_SECONDS = 600
_OUR_PAGE = re.compile(rf"{renderer.TOP}/[-\w/]*(\?[!-~]*)?", re.ASCII)
_MAX_DESTINATION = 1000


def new_session(owner: str, seconds: int = SESSION_SECONDS) -> tuple[str, Token]:
    return tokens.mint(owner, seconds, tokens.CONSOLE_NOTE, tokens.FOR_CONSOLE)


def welcome(
    visit: PageRequest, text: str, token: Token, destination: str = "", note: str = ""
) -> web.Response:
    ours = len(destination) <= _MAX_DESTINATION and _OUR_PAGE.fullmatch(destination)
    response = visit.go(destination if ours else url(), note)
    visit.context.audit.token = token.id
    cookies.put(response, cookies.SESSION, text, token.expires - token.created)
    return response


async def _form(visit: PageRequest) -> web.StreamResponse:
    return visit.show("sign_in")


async def _by_password(visit: PageRequest) -> web.StreamResponse:
    login_routes.admit(visit.context)
    # A phone's keyboard starts with a capital, and no name has one.
    name = visit.field("username").lower()
    if "@" in name:
        owners = [one.name for one in visit.state.accounts.all.values() if one.email.lower() == name]
        name = owners[0] if len(owners) == 1 else name
    text, token = new_session(name)
    await login_routes.sign_in(visit.context, name, visit.form.get("password", ""), token)
    return welcome(visit, text, token, visit.query.get("next", ""))


def _client(visit: PageRequest) -> code_flow.Client:
    if visit.console.client is None:
        raise Refusal(404, "signing in through an organisation is not set up here")
    return visit.console.client


async def _depart(visit: PageRequest) -> web.StreamResponse:
    secret, destination = secrets.token_urlsafe(32), visit.query.get("next", "")[:_MAX_DESTINATION]
    response = visit.go(await _client(visit).start(secret))
    cookies.put(response, cookies.JOURNEY, f"{secret}.{quote(destination, safe='')}", _JOURNEY_SECONDS)
    return response


async def _arrive(visit: PageRequest) -> web.StreamResponse:
    try:
        response = await _admit_outsider(visit)
    except Refusal as refusal:
        visit.fail(refusal)
        response = visit.show("sign_in")
    cookies.drop(response, cookies.JOURNEY)
    return response


async def _admit_outsider(visit: PageRequest) -> web.Response:
    context, client = visit.context, _client(visit)
    secret, _, destination = cookies.get(context.request, cookies.JOURNEY).partition(".")
    state = visit.query.get("state", "").encode()
    if not (secret and hmac.compare_digest(state, code_flow.derive(secret, "state").encode())):
        raise Refusal(401, "that sign-in took too long, or began in another browser; try again")
    if not (code := visit.query.get("code")):
        why = code_flow.error_code(visit.query.get("error"))
        raise Refusal(401, f"your organisation did not sign you in: {why}")
    login_routes.admit(context)
    outsider = (await client.finish(secret, code)).outsider
    visit.state.sign_ins.take(context.audit.source, -1)
    context.audit.user, context.audit.groups = outsider.name, outsider.groups
    text, token = new_session(guest_id := guests.id_of("outsider", outsider.name), OUTSIDER_SECONDS)

    def add(guest: Guest | None) -> Guest:
        # An earlier sign-in must neither keep groups that are gone nor gain new ones.
        earlier = guest.keys if guest and guest.groups == outsider.groups else ()
        live = [key for key in earlier if key.expires > time.time()]
        keys = (*live[1 - tokens.MAX_SESSIONS :], token)
        return Guest("outsider", outsider.name, token.expires, keys, outsider.groups)

    await visit.state.guests.update(guest_id, add)
    return welcome(visit, text, token, unquote(destination))


async def _leaving(visit: PageRequest) -> web.StreamResponse:
    return visit.show("sign_out")


async def _sign_out(visit: PageRequest) -> web.StreamResponse:
    caller = visit.context.caller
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
    _out := page("/sign-out", _leaving, needs=Needs.SIGN_IN),
    dataclasses.replace(action("", _sign_out, _out, _leaving), verb="logout"),
)
