"""An admin's operations on users, their tokens and their invitations."""

import dataclasses
from dataclasses import dataclass

from paddle_core.accounts import Account, Token
from paddle_proxy.accounts import tokens
from paddle_proxy.base import identities
from paddle_proxy.base.calls import USERS
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.mail import smtp
from paddle_proxy.services import case_warnings, tenants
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
class User(tenants.Tenant):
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
    return [_describe(context, account) for account in tenants.accounts_of_kind(context, "user")]


@operation(rule("list", USERS))
async def get_user(context: Context, name: str) -> User:
    return _describe(context, tenants.find_listed(context, name, "user"))


@operation(rule("create", USERS))
async def create_user(context: Context, name: str, password: str, token_seconds: int) -> NewUser:
    check_lifetime(token_seconds)
    hashed = await context.state.passwords.hash(password) if password else ""
    await context.state.accounts.create(name, "user", hashed)
    issued = await _issue(context, name, token_seconds, "first")
    return NewUser(name, issued.token, issued.id, issued.expires, tenants.inheritance_warnings(context, name))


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
        tenants.require_kind(account, "user")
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

    changed = await tenants.update_keeping_an_admin(context, name, edit, account_id)
    warnings = case_warnings.about_disabled(context, changed) if change.state == "disabled" else []
    return _describe(context, changed), warnings


@operation(rule("delete", USERS))
async def remove_user(context: Context, name: str, account_id: str = "") -> tuple[User, list[str]]:
    """Return the user who is being removed, and warnings."""
    account = await tenants.remove_account(context, name, "user", account_id)
    return _describe(context, account), await case_warnings.about_removed(context, account)


@operation(rule("get", USERS))
async def list_tokens(context: Context, name: str) -> list[TokenInfo]:
    account = tenants.require_kind(await context.state.accounts.get(name), "user")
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

    await tenants.update_keeping_an_admin(context, name, edit)


@operation(rule("create", USERS))
async def invite_user(context: Context, name: str, email: str) -> PasswordLink:
    """Create an account with no password, and a link with which its user chooses one."""
    email = email and smtp.address(email)
    _require_free_address(context, email, name)
    await context.state.accounts.create(name, "user", email=email)
    link = await _send_password_link(context, name, "You are invited to PaddleCloud")
    return dataclasses.replace(link, warnings=[*tenants.inheritance_warnings(context, name), *link.warnings])


@operation(rule("update", USERS))
async def create_password_link(context: Context, name: str, account_id: str = "") -> PasswordLink:
    account = await context.state.accounts.get(name)
    tenants.require_same(account, account_id)
    if account.kind == "user" and account.state == "disabled":
        raise Refusal(409, f'"{account.name}" is disabled, so a link would not work; enable the user first')
    return await _send_password_link(context, name, "Choose your PaddleCloud password")


def check_note(note: str) -> None:
    if len(note) > MAX_NOTE or not note.isprintable():
        raise Refusal(422, f"a note is one line of at most {MAX_NOTE} characters")


def check_lifetime(seconds: int) -> None:
    if not 0 < seconds <= tokens.MAX_SECONDS:
        raise Refusal(422, f"a token lasts from 1 second to {tokens.MAX_SECONDS // DAY} days")


def _describe(context: Context, account: Account) -> User:
    policy, subject = context.state.policy.current.policy, identities.subject_of(account)
    bindings = [binding for name in identities.granting_names(subject) for binding in policy.links_of(name)]
    return User(
        name=account.name,
        id=account.id,
        state=account.state,
        namespace=tenants.namespace_state(context, account.name),
        created=account.created,
        roles=[RoleBinding(binding.role, binding.namespace) for binding in bindings],
        tokens=len(tokens.unexpired(account)),
        password=bool(account.password),
        email=account.email,
        sso=account.sso.name if account.sso else "",
        groups=identities.groups_of(subject),
        allowed=not account.sso or context.settings.sso.admits(account.sso),
    )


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
