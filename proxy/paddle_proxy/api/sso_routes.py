"""The public routes through which `paddlectl login --sso` signs a person in, and renews their token."""

from aiohttp import web

from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import sso_login
from paddle_proxy.web.request import Omittable, Request, json_response
from paddle_proxy.web.routes import RouteTable

table = RouteTable()

_TOKEN_FIELDS = ("device_code", "code", "code_verifier", "redirect_uri", "refresh_token")


@table.add("GET", "/sso", sso_login.list_flows)
async def _list_flows(request: Request) -> web.StreamResponse:
    flows = await sso_login.list_flows(request.context)
    return json_response({"enabled": bool(flows), "flows": flows})


@table.add("POST", "/sso/device", sso_login.start_device_flow)
async def _start_device_flow(request: Request) -> web.StreamResponse:
    if await request.json_object():
        raise Refusal(400, "this request takes no fields")
    return json_response(await sso_login.start_device_flow(request.context))


@table.add("POST", "/sso/authorize", sso_login.start_browser_flow)
async def _start_browser_flow(request: Request) -> web.StreamResponse:
    given = await request.fields(redirect_uri=str, state=str, code_challenge=str)
    return json_response({"url": await sso_login.start_browser_flow(request.context, **given)})


@table.add("POST", "/sso/token", sso_login.issue_token)
async def _issue_token(request: Request) -> web.StreamResponse:
    given = await request.fields(**dict.fromkeys(_TOKEN_FIELDS, Omittable(str)))
    proof = {name: value for name, value in given.items() if value is not None}
    return json_response(await sso_login.issue_token(request.context, proof), 201)


@table.add("POST", "/sso/revoke", sso_login.revoke_refresh_token)
async def _revoke_refresh_token(request: Request) -> web.StreamResponse:
    given = await request.fields(refresh_token=str)
    return json_response({"revoked": await sso_login.revoke_refresh_token(request.context, **given)})
