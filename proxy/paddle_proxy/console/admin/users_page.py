"""The list of users with invitations, sign-up requests and external sign-ins, and one user's page."""

from aiohttp import web

from paddle_proxy.console.admin import tenant_forms
from paddle_proxy.console.page_request import ROWS, PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.console.renderer import url
from paddle_proxy.services import sign_in, sign_up, teams, users
from paddle_proxy.services.operations import signed_in
from paddle_proxy.services.users import PasswordLink, UserChange

table = PageTable()


@table.page("/admin/users", signed_in(), "search", "page")
async def _users_page(page: PageRequest, link: PasswordLink | None = None) -> web.StreamResponse:
    context, search = page.context, page.query.get("search", "").strip().lower()
    found = [
        user
        for user in await users.list_users(context)
        if search in user.name or search in user.email.lower() or search in user.sso.lower()
    ]
    external = [each for each in await sign_in.list_external_sign_ins(context) if search in each.name.lower()]
    return page.render(
        "users",
        users=page.paginate(found),
        sign_ups=(await sign_up.list_sign_ups(context))[:ROWS],
        external=external[:ROWS],
        waiting_seconds=sign_up.WAITING_SECONDS,
        link=link,
    )


@table.form(_users_page, "/invite", users.invite_user)
async def _invite(page: PageRequest) -> web.StreamResponse:
    link = await users.invite_user(page.context, page.field("name"), page.field("email"))
    page.form = {}
    return await _users_page(page, link)


@table.form(_users_page, "/approve", sign_up.approve)
async def _approve(page: PageRequest) -> web.StreamResponse:
    fault = await sign_up.approve(page.context, page.field("id"), name := page.field("applicant"))
    told = f"They were not told: {fault}." if fault else "They have been told by mail."
    return page.redirect(url("admin", "users"), f"{name} has an account. {told}")


@table.form(_users_page, "/decline", sign_up.decline)
async def _decline(page: PageRequest) -> web.StreamResponse:
    await sign_up.decline(page.context, page.field("id"))
    return page.redirect(url("admin", "users"), "The request is declined. No mail was sent.")


@table.form(_users_page, "/expel", sign_in.end_external_sign_in)
async def _end_external_sign_in(page: PageRequest) -> web.StreamResponse:
    name = await sign_in.end_external_sign_in(page.context, page.field("id"))
    return page.redirect(url("admin", "users"), f"{name} is signed out. They can sign in again.")


@table.page("/admin/users/{name}", signed_in())
async def _user_page(page: PageRequest, link: PasswordLink | None = None) -> web.StreamResponse:
    user = await users.get_user(page.context, page.parts["name"])
    tokens = await users.list_tokens(page.context, user.name)
    return page.render(
        "user", user=user, tokens=tokens[::-1], quota=await tenant_forms.quota_fields(page), link=link
    )


@table.form(_user_page, "/disable", users.update_user)
async def _disable(page: PageRequest) -> web.StreamResponse:
    return await _update(page, UserChange(state="disabled"), "The user is shut out. Their jobs go on.")


@table.form(_user_page, "/enable", users.update_user)
async def _enable(page: PageRequest) -> web.StreamResponse:
    return await _update(page, UserChange(state="active"), "The user can sign in again.")


@table.form(_user_page, "/email", users.update_user)
async def _set_email(page: PageRequest) -> web.StreamResponse:
    change = UserChange(email=page.field("email"), shown_email=page.form.get("shown"))
    return await _update(page, change, "The address is saved.")


@table.form(_user_page, "/link", users.create_password_link)
async def _create_password_link(page: PageRequest) -> web.StreamResponse:
    link = await users.create_password_link(page.context, page.parts["name"], page.field("account"))
    return await _user_page(page, link)


@table.form(_user_page, "/revoke", users.revoke_token)
async def _revoke_token(page: PageRequest) -> web.StreamResponse:
    await users.revoke_token(page.context, page.parts["name"], page.field("id"))
    return _show_user(page, "The token is revoked.")


@table.form(_user_page, "/quota", teams.set_quota)
async def _set_quota(page: PageRequest) -> web.StreamResponse:
    warnings = await tenant_forms.save_quota(page)
    return _show_user(page, tenant_forms.with_warning("The quota is saved.", warnings))


@table.form(_user_page, "/remove", users.remove_user)
async def _remove_user(page: PageRequest) -> web.StreamResponse:
    user, warnings = await users.remove_user(
        page.context, tenant_forms.confirmed_name(page), page.field("account")
    )
    return page.redirect(
        url("admin", "users"), tenant_forms.with_warning(f"{user.name} is being removed.", warnings)
    )


async def _update(page: PageRequest, change: UserChange, note: str) -> web.StreamResponse:
    _, warnings = await users.update_user(page.context, page.parts["name"], change, page.field("account"))
    return _show_user(page, tenant_forms.with_warning(note, warnings))


def _show_user(page: PageRequest, note: str) -> web.StreamResponse:
    return page.redirect(url("admin", "users", page.parts["name"]), note)
