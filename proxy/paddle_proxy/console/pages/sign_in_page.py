"""The pages for getting in and out: sign-in, OIDC, password links, sign-up and sign-out."""

import re
import secrets
from urllib.parse import quote, unquote

from aiohttp import web

from paddle_proxy.base import cookies
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.console.renderer import url
from paddle_proxy.services import me, sign_in, sign_up
from paddle_proxy.services.operations import public, signed_in
from paddle_proxy.services.sign_in import Session

# A sign-in at the provider must finish within this time.
_OIDC_SECONDS = 600
# What may follow the address of the console's first page.
_REST_OF_PAGE = re.compile(r"[-\w/]*(\?[!-~]*)?", re.ASCII)
_MAX_DESTINATION = 1000

table = PageTable()


def enter(page: PageRequest, session: Session, destination: str = "", note: str = "") -> web.Response:
    """Set the session's cookie, and go to the destination if it is a page of ours."""
    is_ours = (
        len(destination) <= _MAX_DESTINATION
        and destination.startswith(url())
        and _REST_OF_PAGE.fullmatch(destination.removeprefix(url()))
    )
    response = page.redirect(destination if is_ours else url(), note)
    page.context.audit.token = session.token.id
    cookies.put(response, cookies.SESSION, session.cookie, session.token.expires - session.token.created)
    return response


def new_password(page: PageRequest) -> str:
    if page.form.get("password") != page.form.get("again"):
        raise Refusal(422, "the two passwords differ")
    return page.form.get("password", "")


@table.page("/sign-in", public(), "next", "ended")
async def _sign_in_page(page: PageRequest) -> web.StreamResponse:
    return page.render("sign_in")


@table.form(_sign_in_page, "", sign_in.start_session)
async def _sign_in(page: PageRequest) -> web.StreamResponse:
    session = await sign_in.start_session(page.context, page.field("username"), page.form.get("password", ""))
    return enter(page, session, page.query.get("next", ""))


@table.page("/oidc", sign_in.start_oidc, "next")
async def _start_oidc(page: PageRequest) -> web.StreamResponse:
    secret, destination = secrets.token_urlsafe(32), page.query.get("next", "")[:_MAX_DESTINATION]
    response = page.redirect(await sign_in.start_oidc(page.context, secret))
    cookies.put(response, cookies.OIDC, f"{secret}.{quote(destination, safe='')}", _OIDC_SECONDS)
    return response


@table.page("/oidc/callback", sign_in.finish_oidc, "state", "code", "error")
async def _finish_oidc(page: PageRequest) -> web.StreamResponse:
    secret, _, destination = cookies.get(page.request.http, cookies.OIDC).partition(".")
    state, code, error = (page.query.get(name, "") for name in ("state", "code", "error"))
    try:
        session = await sign_in.finish_oidc(page.context, secret, state, code, error)
        response = enter(page, session, unquote(destination))
    except Refusal as refusal:
        page.fail(refusal)
        response = page.render("sign_in")
    cookies.drop(response, cookies.OIDC)
    return response


@table.page("/sign-out", signed_in())
async def _sign_out_page(page: PageRequest) -> web.StreamResponse:
    return page.render("sign_out")


@table.form(_sign_out_page, "", me.log_out)
async def _sign_out(page: PageRequest) -> web.StreamResponse:
    await me.log_out(page.context)
    response = page.redirect(url("sign-in"), "You are signed out.")
    cookies.drop(response, cookies.SESSION)
    return response


@table.page("/password", public())
async def _password_page(page: PageRequest) -> web.StreamResponse:
    return page.render("choose_password", naming=False)


@table.form(_password_page, "", sign_in.redeem_password_link)
async def _set_password(page: PageRequest) -> web.StreamResponse:
    session = await sign_in.redeem_password_link(page.context, _link_key(page), new_password(page))
    return enter(page, session, note=f"Your password is set. Your name for signing in is {session.user}.")


@table.page("/reset", public())
async def _reset_page(page: PageRequest) -> web.StreamResponse:
    page.console.require_mailer()
    return page.render("request_link", signing_up=False)


@table.form(_reset_page, "", sign_in.request_password_reset)
async def _request_reset(page: PageRequest) -> web.StreamResponse:
    await sign_in.request_password_reset(page.context, page.field("who"))
    return page.redirect(url("next-step", after="reset"))


@table.page("/sign-up", public())
async def _sign_up_page(page: PageRequest) -> web.StreamResponse:
    page.console.require_sign_up()
    return page.render("request_link", signing_up=True)


@table.form(_sign_up_page, "", sign_up.request_account)
async def _request_account(page: PageRequest) -> web.StreamResponse:
    await sign_up.request_account(page.context, page.field("who"))
    return page.redirect(url("next-step", after="sign-up"))


@table.page("/confirm", public())
async def _confirm_page(page: PageRequest) -> web.StreamResponse:
    page.console.require_sign_up()
    return page.render("choose_password", naming=True)


@table.form(_confirm_page, "", sign_up.confirm)
async def _confirm(page: PageRequest) -> web.StreamResponse:
    session = await sign_up.confirm(page.context, _link_key(page), page.field("name"), new_password(page))
    if session is None:
        return page.redirect(url("next-step", after="confirm"))
    return enter(page, session, note=f"Welcome, {session.user}. Your account is ready.")


@table.page("/next-step", public(), "after")
async def _next_step_page(page: PageRequest) -> web.StreamResponse:
    return page.render("next_step", after=page.query.get("after"))


def _link_key(page: PageRequest) -> str:
    """With scripts off, people paste the whole link into the field."""
    return page.field("key").rpartition("#")[2]
