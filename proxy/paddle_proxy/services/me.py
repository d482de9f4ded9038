"""What a signed-in user may ask and change about their own account."""

import dataclasses
from dataclasses import dataclass

from paddle_core import kubeconfigs
from paddle_core.accounts import Account, Token
from paddle_core.kube.api import Object
from paddle_proxy.accounts import tokens
from paddle_proxy.base import identities
from paddle_proxy.base.calls import IDENTITY_REVIEWS, JOBS, OWN_PASSWORD, OWN_TOKENS
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import authorization, tenants, users
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, signed_in
from paddle_proxy.services.users import IssuedToken, RoleBinding, TokenInfo


@dataclass(frozen=True)
class Profile:
    name: str
    # It is empty for an external user, who has no account.
    account_id: str
    email: str
    has_password: bool
    groups: tuple[str, ...]
    default_namespace: str
    roles: list[RoleBinding]
    token: TokenInfo
    # Whether the token came from `paddlectl login`.
    is_login: bool
    # The `oidc:` name of an account that signs in through an organisation.
    sso_name: str
    # Whom to ask, for a user who has no namespace.
    notice: str


@operation(signed_in())
async def get_profile(context: Context) -> Profile:
    return _profile(context)


@operation(signed_in("create", IDENTITY_REVIEWS))
async def review_identity(context: Context) -> Profile:
    """Answer `kubectl auth whoami`, which Kubernetes spells as creating a review."""
    return _profile(context)


@operation(signed_in("list", OWN_TOKENS))
async def list_tokens(context: Context) -> list[TokenInfo]:
    context.require_account("have tokens")
    account = await context.state.accounts.get(context.user)
    return [TokenInfo.of(token) for token in tokens.unexpired(account)]


@operation(signed_in("create", OWN_TOKENS))
async def create_token(context: Context, seconds: int | None = None, note: str | None = None) -> IssuedToken:
    """Make a token with a note, or with neither argument one for a kubeconfig."""
    return await _issue(context, seconds, note)


@operation(signed_in("create", OWN_TOKENS))
async def create_kubeconfig(context: Context, server: str) -> Object:
    """Build a kubeconfig with a new token, or for an external user with paddlectl as its plugin."""
    console = context.settings.console
    if isinstance(context.subject, str):
        return kubeconfigs.build(server, console.ca, context.user, (await _issue(context, None, None)).token)
    namespaces = authorization.allowed_namespaces(context, "list", JOBS)
    namespace = context.subject.account or next(iter(namespaces), "")
    return kubeconfigs.build_with_plugin(server, console.ca, context.user, namespace)


@operation(signed_in("delete", OWN_TOKENS))
async def revoke_token(context: Context, name: str) -> None:
    """Revoke the caller's token whose id is `name`."""
    context.require_account("revoke a token")
    _require_login(context, "it cannot revoke one; run `paddlectl login` first")

    def edit(account: Account) -> Account:
        held = require_current(context, account).tokens
        if (kept := tuple(token for token in held if token.id != name)) == held:
            raise Refusal(404, "you have no token with that id; it may be gone already")
        return dataclasses.replace(account, tokens=kept)

    await tenants.update_keeping_an_admin(context, context.user, edit)


@operation(signed_in("logout"))
async def log_out(context: Context) -> None:
    """Revoke the token or the console session that the caller is using."""
    caller = context.caller

    def others(held: tuple[Token, ...]) -> tuple[Token, ...]:
        return tuple(token for token in held if token != caller.token)

    if caller.guest_id:
        await context.state.guests.update(
            caller.guest_id, lambda guest: guest and dataclasses.replace(guest, keys=others(guest.keys))
        )
        return
    context.require_account("revoke its token")
    if caller.token.note != tokens.KUBECONFIG_NOTE:
        _require_login(context, "it cannot revoke itself; an admin can, or its owner after `paddlectl login`")
    await context.state.accounts.update(
        caller.name, lambda account: dataclasses.replace(account, tokens=others(account.tokens))
    )


@operation(signed_in("update", OWN_PASSWORD))
async def change_password(context: Context, old: str, new: str) -> int:
    """Set the password, and revoke the other tokens that the old one gave. Return how many those were."""
    context.require_local_account("have a password")
    state, current_token = context.state, context.caller.token
    stored = (await state.accounts.get(context.user)).password
    if stored:
        await _check_password(context, stored, old)
    hashed, revoked = await state.passwords.hash(new), 0

    def edit(account: Account) -> Account:
        nonlocal revoked
        if require_current(context, account).password != stored:
            raise Refusal(409, "the password was changed just now by someone else; try again")
        live = tokens.unexpired(account)
        kept = tuple(
            token for token in live if token == current_token or not tokens.ends_with_password(token)
        )
        revoked = len(live) - len(kept)
        return dataclasses.replace(account, password=hashed, tokens=kept)

    await state.accounts.update(context.user, edit)
    return revoked


def require_current(context: Context, account: Account) -> Account:
    """Check the token against the stored account. Authorization used a copy, which may be a moment old."""
    if account.state != "active" or context.caller.token not in account.tokens:
        raise Refusal(401, "the token was revoked; sign in again, or ask an admin for a new one")
    return account


def _profile(context: Context) -> Profile:
    caller, state, subject = context.caller, context.state, context.subject
    policy, account = state.policy.current.policy, state.accounts.all.get(caller.name)
    bindings = [binding for name in identities.granting_names(subject) for binding in policy.links_of(name)]
    return Profile(
        name=caller.name,
        account_id=account.id if account else "",
        email=account.email if account else "",
        has_password=bool(account and account.password),
        groups=identities.groups_of(subject),
        default_namespace=authorization.default_namespace(state, subject),
        roles=[RoleBinding(binding.role, binding.namespace) for binding in bindings],
        token=TokenInfo.of(caller.token),
        is_login=caller.token.note == tokens.LOGIN_NOTE,
        sso_name=account.sso.name if account and account.sso else "",
        notice=authorization.namespace_notice(context, subject),
    )


async def _issue(context: Context, seconds: int | None, note: str | None) -> IssuedToken:
    context.require_account("make a token")
    _require_login(context, "it cannot make another")
    # The prefix keeps a user's note from matching one of those that give a token more rights.
    note = tokens.KUBECONFIG_NOTE if seconds is None and note is None else tokens.OWN_NOTE + (note or "")
    seconds = tokens.DEFAULT_SECONDS if seconds is None else seconds
    users.check_note(note)
    users.check_lifetime(seconds)
    text, token = tokens.mint(context.user, seconds, note)
    await context.state.accounts.update(
        context.user, lambda account: tokens.with_token(require_current(context, account), token)
    )
    context.audit.name = token.id
    return IssuedToken.of(context.user, text, token)


async def _check_password(context: Context, stored: str, given: str) -> None:
    """Count wrong passwords by account as well as by address, because a token's holder can change address."""
    throttle, account, source = context.state.sign_ins, f"account {context.user}", context.audit.source
    throttle.admit(account, "wrong passwords for this account")
    throttle.admit(source, "failed sign-ins from this address")
    if not await context.state.passwords.verify(stored, given):
        # A 401 would tell the client that its token is at fault.
        raise Refusal(403, "the current password is wrong; an admin can set a new one")
    for key in (account, source):
        throttle.take(key, -1)


def _require_login(context: Context, consequence: str) -> None:
    """Only a login token manages other tokens, so a leaked API token cannot be used to make more."""
    if context.caller.token.note not in (tokens.LOGIN_NOTE, tokens.CONSOLE_NOTE):
        way = "with a password" if isinstance(context.subject, str) else "to PaddleCloud"
        raise Refusal(403, f"this token did not come from signing in {way}, so {consequence}")
