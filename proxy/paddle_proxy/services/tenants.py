"""What users and teams have in common: finding and removing an account, and never losing the last admin."""

import asyncio
import dataclasses
import functools
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from paddle_core.accounts import Account
from paddle_core.problems import quote
from paddle_core.revisions import Change
from paddle_proxy.accounts import tokens
from paddle_proxy.base.calls import CLUSTER
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy import policy_files
from paddle_proxy.policy.enforcer import Policy
from paddle_proxy.services.context import Context


@dataclass(frozen=True)
class Tenant:
    """A user or a team. `namespace` is "ready", or says what the controller is waiting for."""

    name: str
    id: str
    state: str
    namespace: str
    created: int


def require_same(account: Account, account_id: str) -> None:
    """`account_id` is that of the account that the caller saw. An empty one accepts any account."""
    if account_id not in ("", account.id):
        raise Refusal(
            409, f'"{account.name}" is now another account of the same name, so nothing was changed'
        )


def require_kind(account: Account, kind: str) -> Account:
    if account.kind != kind:
        raise Refusal(409, f"{quote(account.name)} is a {account.kind}, not a {kind}")
    return account


async def require_changeable(context: Context, name: str, account_id: str) -> Account:
    """Read the account afresh, and refuse if it is another than the caller saw or is being removed."""
    account = await context.state.accounts.get(name)
    require_same(account, account_id)
    if account.state == "removing":
        raise Refusal(409, f'"{name}" is being removed, so nothing was changed')
    return account


def require_an_admin(policy: Policy, accounts: Iterable[Account]) -> None:
    """Refuse a change after which nobody could repair the policy or the accounts."""
    for account in accounts:
        # A password link does not count, because it may never be opened.
        usable = (token for token in tokens.unexpired(account) if token.note not in tokens.LINK_NOTES)
        can_sign_in = account.state == "active" and (account.password or any(usable))
        # An outage of the identity provider must not lock out every admin, so only a local account counts.
        if can_sign_in and not account.sso and _is_admin(policy, account.name):
            return
    raise Refusal(
        409,
        "this would lock out every admin: nobody who can sign in could read and change the policy;"
        " first add another, with a line such as `g, NAME, role:admin, *`",
    )


async def update_keeping_an_admin(
    context: Context, name: str, edit: Callable[[Account], Account], account_id: str = ""
) -> Account:
    state = context.state

    def checked_edit(before: Account) -> Account:
        require_same(before, account_id)
        after, policy = edit(before), state.policy.current.policy
        if _is_admin(policy, after.name):
            require_an_admin(policy, (state.accounts.all | {after.name: after}).values())
        return after

    async with state.admin_lock:
        return await state.accounts.update(name, checked_edit)


async def remove_account(context: Context, name: str, kind: str, account_id: str) -> Account:
    """Take the name out of the policy before the controller frees it, so a later holder inherits nothing."""
    state = context.state

    def disable(account: Account) -> Account:
        require_kind(account, kind)
        return account if account.state == "removing" else dataclasses.replace(account, state="disabled")

    def policy_without_it() -> dict[str, str]:
        return policy_files.without_account(state.policy.current.files, name)

    async def remove() -> Account:
        disabled = await update_keeping_an_admin(context, name, disable, account_id)
        change = Change(context.user, int(time.time()), f"remove the {kind} {name}", removed=name)

        def mark_removing(account: Account) -> Account:
            require_same(account, disabled.id)
            return dataclasses.replace(account, state="removing", tokens=(), password="", email="")

        async with state.admin_lock:
            await _drop_sso_grants(context, disabled, change)
            await state.policy.write(policy_without_it, change)
            marked = await state.accounts.update(name, mark_removing)
            # Until the account was marked, another replica could still give the name a role or a quota.
            await state.policy.refresh()
            if name in state.policy.current.named:
                await state.policy.write(policy_without_it, change)
        return marked

    # A client that hangs up must not leave the removal half done.
    return await asyncio.shield(remove())


def inheritance_warnings(context: Context, name: str) -> list[str]:
    """Warn that a new account gets what the policy already says about its name."""
    entries = context.state.policy.current.policy.entries
    lines = [str(entry.line) for entry in entries if name in (entry.subject, entry.namespace)]
    return [f'the policy already names "{name}", on line {", ".join(lines)}'] if lines else []


def accounts_of_kind(context: Context, kind: str) -> list[Account]:
    return [account for _, account in sorted(context.state.accounts.all.items()) if account.kind == kind]


def find_listed(context: Context, name: str, kind: str) -> Account:
    """Find one of the accounts that `accounts_of_kind` would list."""
    if (account := context.state.accounts.all.get(name)) is None or account.kind != kind:
        raise Refusal(404, f"there is no {kind} {quote(name)}")
    return account


def namespace_state(context: Context, name: str) -> str:
    return context.state.accounts.reports.get(name) or "waiting for the controller"


async def _drop_sso_grants(context: Context, account: Account, change: Change) -> None:
    """Drop what the policy grants to the account's `oidc:` names, which pass to their next holders.

    Each name gets a revision of its own, so that a rollback does not bring its lines back.
    """
    store = context.state.policy

    def policy_without(name: str) -> dict[str, str]:
        return policy_files.without_account(store.current.files, name)

    if account.sso:
        await store.refresh()
        for name in account.sso.held_names:
            if name in store.current.named:
                await store.write(
                    functools.partial(policy_without, name), dataclasses.replace(change, removed=name)
                )


def _is_admin(policy: Policy, name: str) -> bool:
    """Whoever can read and change the policy can give themselves every other right."""
    return all(policy.decide(name, CLUSTER, "policy", verb).allowed for verb in ("get", "update"))
