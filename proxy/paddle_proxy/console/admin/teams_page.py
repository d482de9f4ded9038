"""Teams and their members."""

import re

from aiohttp import web

from paddle_core import revisions
from paddle_proxy.api import account_routes
from paddle_proxy.base.calls import Needs
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import api_client
from paddle_proxy.console.admin import policy_forms, tenant_forms
from paddle_proxy.console.page_request import PageRequest, action, page
from paddle_proxy.console.renderer import url
from paddle_proxy.policy import amendments as files

# Anything else could end the field or the line, and so write a rule of its own.
_ONE_FIELD = re.compile(r"[-\w.:@/+|=%~]{1,320}", re.ASCII)
_SHIPPED_ROLES = ("role:member", "role:viewer", "role:admin")


async def _teams(visit: PageRequest) -> web.StreamResponse:
    return visit.show(
        "teams", teams=visit.slice((await visit.api.call("GET", api_client.own("teams")))["items"])
    )


async def _add(visit: PageRequest) -> web.StreamResponse:
    made = await visit.api.call("POST", api_client.own("teams"), {"name": visit.field("name")})
    return visit.go(
        url("admin", "teams", made["name"]), _noting("The team is ready for members.", made["warnings"])
    )


def _noting(done: str, warnings: list[str]) -> str:
    return done + "".join(f" Note: {warning}." for warning in warnings)


async def _team(visit: PageRequest) -> web.StreamResponse:
    team, quota = (
        await tenant_forms.find(visit, "teams"),
        await policy_forms.quota_fields(visit, visit.parts["name"]),
    )
    entries = visit.state.policy.current.policy.entries if quota else ()
    others = sorted({entry.subject for entry in entries if entry.subject.startswith("role:")})
    ids = {
        one["name"]: held.id for one in team["members"] if (held := visit.state.accounts.all.get(one["name"]))
    }
    return visit.show(
        "team", team=team, quota=quota, ids=ids, roles=list(dict.fromkeys((*_SHIPPED_ROLES, *others)))
    )


async def _link(visit: PageRequest) -> tuple[str, str, str]:
    team, member, role = (
        await tenant_forms.to_change(visit, "teams"),
        visit.field("member"),
        visit.field("role"),
    )
    if not (_ONE_FIELD.fullmatch(member) and _ONE_FIELD.fullmatch(role)):
        raise Refusal(422, "name one user, or a group such as group:oidc:vision, with no spaces or commas")
    return member, role, team


async def _admit(visit: PageRequest) -> web.StreamResponse:
    member, role, team = await _link(visit)
    if ":" not in member:
        await visit.api.call("GET", api_client.own("users", member, "tokens"))

    def change(text: str) -> str:
        # The shipped roles are ranks, of which one holds. An admin's own roles add to them.
        for other in _SHIPPED_ROLES if role in _SHIPPED_ROLES else ():
            text = text if other == role else files.without_link(text, member, other, team)
        return files.with_link(text, member, role, team)

    warnings = await policy_forms.amend(visit, revisions.POLICY, change, f"add {member[:100]} to {team}")
    done = f"{member} is in the team, as {role.removeprefix('role:')}."
    return visit.go(url("admin", "teams", team), _noting(done, warnings))


async def _dismiss(visit: PageRequest) -> web.StreamResponse:
    member, role, team = await _link(visit)
    rank = role.removeprefix("role:")
    if account := visit.state.accounts.all.get(member):
        account_routes.require_same(account, visit.field("member_account"))

    def change(text: str) -> str:
        if not files.has_link(text, member, role, team):
            raise Refusal(409, f"{member} is not {rank} here any more; the members are now as shown")
        return files.without_link(text, member, role, team)

    await policy_forms.amend(visit, revisions.POLICY, change, f"take {member[:100]} out of {team}")
    return visit.go(url("admin", "teams", team), f"{member} is no longer {rank} here.")


ROUTES = (
    _all := page("/admin/teams", _teams, "page", needs=Needs.SIGN_IN),
    action("", _add, _all, _teams),
    _one := page("/admin/teams/{name}", _team, "page", needs=Needs.SIGN_IN),
    action("/admit", _admit, _one, _team),
    action("/dismiss", _dismiss, _one, _team),
    *tenant_forms.actions("teams", _one, _team),
)
