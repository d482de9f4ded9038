"""Teams and their members."""

import re

from aiohttp import web

from paddle_core import revisions
from paddle_proxy.console import calling
from paddle_proxy.console.admin import amending, tenants
from paddle_proxy.console.rendering import url
from paddle_proxy.console.visits import Visit, action, page
from paddle_proxy.policy import amending as files
from paddle_proxy.refusals import Refusal

# Anything else could end the field or the line, and so write a rule of its own.
_ONE_FIELD = re.compile(r"[-\w.:@/+|=%~]{1,320}", re.ASCII)
_SHIPPED_ROLES = ("role:member", "role:viewer", "role:admin")


async def _teams(visit: Visit) -> web.StreamResponse:
    return visit.show(
        "teams", teams=visit.slice((await visit.api.call("GET", calling.own("teams")))["items"])
    )


async def _add(visit: Visit) -> web.StreamResponse:
    made = await visit.api.call("POST", calling.own("teams"), {"name": visit.field("name")})
    return visit.go(
        url("admin", "teams", made["name"]), _noting("The team is ready for members.", made["warnings"])
    )


def _noting(done: str, warnings: list[str]) -> str:
    return done + "".join(f" Note: {warning}." for warning in warnings)


async def _team(visit: Visit) -> web.StreamResponse:
    team, quota = await tenants.find(visit, "teams"), await amending.quota_fields(visit, visit.parts["name"])
    entries = visit.state.policy.current.policy.entries if quota else ()
    others = sorted({entry.subject for entry in entries if entry.subject.startswith("role:")})
    return visit.show("team", team=team, quota=quota, roles=list(dict.fromkeys((*_SHIPPED_ROLES, *others))))


async def _link(visit: Visit) -> tuple[str, str, str]:
    team, member, role = (
        (await tenants.find(visit, "teams"))["name"],
        visit.field("member"),
        visit.field("role"),
    )
    if not (_ONE_FIELD.fullmatch(member) and _ONE_FIELD.fullmatch(role)):
        raise Refusal(422, "name one user, or a group such as group:oidc:vision, with no spaces or commas")
    return member, role, team


async def _admit(visit: Visit) -> web.StreamResponse:
    member, _, team = link = await _link(visit)
    if ":" not in member:
        await visit.api.call("GET", calling.own("users", member, "tokens"))
    note = f"add {member[:100]} to {team}"
    warnings = await amending.amend(visit, revisions.POLICY, lambda text: files.with_link(text, *link), note)
    return visit.go(url("admin", "teams", team), _noting(f"{member} is in the team.", warnings))


async def _dismiss(visit: Visit) -> web.StreamResponse:
    member, role, team = link = await _link(visit)
    note = f"take {member[:100]} out of {team}"
    await amending.amend(visit, revisions.POLICY, lambda text: files.without_link(text, *link), note)
    return visit.go(url("admin", "teams", team), f"{member} is no longer {role.removeprefix('role:')} here.")


ROUTES = (
    _all := page("/admin/teams", _teams, "page"),
    action("", _add, _all, _teams),
    _one := page("/admin/teams/{name}", _team, "page"),
    action("/admit", _admit, _one, _team),
    action("/dismiss", _dismiss, _one, _team),
    *tenants.actions("teams", _one, _team),
)
