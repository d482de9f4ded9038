"""The visitor's own account: getting started in a terminal, tokens and the password."""

from aiohttp import web

from paddle_core import yaml_writer
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import renderer
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.console.pages import sign_in_page
from paddle_proxy.console.renderer import url
from paddle_proxy.services import me, sign_in, users
from paddle_proxy.services.operations import signed_in

table = PageTable()


@table.page("/account", signed_in(), "namespace")
async def _account_page(page: PageRequest, new_token: str = "") -> web.StreamResponse:
    profile = await me.get_profile(page.context)
    tokens = await me.list_tokens(page.context) if profile.account_id else []
    tokens.sort(key=lambda token: -token.created)
    return page.render("account", me=profile, tokens=tokens, new_token=new_token)


@table.page("/ca", signed_in())
async def _download_ca(page: PageRequest) -> web.StreamResponse:
    if not page.console.ca:
        raise Refusal(404, "this site names no CA of its own")
    return _attachment("paddle-ca.crt", page.console.ca)


@table.form(_account_page, "/kubeconfig", me.create_kubeconfig)
async def _download_kubeconfig(page: PageRequest) -> web.StreamResponse:
    config = await me.create_kubeconfig(page.context, page.server)
    return _attachment("paddle.kubeconfig", yaml_writer.dump(config))


@table.form(_account_page, "/tokens", me.create_token)
async def _create_token(page: PageRequest) -> web.StreamResponse:
    seconds = page.number_field("days", "a number of days") * users.DAY
    return await _account_page(page, (await me.create_token(page.context, seconds, page.field("note"))).token)


@table.form(_account_page, "/revoke", me.revoke_token)
async def _revoke_token(page: PageRequest) -> web.StreamResponse:
    await me.revoke_token(page.context, page.field("id"))
    return page.redirect(url("account"), "The token is revoked.")


@table.form(_account_page, "/password", me.change_password)
async def _change_password(page: PageRequest) -> web.StreamResponse:
    await me.change_password(page.context, page.form.get("old", ""), sign_in_page.new_password(page))
    # A stolen copy of this very cookie may be why the password was changed.
    session = await sign_in.renew_session(page.context)
    note = "Your password is changed. Other sign-ins and your own tokens have ended."
    return sign_in_page.enter(page, session, url("account"), note)


def _attachment(name: str, text: str) -> web.Response:
    disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
    return web.Response(body=text.encode(), headers=renderer.HEADERS | disposition)
