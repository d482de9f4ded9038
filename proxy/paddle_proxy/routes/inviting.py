"""An admin's links with which users choose their own passwords."""

from aiohttp import web

from paddle_core.kube.api import Object
from paddle_proxy import mailing
from paddle_proxy.accounts import inviting, tokens
from paddle_proxy.calls import USERS
from paddle_proxy.exchanges import Exchange, reply
from paddle_proxy.refusals import Refusal
from paddle_proxy.routes import accounts
from paddle_proxy.routes.tables import ruled

_LETTER = """\
An admin of PaddleCloud has sent you this link for the account {name}.
Open it to choose your password:

{link}

It works once, within {days} days.
"""


async def invite(exchange: Exchange) -> web.StreamResponse:
    given = await exchange.fields(name=str, email="")
    name = exchange.audit.name = given["name"]
    email = given["email"] and mailing.address(given["email"])
    accounts.require_free_address(exchange, email, name)
    await exchange.state.accounts.create(name, "user", email=email)
    made = await _link(exchange, name, "You are invited to PaddleCloud")
    return reply(made | {"warnings": [*accounts.inherited(exchange, name), *made["warnings"]]}, 201)


async def renew(exchange: Exchange) -> web.StreamResponse:
    account = await exchange.state.accounts.get(exchange.call.name)
    accounts.require_same(account, exchange.call.query.get("id", ""))
    if account.kind == "user" and account.state == "disabled":
        raise Refusal(409, f'"{account.name}" is disabled, so a link would not work; enable the user first')
    return reply(await _link(exchange, exchange.call.name, "Choose your PaddleCloud password"), 201)


async def _link(exchange: Exchange, name: str, subject: str) -> Object:
    target, link = await inviting.invite(exchange.state, name)
    console, email = exchange.settings.console, (await exchange.state.accounts.get(name)).email
    mailed, warnings = "", []
    if email and console.mailer:
        days = inviting.INVITATION_SECONDS // tokens.DAY
        letter = _LETTER.format(name=name, link=console.public_url + target, days=days)
        if fault := await console.mailer.send(email, subject, letter):
            warnings.append(f"the link was not mailed: {fault}")
        else:
            mailed = email
    elif email:
        warnings.append("the link was not mailed: the proxy has no --smtp-url")
    return {"name": name, "target": target, "expires": link.expires, "mailed": mailed, "warnings": warnings}


ROUTES = (
    ruled("POST", "/invitations", invite, USERS, "create"),
    ruled("POST", "/users/{name}/password-link", renew, USERS, "update", "id"),
)
