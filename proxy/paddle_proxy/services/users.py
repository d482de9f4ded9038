"""An admin's operations on users, their tokens and invitations, and what users and teams have in common."""

import asyncio
import dataclasses
import functools
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from paddle_core.accounts import Account, Token
from paddle_core.problems import quote
from paddle_core.revisions import Change
from paddle_proxy.accounts import tokens
from paddle_proxy.base import identities
from paddle_proxy.base.calls import CLUSTER, USERS
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.mail import smtp
from paddle_proxy.policy import policy_files
from paddle_proxy.policy.enforcer import Policy
from paddle_proxy.services import case_warnings
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, rule

DAY = tokens.DAY
DEFAULT_TOKEN_SECONDS = tokens.DEFAULT_SECONDS
MAX_NOTE = 200
# Front ends pass every message through this, in case a user pasted a token into the wrong field.
hide_tokens = tokens.redact
# A link's key is in its fragment, which a browser sends to no server. The page copies it into its form.
PASSWORD_PAGE = "/console/password"

_INVITATION_SECONDS = 7 * DAY
_INVITATION_MAIL = """\
An admin of PaddleCloud has sent you this link for the account {name}.
Open it to choose your password:

{link}

It works once, within {days} days.
"""


@dataclass(frozen=True)
class RoleBinding:
    role: str
    namespace: str


@dataclass(frozen=True)
class Tenant:
    """A user or a team. `namespace` is "ready", or says what the controller is waiting for."""

    name: str
    id: str
    state: str
    namespace: str
    created: int


@dataclass(frozen=True)
class User(Tenant):
    roles: list[RoleBinding]
    # The number of tokens that have not expired.
    tokens: int
    # Whether a password is set.
    password: bool
    email: str
    # For a user who signs in through an organisation: their `oidc:` name, their latest groups, and whether
    # those still let them in.
    sso: str
    groups: tuple[str, ...]
    allowed: bool


@dataclass(frozen=True)
class TokenInfo:
    id: str
    created: int
    expires: int
    note: str

    @classmethod
    def of(cls, token: Token) -> "TokenInfo":
        return cls(token.id, token.created, token.expires, token.note)


@dataclass(frozen=True)
class IssuedToken:
    """A new token with its text, which is not stored and so can be shown only once."""

    name: str
    token: str = dataclasses.field(repr=False)
    id: str
    expires: int

    @classmethod
    def of(cls, name: str, text: str, token: Token) -> "IssuedToken":
        return cls(name, text, token.id, token.expires)


@dataclass(frozen=True)
class NewUser(IssuedToken):
    warnings: list[str]


@dataclass(frozen=True)
class PasswordLink:
    name: str
    # The link's path and fragment.
    target: str = dataclasses.field(repr=False)
    expires: int
    # The address to which it was sent, if any.
    mailed: str
    warnings: list[str]


@dataclass(frozen=True)
class UserChange:
    """An empty state or password, and an `email` of None, leave the stored value as it is."""

    state: str = ""
    password: str = dataclasses.field(default="", repr=False)
    email: str | None = None
    # The address that the admin saw. If someone has changed it since, the change is refused.
    shown_email: str | None = None


@operation(rule("list", USERS))
async def list_users(context: Context) -> list[User]:
    return [_describe(context, account) for account in accounts_of_kind(context, "user")]


@operation(rule("list", USERS))
async def get_user(context: Context, name: str) -> User:
    return _describe(context, find_listed(context, name, "user"))


@operation(rule("create", USERS))
async def create_user(context: Context, name: str, password: str, token_seconds: int) -> NewUser:
    check_lifetime(token_seconds)
    hashed = await context.state.passwords.hash(password) if password else ""
    await context.state.accounts.create(name, "user", hashed)
    issued = await _issue(context, name, token_seconds, "first")
    return NewUser(name, issued.token, issued.id, issued.expires, inheritance_warnings(context, name))


@operation(rule("update", USERS))
async def update_user(
    context: Context, name: str, change: UserChange, account_id: str = ""
) -> tuple[User, list[str]]:
    """Return the changed user, and warnings."""
    email = change.email and smtp.address(change.email)
    if change.state not in ("", "active", "disabled"):
        raise Refusal(422, 'state must be "active" or "disabled"')
    password = change.password and await context.state.passwords.hash(change.password)

    def edit(account: Account) -> Account:
        require_kind(account, "user")
        if account.state == "removing":
            raise Refusal(409, f'"{account.name}" is being removed')
        if change.shown_email is not None and account.email not in (change.shown_email, change.email):
            raise Refusal(
                409,
                f"nothing was saved: someone set the address to {account.email or 'none'} after you opened"
                " this page; save again to replace that",
            )
        if email is not None and email != account.email:
            _require_free_address(context, email, account.name)
            account = dataclasses.replace(tokens.without_notes(account, tokens.LINK_NOTES), email=email)
        if password and account.sso:
            raise tokens.no_password(account)
        if password:
            account = tokens.without_notes(account, (tokens.CONSOLE_NOTE, *tokens.LINK_NOTES))
            account = dataclasses.replace(account, password=password)
        if change.state:
            account = dataclasses.replace(account, state="active" if change.state == "active" else "disabled")
        return account

    changed = await update_keeping_an_admin(context, name, edit, account_id)
    warnings = case_warnings.about_disabled(context, changed) if change.state == "disabled" else []
    return _describe(context, changed), warnings


@operation(rule("delete", USERS))
async def remove_user(context: Context, name: str, account_id: str = "") -> tuple[User, list[str]]:
    """Return the user who is being removed, and warnings."""
    account = await remove_account(context, name, "user", account_id)
    return _describe(context, account), await case_warnings.about_removed(context, account)


@operation(rule("get", USERS))
async def list_tokens(context: Context, name: str) -> list[TokenInfo]:
    account = require_kind(await context.state.accounts.get(name), "user")
    return [TokenInfo.of(token) for token in account.tokens]


@operation(rule("update", USERS))
async def create_token(context: Context, name: str, seconds: int, note: str) -> IssuedToken:
    check_lifetime(seconds)
    check_note(note)
    return await _issue(context, name, seconds, note)


@operation(rule("update", USERS))
async def revoke_token(context: Context, name: str, token_id: str) -> None:
    if context.in_browser:
        # The API has the id in its path, but a form has it in the body, which is not logged.
        context.audit.name = f"{name}/{token_id}"

    def edit(account: Account) -> Account:
        kept = tuple(token for token in account.tokens if token.id != token_id)
        if kept == account.tokens:
            raise Refusal(404, f'"{account.name}" has no token with that id; `token list` shows the ids')
        return dataclasses.replace(account, tokens=kept)

    await update_keeping_an_admin(context, name, edit)


@operation(rule("create", USERS))
async def invite_user(context: Context, name: str, email: str) -> PasswordLink:
    """Create an account with no password, and a link with which its user chooses one."""
    email = email and smtp.address(email)
    _require_free_address(context, email, name)
    await context.state.accounts.create(name, "user", email=email)
    link = await _send_password_link(context, name, "You are invited to PaddleCloud")
    return dataclasses.replace(link, warnings=[*inheritance_warnings(context, name), *link.warnings])


@operation(rule("update", USERS))
async def create_password_link(context: Context, name: str, account_id: str = "") -> PasswordLink:
    account = await context.state.accounts.get(name)
    require_same(account, account_id)
    if account.kind == "user" and account.state == "disabled":
        raise Refusal(409, f'"{account.name}" is disabled, so a link would not work; enable the user first')
    return await _send_password_link(context, name, "Choose your PaddleCloud password")


def check_note(note: str) -> None:
    if len(note) > MAX_NOTE or not note.isprintable():
        raise Refusal(422, f"a note is one line of at most {MAX_NOTE} characters")


def check_lifetime(seconds: int) -> None:
    if not 0 < seconds <= tokens.MAX_SECONDS:
        raise Refusal(422, f"a token lasts from 1 second to {tokens.MAX_SECONDS // DAY} days")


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


def _describe(context: Context, account: Account) -> User:
    policy, subject = context.state.policy.current.policy, identities.subject_of(account)
    bindings = [binding for name in identities.granting_names(subject) for binding in policy.links_of(name)]
    return User(
        name=account.name,
        id=account.id,
        state=account.state,
        namespace=namespace_state(context, account.name),
        created=account.created,
        roles=[RoleBinding(binding.role, binding.namespace) for binding in bindings],
        tokens=len(tokens.unexpired(account)),
        password=bool(account.password),
        email=account.email,
        sso=account.sso.name if account.sso else "",
        groups=identities.groups_of(subject),
        allowed=not account.sso or context.settings.sso.admits(account.sso),
    )


def _is_admin(policy: Policy, name: str) -> bool:
    """Whoever can read and change the policy can give themselves every other right."""
    return all(policy.decide(name, CLUSTER, "policy", verb).allowed for verb in ("get", "update"))


def _require_free_address(context: Context, email: str, name: str) -> None:
    """People can sign in with their address, so it must belong to one account only."""
    for other in context.state.accounts.all.values():
        if email and other.name != name and other.email.lower() == email.lower():
            raise Refusal(409, f'the account "{other.name}" has that e-mail address already')


async def _issue(context: Context, name: str, seconds: int, note: str) -> IssuedToken:
    text, token = tokens.mint(name, seconds, note)
    await context.state.accounts.update(name, lambda account: tokens.with_token(account, token))
    return IssuedToken.of(name, text, token)


async def _send_password_link(context: Context, name: str, subject: str) -> PasswordLink:
    """Make a link that ends all earlier ones, and mail it if the account has an address."""
    key, link = tokens.mint(name, _INVITATION_SECONDS, tokens.INVITATION_NOTE, tokens.FOR_PASSWORD)
    account = await context.state.accounts.update(
        name, lambda account: tokens.with_token(tokens.without_notes(account, tokens.LINK_NOTES), link)
    )
    console, target = context.settings.console, f"{PASSWORD_PAGE}#{key}"
    if not account.email:
        return PasswordLink(name, target, link.expires, "", [])
    text = _INVITATION_MAIL.format(
        name=name, link=console.public_url + target, days=_INVITATION_SECONDS // DAY
    )
    if fault := await console.send_mail(account.email, subject, text):
        return PasswordLink(name, target, link.expires, "", [f"the link was not mailed: {fault}"])
    return PasswordLink(name, target, link.expires, account.email, [])
