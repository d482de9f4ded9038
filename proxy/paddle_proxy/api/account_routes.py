"""Users, teams and tokens, for admins."""

import asyncio
import dataclasses
import time
from collections.abc import Callable

from aiohttp import web

from paddle_core.accounts import Account
from paddle_core.kube.api import Object
from paddle_core.problems import quote
from paddle_core.revisions import Change
from paddle_proxy.accounts import tokens
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.mail import smtp
from paddle_proxy.middleware.request_context import RequestContext, reply
from paddle_proxy.policy import policy_files
from paddle_proxy.services import lockouts

MAX_NOTE = 200
# An empty address removes it, so absence needs another spelling. No address looks like this.
_UNCHANGED = "(unchanged)"


async def list_users(context: RequestContext) -> web.StreamResponse:
    return _listing(context, "user")


async def list_teams(context: RequestContext) -> web.StreamResponse:
    return _listing(context, "team")


async def add_user(context: RequestContext) -> web.StreamResponse:
    given = await context.fields(name=str, password="", seconds=tokens.DEFAULT_SECONDS)
    name = context.audit.name = given["name"]
    check_lifetime(given["seconds"])
    password = await context.state.passwords.hash(given["password"]) if given["password"] else ""
    await context.state.accounts.create(name, "user", password)
    issued = await _issue(context, name, given["seconds"], "first")
    return reply(issued | {"warnings": inherited(context, name)}, 201)


async def add_team(context: RequestContext) -> web.StreamResponse:
    name = context.audit.name = (await context.fields(name=str))["name"]
    await context.state.accounts.create(name, "team")
    return reply({"name": name, "warnings": inherited(context, name)}, 201)


async def change_user(context: RequestContext) -> web.StreamResponse:
    given = await context.fields(state="", password="", email=_UNCHANGED)
    if (email := given.pop("email")) not in (_UNCHANGED, ""):
        email = smtp.address(email)
    if given["state"] not in ("", "active", "disabled"):
        raise Refusal(422, 'state must be "active" or "disabled"')
    if given["password"]:
        given["password"] = await context.state.passwords.hash(given["password"])

    def edit(account: Account) -> Account:
        _expect(account, "user")
        if account.state == "removing":
            raise Refusal(409, f'"{account.name}" is being removed')
        if email not in (_UNCHANGED, account.email):
            require_free_address(context, email, account.name)
            account = dataclasses.replace(tokens.without_notes(account, tokens.LINK_NOTES), email=email)
        if given["password"]:
            account = tokens.without_notes(account, (tokens.CONSOLE_NOTE, *tokens.LINK_NOTES))
        return dataclasses.replace(account, **{key: value for key, value in given.items() if value})

    return reply(_describe(context, await update(context, context.call.name, edit)))


async def remove_user(context: RequestContext) -> web.StreamResponse:
    return await _remove(context, "user")


async def remove_team(context: RequestContext) -> web.StreamResponse:
    return await _remove(context, "team")


async def list_tokens(context: RequestContext) -> web.StreamResponse:
    account = _expect(await context.state.accounts.get(context.call.name), "user")
    items = [
        {"id": token.id, "created": token.created, "expires": token.expires, "note": token.note}
        for token in account.tokens
    ]
    return reply({"items": items})


async def create_token(context: RequestContext) -> web.StreamResponse:
    given = await context.fields(seconds=tokens.DEFAULT_SECONDS, note="")
    check_lifetime(given["seconds"])
    check_note(given["note"])
    return reply(await _issue(context, context.call.name, given["seconds"], given["note"]), 201)


async def revoke_token(context: RequestContext) -> web.StreamResponse:
    wanted = context.call.parts["id"]

    def edit(account: Account) -> Account:
        kept = tuple(token for token in account.tokens if token.id != wanted)
        if kept == account.tokens:
            raise Refusal(404, f'"{account.name}" has no token with that id; `token list` shows the ids')
        return dataclasses.replace(account, tokens=kept)

    await update(context, context.call.name, edit)
    return reply({"id": wanted})


def check_note(note: str) -> None:
    if len(note) > MAX_NOTE or not note.isprintable():
        raise Refusal(422, f"a note is one line of at most {MAX_NOTE} characters")


def check_lifetime(seconds: int) -> None:
    if not 0 < seconds <= tokens.MAX_SECONDS:
        raise Refusal(422, f"a token lasts from 1 second to {tokens.MAX_SECONDS // tokens.DAY} days")


def require_same(account: Account, wanted_id: str) -> None:
    """`wanted_id` is that of the account that the caller saw, or empty for whichever has the name now."""
    if wanted_id not in ("", account.id):
        raise Refusal(
            409, f'"{account.name}" is now another account of the same name, so nothing was changed'
        )


def require_free_address(context: RequestContext, email: str, name: str) -> None:
    """People sign in by their address, so it must lead to one account."""
    for other in context.state.accounts.all.values():
        if email and other.name != name and other.email.lower() == email.lower():
            raise Refusal(409, f'the account "{other.name}" has that e-mail address already')


def _expect(account: Account, kind: str) -> Account:
    if account.kind != kind:
        raise Refusal(409, f"{quote(account.name)} is a {account.kind}, not a {kind}")
    return account


async def _issue(context: RequestContext, name: str, seconds: int, note: str) -> Object:
    text, token = tokens.mint(name, seconds, note)
    await context.state.accounts.update(name, lambda account: tokens.with_token(account, token))
    return {"name": name, "token": text, "id": token.id, "expires": token.expires}


async def update(context: RequestContext, name: str, edit: Callable[[Account], Account]) -> Account:
    """Refuses a change that would leave no admin."""
    state = context.state

    def guarded(before: Account) -> Account:
        require_same(before, context.call.query.get("id", ""))
        after, policy = edit(before), state.policy.current.policy
        if lockouts.is_admin(policy, after.name):
            lockouts.require_an_admin(policy, (state.accounts.all | {after.name: after}).values())
        return after

    async with state.administering:
        return await state.accounts.update(name, guarded)


async def _remove(context: RequestContext, kind: str) -> web.StreamResponse:
    """The policy forgets the name before the controller may free it, so its next holder inherits nothing."""
    name, state = context.call.name, context.state

    def disable(account: Account) -> Account:
        _expect(account, kind)
        return account if account.state == "removing" else dataclasses.replace(account, state="disabled")

    async def steps() -> Account:
        disabled = await update(context, name, disable)
        change = Change(context.user, int(time.time()), f"remove the {kind} {name}", removed=name)

        def mark(account: Account) -> Account:
            require_same(account, disabled.id)
            return dataclasses.replace(account, state="removing", tokens=(), password="", email="")

        def without_it() -> dict[str, str]:
            return policy_files.without_account(state.policy.current.files, name)

        async with state.administering:
            await state.policy.write(without_it, change)
            marked = await state.accounts.update(name, mark)
            # Until the mark, another replica could still give the name a role or a quota.
            await state.policy.refresh()
            if name in state.policy.current.named:
                await state.policy.write(without_it, change)
        return marked

    # A client that hangs up must not leave the removal half done.
    return reply(_describe(context, await asyncio.shield(steps())), 202)


def inherited(context: RequestContext, name: str) -> list[str]:
    entries = context.state.policy.current.policy.entries
    lines = [str(entry.line) for entry in entries if name in (entry.subject, entry.namespace)]
    return [f'the policy already names "{name}", on line {", ".join(lines)}'] if lines else []


def _listing(context: RequestContext, kind: str) -> web.Response:
    found = (account for _, account in sorted(context.state.accounts.all.items()) if account.kind == kind)
    return reply({"items": [_describe(context, account) for account in found]})


def _describe(context: RequestContext, account: Account) -> Object:
    policy = context.state.policy.current.policy
    described: Object = {
        "name": account.name,
        "id": account.id,
        "state": account.state,
        "namespace": context.state.accounts.reports.get(account.name) or "waiting for the controller",
        "created": account.created,
    }
    if account.kind == "team":
        return described | {
            "members": [{"name": one.subject, "role": one.role} for one in policy.links_in(account.name)]
        }
    roles = [{"role": one.role, "namespace": one.namespace} for one in policy.links_of(account.name)]
    return described | {
        "roles": roles,
        "tokens": len(tokens.unexpired(account)),
        "password": bool(account.password),
        "email": account.email,
    }
