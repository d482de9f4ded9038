"""The list of teams, and one team's page with its members and quota."""

from aiohttp import web

from paddle_proxy.base.calls import POLICY
from paddle_proxy.console.admin import tenant_forms
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.console.renderer import url
from paddle_proxy.services import teams
from paddle_proxy.services.operations import signed_in

table = PageTable()


@table.page("/admin/teams", signed_in(), "page")
async def _teams_page(page: PageRequest) -> web.StreamResponse:
    return page.render("teams", teams=page.paginate(await teams.list_teams(page.context)))


@table.form(_teams_page, "", teams.create_team)
async def _create_team(page: PageRequest) -> web.StreamResponse:
    warnings = await teams.create_team(page.context, name := page.field("name"))
    return _show_team(page, name, "The team is ready for members.", warnings)


@table.page("/admin/teams/{name}", signed_in(), "page")
async def _team_page(page: PageRequest) -> web.StreamResponse:
    details = await teams.get_team(page.context, page.parts["name"])
    return page.render(
        "team",
        team=details.team,
        ids=details.account_ids,
        quota=await tenant_forms.quota_fields(page),
        roles=await teams.list_roles(page.context) if page.can("get", POLICY) else [],
    )


@table.form(_team_page, "/admit", teams.add_member)
async def _add_member(page: PageRequest) -> web.StreamResponse:
    name, member, role = page.parts["name"], page.field("member"), page.field("role")
    warnings = await teams.add_member(page.context, name, member, role, page.field("account"))
    return _show_team(page, name, f"{member} is in the team, as {role.removeprefix('role:')}.", warnings)


@table.form(_team_page, "/dismiss", teams.remove_member)
async def _remove_member(page: PageRequest) -> web.StreamResponse:
    name, member = page.parts["name"], page.field("member")
    removed = await teams.remove_member(
        page.context, name, member, page.field("role"), page.field("account"), page.field("member_account")
    )
    roles = " or ".join(role.removeprefix("role:") for role in removed.roles)
    return _show_team(page, name, f"{member} is no longer {roles} here.", removed.warnings)


@table.form(_team_page, "/quota", teams.set_quota)
async def _set_quota(page: PageRequest) -> web.StreamResponse:
    warnings = await tenant_forms.save_quota(page)
    return _show_team(page, page.parts["name"], "The quota is saved.", warnings)


@table.form(_team_page, "/remove", teams.remove_team)
async def _remove_team(page: PageRequest) -> web.StreamResponse:
    team, warnings = await teams.remove_team(
        page.context, tenant_forms.confirmed_name(page), page.field("account")
    )
    return page.redirect(
        url("admin", "teams"), tenant_forms.with_warning(f"{team.name} is being removed.", warnings)
    )


def _show_team(page: PageRequest, name: str, note: str, warnings: list[str]) -> web.StreamResponse:
    return page.redirect(url("admin", "teams", name), note + "".join(f" Note: {text}." for text in warnings))
