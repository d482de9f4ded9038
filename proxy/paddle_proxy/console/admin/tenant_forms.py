"""What users and teams have in common: a namespace with a quota, which can be removed."""

from aiohttp import web

from paddle_core.kube.api import Object
from paddle_proxy.api import account_routes
from paddle_proxy.api.route_table import Route
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import api_client
from paddle_proxy.console.admin import policy_forms
from paddle_proxy.console.page_request import PageRequest, View, action
from paddle_proxy.console.renderer import url


async def find(visit: PageRequest, plural: str) -> Object:
    listed: list[Object] = (await visit.api.call("GET", api_client.own(plural)))["items"]
    for one in listed:
        if one["name"] == visit.parts["name"]:
            return one
    raise Refusal(404, f'there is no {plural[:-1]} "{visit.parts["name"]}"')


async def to_change(visit: PageRequest, plural: str) -> str:
    """The name of the account that the form is for, if it is still the one that the form showed."""
    name = (await find(visit, plural))["name"]
    account = await visit.state.accounts.get(name)
    account_routes.require_same(account, visit.field("account"))
    if account.state == "removing":
        raise Refusal(409, f'"{name}" is being removed, so nothing was changed')
    return account.name


def actions(plural: str, shown: Route, again: View) -> tuple[Route, ...]:
    async def set_quota(visit: PageRequest) -> web.StreamResponse:
        name = await to_change(visit, plural)
        await policy_forms.set_quota(visit, name)
        return visit.go(url("admin", plural, name), "The quota is saved.")

    async def remove(visit: PageRequest) -> web.StreamResponse:
        if visit.field("sure") != (name := visit.parts["name"]):
            raise Refusal(422, f'nothing was removed: type "{name}" to confirm')
        await visit.api.call("DELETE", api_client.own(plural, name), id=visit.field("account"))
        return visit.go(url("admin", plural), f"{name} is being removed.")

    return action("/quota", set_quota, shown, again), action("/remove", remove, shown, again)
