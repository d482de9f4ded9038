"""Signs in a person whom the identity provider has vouched for, and gives them an account the first time.

A person who is not in an allowed group gets no account. Their sign-ins are stored in a guest's record.
"""

import asyncio
import dataclasses
import time
import uuid
from dataclasses import dataclass

from paddle_core import accounts, homes
from paddle_core.accounts import Account, Token
from paddle_proxy.accounts import guests, sso_profiles, tokens
from paddle_proxy.accounts.guests import Guest
from paddle_proxy.base.identities import (
    Identity,
    groups_are_missing,
    groups_of,
    has_unknown_groups,
    subject_of,
)
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import authorization
from paddle_proxy.services.context import Context

# The provider cannot tell the proxy of a change, so these bound how long old groups stay in use.
LOGIN_SECONDS = 3600
SESSION_SECONDS = 8 * 3600
# A first sign-in waits this long for its namespace, which is less than a client waits for an answer.
_NAMESPACE_SECONDS = 20


@dataclass(frozen=True)
class Login:
    # The account's name, or `oidc:NAME` for a person who has no account.
    user: str
    token: str = dataclasses.field(repr=False)
    record: Token
    namespace: str
    # What to tell a person who has no namespace to work in. It is empty for everyone else.
    notice: str

    @property
    def expires(self) -> int:
        return self.record.expires


async def start_login(context: Context, identity: Identity, *, is_renewal: bool = False) -> Login:
    """Return a bearer token for the command line. A renewal, which no person attends, makes no account."""
    return await _sign_in(context, identity, LOGIN_SECONDS, tokens.LOGIN_NOTE, "", is_renewal)


async def start_session(context: Context, identity: Identity) -> Login:
    """Return a token for the console's cookie."""
    return await _sign_in(context, identity, SESSION_SECONDS, tokens.CONSOLE_NOTE, tokens.FOR_CONSOLE, False)


async def _sign_in(
    context: Context, identity: Identity, seconds: int, note: str, purpose: str, is_renewal: bool
) -> Login:
    state, access = context.state, context.settings.sso
    state.require_ready()
    context.audit.user, context.audit.groups = identity.user.name, groups_of(identity.user)
    if has_unknown_groups(identity.user) and authorization.needs_groups(context):
        await _suspend(context, identity)
        raise groups_are_missing()
    account = await state.accounts.fresh_of_person(identity.key)
    if account and not await _await_namespace(context, account):
        account = None
    if account is None and access.admits(sso_profiles.first_profile(identity, is_name_free=False)):
        if is_renewal:
            raise Refusal(401, "only a new sign-in can give you an account here; sign in again")
        # A client that hangs up must not leave an account whose name the cluster has refused.
        account = await asyncio.shield(_create_account(context, identity))
    if account:
        context.audit.user = account.name
        text, token = tokens.mint(account.name, seconds, note, purpose)
        subject = subject_of(await _add_account_token(context, account, identity, token))
    else:
        text, token = tokens.mint(guests.id_of_person(identity.key), seconds, note, purpose)
        await _add_guest_token(context, identity, token)
        subject = state.accounts.without_held_name(identity.user)
    await _end_guest_sign_ins(context, identity, has_account=account is not None)
    namespace = authorization.default_namespace(state, subject)
    return Login(str(subject), text, token, namespace, authorization.namespace_notice(context, subject))


async def _suspend(context: Context, identity: Identity) -> None:
    """Shut out a person whose groups the provider left out, until a sign-in brings them again.

    Some providers leave the claim out when a person loses their last group. It may also be a passing fault,
    so an account keeps its tokens, which work again once its groups are known.
    """

    def forget_groups(latest: Account) -> Account:
        if not (latest.sso and latest.sso.key == identity.key):
            return latest
        issued = max(latest.sso.issued, identity.issued)
        return dataclasses.replace(
            latest, sso=dataclasses.replace(latest.sso, groups=(), domain="", issued=issued)
        )

    if account := await context.state.accounts.fresh_of_person(identity.key):
        await context.state.accounts.update(account.name, forget_groups)
    await context.state.guests.update(guests.id_of_person(identity.key), lambda _: None)


async def _add_account_token(context: Context, account: Account, identity: Identity, token: Token) -> Account:
    """Record the person's groups even if they are then refused, because that ends a leaver's other tokens."""
    store, access = context.state.accounts, context.settings.sso

    def edit(latest: Account) -> Account:
        if latest.id != account.id:
            raise Refusal(409, "your account changed just now; sign in again")
        is_name_free = store.holder_of(identity.user.name) is None
        latest = sso_profiles.with_identity(latest, identity, access, is_name_free=is_name_free)
        return latest if access.why_shut_out(latest) else tokens.with_token(latest, token)

    stored = await store.update(account.name, edit)
    if reason := access.why_shut_out(stored):
        raise Refusal(403, reason)
    return stored


async def _add_guest_token(context: Context, identity: Identity, token: Token) -> None:
    user = identity.user

    def edit(guest: Guest | None) -> Guest:
        # An earlier sign-in must neither keep groups that are gone nor gain new ones.
        earlier = guest.keys if guest and (guest.who, guest.groups) == (user.name, user.groups) else ()
        live = [key for key in earlier if key.expires > time.time()]
        alike = [key for key in live if key.note == token.note]
        keys = (*(key for key in live if key not in alike), *alike[1 - tokens.MAX_SESSIONS :], token)
        return Guest("outsider", user.name, max(key.expires for key in keys), keys, user.groups)

    await context.state.guests.update(guests.id_of_person(identity.key), edit)


async def _end_guest_sign_ins(context: Context, identity: Identity, *, has_account: bool) -> None:
    """End the sign-ins from before the person had an account, and those that older releases kept by name."""
    store = context.state.guests
    outdated = [guests.id_of("outsider", identity.user.name)]
    outdated += [guests.id_of_person(identity.key)] if has_account else []
    for guest_id in outdated:
        if guest_id in store.all:
            await store.update(guest_id, lambda _: None)


async def _create_account(context: Context, identity: Identity) -> Account:
    """Take the first free name. Replicas that race try the same names, so they meet at one account."""
    store = context.state.accounts
    await context.state.policy.refresh()
    profile = sso_profiles.first_profile(identity, is_name_free=store.holder_of(identity.user.name) is None)
    for name in sso_profiles.account_names(identity):
        if not await _is_spoken_for(context, name):
            await store.add(Account(name, uuid.uuid4().hex, "user", int(time.time()), sso=profile))
        account = await store.fresh(name)
        is_own = account and account.sso and account.sso.key == identity.key
        if account and is_own and await _await_namespace(context, account):
            return account
    raise Refusal(409, f"no name is free for your account; ask {context.settings.sso.contact}")


async def _is_spoken_for(context: Context, name: str) -> bool:
    """Return whether the name would bring rights, a quota or files that were meant for someone else."""
    state = context.state
    applicants = state.guests.of_kind("applicant").values()
    if name in state.policy.current.named or any(applicant.name == name for applicant in applicants):
        return True
    # The controller makes a folder that no account ever had into the home of the first account of its name.
    with state.disks.open(f"(first sign-in of {name})") as disk:
        return await disk.run((context.settings.storage_dir / homes.HOMES / name).exists)


async def _await_namespace(context: Context, account: Account) -> bool:
    """Wait for a new account's namespace. If the cluster refuses the name, drop the account and say False."""
    store = context.state.accounts
    if account.tokens or account.state != "active" or time.time() > account.created + _NAMESPACE_SECONDS:
        return True
    if (await store.wait_for_report(account, _NAMESPACE_SECONDS)).startswith(accounts.REFUSED):
        await store.discard(account)
        return False
    return True
