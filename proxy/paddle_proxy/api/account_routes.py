"""The routes for one's own account, and an admin's routes for users, sign-ups, teams and quotas."""

import dataclasses

from aiohttp import web

from paddle_core.problems import quote
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import me, sign_in, sign_up, teams, users
from paddle_proxy.web.request import Omittable, Request, json_response
from paddle_proxy.web.routes import RouteTable

table = RouteTable()


@table.add("POST", "/login", sign_in.log_in)
async def _log_in(request: Request) -> web.StreamResponse:
    given = await request.fields(username=str, password=str)
    return json_response(await sign_in.log_in(request.context, given["username"], given["password"]), 201)


@table.add("POST", "/logout", me.log_out)
async def _log_out(request: Request) -> web.StreamResponse:
    await me.log_out(request.context)
    return json_response({"id": request.context.caller.token.id})


@table.add("GET", "/me", me.get_profile)
async def _get_profile(request: Request) -> web.StreamResponse:
    profile = await me.get_profile(request.context)
    return json_response(
        {
            "name": profile.name,
            "datacenter": request.context.settings.datacenter,
            "simulatedNodes": request.context.settings.simulated_nodes,
            "local": bool(profile.account_id) and not profile.sso_name,
            "sso": profile.sso_name,
            "notice": profile.notice,
            "groups": profile.groups,
            "namespace": profile.default_namespace,
            "hasPassword": profile.has_password,
            "token": {"id": profile.token.id, "expires": profile.token.expires, "login": profile.is_login},
            "roles": profile.roles,
        }
    )


@table.add("GET", "/me/tokens", me.list_tokens)
async def _list_own_tokens(request: Request) -> web.StreamResponse:
    return json_response({"items": await me.list_tokens(request.context)})


@table.add("POST", "/me/tokens", me.create_token)
async def _create_own_token(request: Request) -> web.StreamResponse:
    given = await request.fields(seconds=Omittable(int), note=Omittable(str))
    return json_response(await me.create_token(request.context, given["seconds"], given["note"]), 201)


@table.add("DELETE", "/me/tokens/{id}", me.revoke_token)
async def _revoke_own_token(request: Request) -> web.StreamResponse:
    await me.revoke_token(request.context, request.parts["id"])
    return json_response({"id": request.parts["id"]})


@table.add("PUT", "/me/password", me.change_password)
async def _change_password(request: Request) -> web.StreamResponse:
    request.context.require_local_account("have a password")
    given = await request.fields(old="", new=str)
    revoked = await me.change_password(request.context, given["old"], given["new"])
    return json_response({"name": request.context.user, "ended": revoked})


@table.add("GET", "/users", users.list_users)
async def _list_users(request: Request) -> web.StreamResponse:
    return json_response({"items": await users.list_users(request.context)})


@table.add("POST", "/users", users.create_user)
async def _create_user(request: Request) -> web.StreamResponse:
    given = await request.fields(name=str, password="", seconds=users.DEFAULT_TOKEN_SECONDS)
    user = await users.create_user(request.context, given["name"], given["password"], given["seconds"])
    return json_response(user, 201)


@table.add("PATCH", "/users/{name}", users.update_user, "id")
async def _update_user(request: Request) -> web.StreamResponse:
    change = users.UserChange(**await request.fields(state="", password="", email=Omittable(str)))
    user, warnings = await users.update_user(request.context, request.call.name, change, _id(request))
    return json_response(dataclasses.asdict(user) | {"warnings": warnings})


@table.add("DELETE", "/users/{name}", users.remove_user, "id")
async def _remove_user(request: Request) -> web.StreamResponse:
    user, warnings = await users.remove_user(request.context, request.call.name, _id(request))
    return json_response(dataclasses.asdict(user) | {"warnings": warnings}, 202)


@table.add("GET", "/users/{name}/tokens", users.list_tokens)
async def _list_tokens(request: Request) -> web.StreamResponse:
    return json_response({"items": await users.list_tokens(request.context, request.call.name)})


@table.add("POST", "/users/{name}/tokens", users.create_token)
async def _create_token(request: Request) -> web.StreamResponse:
    given = await request.fields(seconds=users.DEFAULT_TOKEN_SECONDS, note="")
    issued = await users.create_token(request.context, request.call.name, given["seconds"], given["note"])
    return json_response(issued, 201)


@table.add("DELETE", "/users/{name}/tokens/{id}", users.revoke_token)
async def _revoke_token(request: Request) -> web.StreamResponse:
    await users.revoke_token(request.context, request.call.name, request.parts["id"])
    return json_response({"id": request.parts["id"]})


@table.add("POST", "/invitations", users.invite_user)
async def _invite_user(request: Request) -> web.StreamResponse:
    given = await request.fields(name=str, email="")
    return json_response(await users.invite_user(request.context, given["name"], given["email"]), 201)


@table.add("POST", "/users/{name}/password-link", users.create_password_link, "id")
async def _create_password_link(request: Request) -> web.StreamResponse:
    return json_response(
        await users.create_password_link(request.context, request.call.name, _id(request)), 201
    )


@table.add("GET", "/sign-ups", sign_up.list_sign_ups)
async def _list_sign_ups(request: Request) -> web.StreamResponse:
    return json_response({"items": await sign_up.list_sign_ups(request.context)})


@table.add("POST", "/sign-ups/{id}/approve", sign_up.approve)
async def _approve_sign_up(request: Request) -> web.StreamResponse:
    name = (await request.fields(name=str))["name"]
    fault = await sign_up.approve(request.context, request.parts["id"], name)
    return json_response({"name": name, "warnings": [f"they were not told: {fault}"] if fault else []}, 201)


@table.add("DELETE", "/sign-ups/{id}", sign_up.decline)
async def _decline_sign_up(request: Request) -> web.StreamResponse:
    return json_response({"name": await sign_up.decline(request.context, request.parts["id"])})


@table.add("GET", "/teams", teams.list_teams)
async def _list_teams(request: Request) -> web.StreamResponse:
    return json_response({"items": await teams.list_teams(request.context)})


@table.add("POST", "/teams", teams.create_team)
async def _create_team(request: Request) -> web.StreamResponse:
    name = (await request.fields(name=str))["name"]
    return json_response({"name": name, "warnings": await teams.create_team(request.context, name)}, 201)


@table.add("DELETE", "/teams/{name}", teams.remove_team, "id")
async def _remove_team(request: Request) -> web.StreamResponse:
    team, warnings = await teams.remove_team(request.context, request.call.name, _id(request))
    return json_response(dataclasses.asdict(team) | {"warnings": warnings}, 202)


@table.add("GET", "/teams/{name}/members", teams.get_team)
async def _list_members(request: Request) -> web.StreamResponse:
    return json_response({"items": (await teams.get_team(request.context, request.call.name)).team.members})


@table.add("POST", "/teams/{name}/members", teams.add_member, "id")
async def _add_member(request: Request) -> web.StreamResponse:
    given = await request.fields(name=str, role="role:member")
    member, role = given["name"], given["role"]
    warnings = await teams.add_member(request.context, request.call.name, member, role, _id(request))
    return json_response({"name": member, "role": role, "warnings": warnings})


# The member is in the query because an external user's name may hold a slash.
@table.add("DELETE", "/teams/{name}/members", teams.remove_member, "member", "role", "id")
async def _remove_member(request: Request) -> web.StreamResponse:
    member, role = request.query.get("member", ""), request.query.get("role", "")
    return json_response(
        await teams.remove_member(request.context, request.call.name, member, role, _id(request))
    )


@table.add("GET", "/quotas/{name}", teams.get_quota)
async def _get_quota(request: Request) -> web.StreamResponse:
    return json_response(await teams.get_quota(request.context, request.call.name))


@table.add("PATCH", "/quotas/{name}", teams.set_quota, "id")
async def _set_quota(request: Request) -> web.StreamResponse:
    changes = await request.json_object()
    resources = changes.get("resources")
    if resources is not None and not isinstance(resources, dict):
        raise Refusal(400, '"resources" must map names to amounts, as in {"amd.com/gpu": 16}, or be null')
    for key, value in (*(changes | {"resources": None, "share": None}).items(), *(resources or {}).items()):
        if value is not None and type(value) not in (str, int, float):
            raise Refusal(400, f"{quote(key)} must be a number, a quantity such as 8Gi, or null")
    quota, warnings = await teams.set_quota(request.context, request.call.name, changes, _id(request))
    return json_response(dataclasses.asdict(quota) | {"warnings": warnings})


def _id(request: Request) -> str:
    """The id of the account that the caller saw, which keeps a later account of that name from changing."""
    return request.query.get("id", "")
