"""The visitor's own account: getting started, tokens and the password."""

import dataclasses

from aiohttp import web

from paddle_core import kubeconfigs, yaml_writer
from paddle_core.accounts import Account
from paddle_proxy.accounts import tokens
from paddle_proxy.api import account_routes, me_routes
from paddle_proxy.base.calls import OWN_TOKENS, Needs
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import api_client, renderer
from paddle_proxy.console.page_request import PageRequest, action, declared, page
from paddle_proxy.console.pages import sign_in_page, sign_up_page
from paddle_proxy.console.renderer import url


async def _account(visit: PageRequest, made: str = "") -> web.StreamResponse:
    me = await visit.api.call("GET", api_client.own("me"))
    account = await visit.state.accounts.get(visit.user) if me["local"] else None
    held = sorted(tokens.unexpired(account), key=lambda token: -token.created) if account else []
    return visit.show("account", me=me, account=account, tokens=held, made=made)


def _attachment(name: str, text: str) -> web.Response:
    saved = {"Content-Disposition": f'attachment; filename="{name}"'}
    return web.Response(body=text.encode(), headers=renderer.HEADERS | saved)


async def _kubeconfig(visit: PageRequest) -> web.StreamResponse:
    if visit.user in visit.state.accounts.all:
        token = (await visit.api.call("POST", api_client.own("me", "tokens")))["token"]
        config = kubeconfigs.build(visit.server, visit.console.ca, visit.user, token)
    elif client := visit.console.client:
        config = kubeconfigs.build(visit.server, visit.console.ca, visit.user, "")
        config["users"][0]["user"] = {"exec": client.plugin()}
        config["contexts"][0]["context"]["namespace"] = visit.namespace(visit.namespaces())
    else:
        raise Refusal(404, "signing in through an organisation is no longer set up here")
    return _attachment("paddle.kubeconfig", yaml_writer.dump(config))


async def _authority(visit: PageRequest) -> web.StreamResponse:
    if not visit.console.ca:
        raise Refusal(404, "this site names no CA of its own")
    return _attachment("paddle-ca.crt", visit.console.ca)


async def _make_token(visit: PageRequest) -> web.StreamResponse:
    visit.context.require_account("make a token")
    # The prefix keeps a note from passing for one of those that give a token more rights.
    note, seconds = (
        tokens.OWN_NOTE + visit.field("note"),
        visit.count("days", "a number of days") * tokens.DAY,
    )
    account_routes.check_note(note)
    account_routes.check_lifetime(seconds)
    text, token = tokens.mint(visit.user, seconds, note)
    await visit.state.accounts.update(
        visit.user, lambda account: tokens.with_token(me_routes.still_held(visit.context, account), token)
    )
    visit.context.audit.name = token.id
    return await _account(visit, text)


async def _revoke(visit: PageRequest) -> web.StreamResponse:
    visit.context.require_account("revoke a token")
    wanted = visit.context.audit.name = visit.field("id")

    def edit(account: Account) -> Account:
        held = me_routes.still_held(visit.context, account).tokens
        if (kept := tuple(token for token in held if token.id != wanted)) == held:
            raise Refusal(404, "that token is gone already")
        return dataclasses.replace(account, tokens=kept)

    await account_routes.update(visit.context, visit.user, edit)
    return visit.go(url("account"), "The token is revoked.")


async def _change_password(visit: PageRequest) -> web.StreamResponse:
    passwords = {"old": visit.form.get("old", ""), "new": sign_up_page.new_password(visit)}
    await visit.api.call("PUT", api_client.own("me", "password"), passwords)
    # A copy of this very cookie may be why the password was changed.
    text, token = sign_in_page.new_session(visit.user)

    def renew(account: Account) -> Account:
        held = me_routes.still_held(visit.context, account)
        return tokens.with_token(tokens.without_notes(held, [tokens.CONSOLE_NOTE]), token)

    await visit.state.accounts.update(visit.user, renew)
    note = "Your password is changed. Other sign-ins and your own tokens have ended."
    return sign_in_page.welcome(visit, text, token, url("account"), note)


ROUTES = (
    _shown := page("/account", _account, "namespace", needs=Needs.SIGN_IN),
    page("/ca", _authority, needs=Needs.SIGN_IN),
    action("/kubeconfig", _kubeconfig, _shown, _account),
    declared(action("/tokens", _make_token, _shown, _account), Needs.SIGN_IN, "create", OWN_TOKENS),
    declared(action("/revoke", _revoke, _shown, _account), Needs.SIGN_IN, "delete", OWN_TOKENS),
    action("/password", _change_password, _shown, _account),
)
