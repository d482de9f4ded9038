"""An admin's links with which users choose their own passwords."""

from aiohttp import web

from paddle_core.kube.api import Object
from paddle_proxy.accounts import tokens
from paddle_proxy.api import account_routes
from paddle_proxy.api.route_table import ruled
from paddle_proxy.base.calls import USERS
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.mail import smtp
from paddle_proxy.middleware.request_context import RequestContext, reply
from paddle_proxy.services import password_links

_LETTER = """\
An admin of PaddleCloud has sent you this link for the account {name}.
Open it to choose your password:

{link}

It works once, within {days} days.
"""


async def invite(context: RequestContext) -> web.StreamResponse:
    given = await context.fields(name=str, email="")
    name = context.audit.name = given["name"]
    email = given["email"] and smtp.address(given["email"])
    account_routes.require_free_address(context, email, name)
    await context.state.accounts.create(name, "user", email=email)
    made = await _link(context, name, "You are invited to PaddleCloud")
    return reply(made | {"warnings": [*account_routes.inherited(context, name), *made["warnings"]]}, 201)


async def renew(context: RequestContext) -> web.StreamResponse:
    account = await context.state.accounts.get(context.call.name)
    account_routes.require_same(account, context.call.query.get("id", ""))
    if account.kind == "user" and account.state == "disabled":
        raise Refusal(409, f'"{account.name}" is disabled, so a link would not work; enable the user first')
    return reply(await _link(context, context.call.name, "Choose your PaddleCloud password"), 201)


async def _link(context: RequestContext, name: str, subject: str) -> Object:
    target, link = await password_links.invite(context.state, name)
    console, email = context.settings.console, (await context.state.accounts.get(name)).email
    mailed, warnings = "", []
    if email and console.mailer:
        days = password_links.INVITATION_SECONDS // tokens.DAY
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
