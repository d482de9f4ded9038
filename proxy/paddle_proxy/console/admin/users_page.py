"""Users: the list, invitations, sign-up requests, outside sign-ins, and one user's page."""

import dataclasses

from aiohttp import web

from paddle_core.kube.api import Object
from paddle_proxy.base.calls import USERS, Needs
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import api_client
from paddle_proxy.console.admin import policy_forms, tenant_forms
from paddle_proxy.console.page_request import ROWS, PageRequest, View, action, declared, page
from paddle_proxy.console.renderer import url
from paddle_proxy.services import sign_up

_APPROVED = """\
An admin has approved your PaddleCloud account. Sign in as {name}, with the password that you chose:

{link}
"""


async def _users(visit: PageRequest, link: Object | None = None) -> web.StreamResponse:
    users = (await visit.api.call("GET", api_client.own("users")))["items"]
    search, guests = visit.query.get("search", "").strip().lower(), visit.state.guests
    waiting = {key: one for key, one in guests.of_kind("applicant").items() if one.name}
    outsiders = [
        (key, one)
        for key, one in guests.of_kind("outsider").items()
        if one.keys and search in one.who.lower()
    ]
    return visit.show(
        "users",
        users=visit.slice([one for one in users if search in one["name"] or search in one["email"].lower()]),
        applicants=sorted(waiting.items(), key=lambda pair: pair[1].expires)[:ROWS],
        outsiders=sorted(outsiders, key=lambda pair: -pair[1].expires)[:ROWS],
        waiting_seconds=sign_up.WAITING_SECONDS,
        link=link,
    )


async def _invite(visit: PageRequest) -> web.StreamResponse:
    wanted = {"name": visit.field("name"), "email": visit.field("email")}
    link = await visit.api.call("POST", api_client.own("invitations"), wanted)
    visit.form = {}
    return await _users(visit, link)


async def _approve(visit: PageRequest) -> web.StreamResponse:
    guest_id = visit.field("id")
    guest = await sign_up.approve(visit.state, guest_id, visit.field("applicant"))
    visit.context.audit.name, fault = guest.name, "the proxy has no --smtp-url"
    if mailer := visit.console.mailer:
        letter = _APPROVED.format(name=guest.name, link=visit.console.public_url + url())
        fault = await mailer.send(guest.who, "Your PaddleCloud account is ready", letter)
    told = f"They were not told: {fault}." if fault else "They have been told by mail."
    return visit.go(url("admin", "users"), f"{guest.name} has an account. {told}")


async def _decline(visit: PageRequest) -> web.StreamResponse:
    guest_id = visit.field("id")
    visit.context.audit.name = (await sign_up.waiting(visit.state, guest_id)).name
    await visit.state.guests.update(guest_id, lambda _: None)
    return visit.go(url("admin", "users"), "The request is declined. No mail was sent.")


async def _expel(visit: PageRequest) -> web.StreamResponse:
    guest_id = visit.field("id")
    if (guest := await visit.state.guests.fresh(guest_id)) is None or guest.kind != "outsider":
        raise Refusal(404, "that sign-in has ended already")
    visit.context.audit.name = guest.who
    await visit.state.guests.update(guest_id, lambda one: one and dataclasses.replace(one, keys=()))
    return visit.go(url("admin", "users"), f"{guest.who} is signed out of the console.")


async def _user(visit: PageRequest, link: Object | None = None) -> web.StreamResponse:
    name = visit.parts["name"]
    user = await tenant_forms.find(visit, "users")
    held = (await visit.api.call("GET", api_client.own("users", name, "tokens")))["items"]
    return visit.show(
        "user", user=user, tokens=held[::-1], quota=await policy_forms.quota_fields(visit, name), link=link
    )


async def _patch(visit: PageRequest, change: Object, note: str) -> web.StreamResponse:
    await visit.api.call(
        "PATCH", api_client.own("users", visit.parts["name"]), change, id=visit.field("account")
    )
    return visit.go(url("admin", "users", visit.parts["name"]), note)


def _set_state(state: str, note: str) -> View:
    return lambda visit: _patch(visit, {"state": state}, note)


async def _set_email(visit: PageRequest) -> web.StreamResponse:
    present = (await tenant_forms.find(visit, "users"))["email"]
    if present not in (visit.form.get("shown", present), visit.field("email")):
        raise Refusal(
            409,
            f"nothing was saved: someone set the address to {present or 'none'} after you opened this page;"
            " save again to replace that",
        )
    return await _patch(visit, {"email": visit.field("email")}, "The address is saved.")


async def _link(visit: PageRequest) -> web.StreamResponse:
    route = api_client.own("users", visit.parts["name"], "password-link")
    return await _user(visit, await visit.api.call("POST", route, id=visit.field("account")))


async def _revoke(visit: PageRequest) -> web.StreamResponse:
    name = visit.parts["name"]
    await visit.api.call("DELETE", api_client.own("users", name, "tokens", visit.field("id") or "-"))
    return visit.go(url("admin", "users", name), "The token is revoked.")


ROUTES = (
    _all := page("/admin/users", _users, "search", "page", needs=Needs.SIGN_IN),
    action("/invite", _invite, _all, _users),
    declared(action("/approve", _approve, _all, _users), Needs.RULE, "create", USERS),
    declared(action("/decline", _decline, _all, _users), Needs.RULE, "create", USERS),
    declared(action("/expel", _expel, _all, _users), Needs.RULE, "update", USERS),
    _one := page("/admin/users/{name}", _user, needs=Needs.SIGN_IN),
    action("/disable", _set_state("disabled", "The user is shut out. Their jobs go on."), _one, _user),
    action("/enable", _set_state("active", "The user can sign in again."), _one, _user),
    action("/email", _set_email, _one, _user),
    action("/link", _link, _one, _user),
    action("/revoke", _revoke, _one, _user),
    *tenant_forms.actions("users", _one, _user),
)
