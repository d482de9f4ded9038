"""Signing in with a password, a password link or OIDC, and the console's sessions.

No answer here tells a stranger whether a name or an address has an account.
"""

import contextlib
import dataclasses
import hmac
import time
from collections.abc import Iterator
from dataclasses import dataclass

from paddle_core.accounts import Account, Token
from paddle_proxy.accounts import tokens
from paddle_proxy.base.calls import OWN_PASSWORD, OWN_TOKENS, USERS
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.oidc import code_flow, oauth_client
from paddle_proxy.services import me, sso_accounts, users
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, public, rule, signed_in
from paddle_proxy.services.users import IssuedToken

LOGIN_SECONDS = 30 * tokens.DAY
SESSION_SECONDS = 7 * tokens.DAY
MAILED_LINK_SECONDS = 3600
# Anyone can ask for a mailed link. So a new one ends no earlier one, and an address gets this many an hour.
MAX_MAILED_LINKS = 3

_MAX_ACCOUNTS_MAILED = 5
_RESET_MAIL = """\
Someone asked to reset the password of your PaddleCloud account, {name}.
To choose a new one, open this link:

{link}

It works once, within an hour. If you did not ask, ignore this message.
"""


@dataclass(frozen=True)
class Session:
    """A new sign-in to the console."""

    user: str
    cookie: str = dataclasses.field(repr=False)
    token: Token


@dataclass(frozen=True)
class ExternalSignIn:
    """An external user who is signed in, and has no account."""

    id: str
    name: str
    groups: tuple[str, ...]
    expires: int


@operation(public("login"))
async def log_in(context: Context, username: str, password: str) -> IssuedToken:
    text, token = tokens.mint(username, LOGIN_SECONDS, tokens.LOGIN_NOTE)
    await _add_token_by_password(context, username, password, token)
    return IssuedToken.of(username, text, token)


@operation(public("login"))
async def start_session(context: Context, name_or_email: str, password: str) -> Session:
    # A phone's keyboard starts with a capital letter, and no name has one.
    username = name_or_email.lower()
    if "@" in username:
        accounts = context.state.accounts.all.values()
        owners = [account.name for account in accounts if account.email.lower() == username]
        username = owners[0] if len(owners) == 1 else username
    session = new_session(username)
    await _add_token_by_password(context, username, password, session.token)
    return session


@operation(signed_in("update", OWN_TOKENS))
async def renew_session(context: Context) -> Session:
    """Replace all of the caller's sessions, this one included, with a new one."""
    if context.caller.token.note != tokens.CONSOLE_NOTE:
        raise Refusal(403, "only a session of the console can be renewed")
    # Otherwise a session could last for ever without the identity provider being asked again.
    context.require_local_account("renew a session")
    session = new_session(context.user)

    def edit(account: Account) -> Account:
        others = tokens.without_notes(me.require_current(context, account), [tokens.CONSOLE_NOTE])
        return tokens.with_token(others, session.token)

    await context.state.accounts.update(context.user, edit)
    return session


@operation(public())
async def start_oidc(context: Context, secret: str) -> str:
    """Return the provider's URL, to which the browser goes. The browser keeps `secret` in a cookie."""
    return await _oidc_client(context).start(secret)


@operation(public("login"))
async def finish_oidc(context: Context, secret: str, state: str, code: str, error: str) -> Session:
    """Sign in the user whom the provider sent back with `state`, and with `code` or `error`."""
    client = _oidc_client(context)
    if not (secret and hmac.compare_digest(state.encode(), code_flow.derive(secret, "state").encode())):
        raise Refusal(401, "that sign-in took too long, or began in another browser; try again")
    if not code:
        raise Refusal(401, f"your organisation did not sign you in: {oauth_client.error_code(error)}")
    with counting_failures(context):
        identity = await client.finish(secret, code)
    login = await sso_accounts.start_session(context, identity)
    return Session(login.user, login.token, login.record)


@operation(rule("list", USERS))
async def list_external_sign_ins(context: Context) -> list[ExternalSignIn]:
    """List them with the latest first."""
    found = context.state.guests.of_kind("outsider").items()
    sign_ins = [
        ExternalSignIn(key, guest.who, guest.groups, guest.expires) for key, guest in found if guest.keys
    ]
    return sorted(sign_ins, key=lambda sign_in: -sign_in.expires)


@operation(rule("update", USERS))
async def end_external_sign_in(context: Context, guest_id: str) -> str:
    """End all of one external user's sessions, and return their name."""
    if (guest := await context.state.guests.fresh(guest_id)) is None or guest.kind != "outsider":
        raise Refusal(404, "that sign-in has ended already")
    context.audit.name = guest.who
    await context.state.guests.update(
        guest_id, lambda latest: latest and dataclasses.replace(latest, keys=())
    )
    return guest.who


@operation(public("create", OWN_PASSWORD))
async def request_password_reset(context: Context, name_or_email: str) -> None:
    mailer, wanted = context.settings.console.require_mailer(), name_or_email.lower()
    charge_mail_request(context)

    async def send_links() -> None:
        accounts = context.state.accounts.all.values()
        owners = [owner for owner in accounts if owner.email and wanted in (owner.name, owner.email.lower())]
        for account in owners[:_MAX_ACCOUNTS_MAILED]:
            if target := await _create_reset_link(context, account.name, account.email):
                text = _RESET_MAIL.format(
                    name=account.name, link=context.settings.console.public_url + target
                )
                await mailer.send(account.email, "Reset your PaddleCloud password", text)

    mailer.later(send_links())


@operation(public("update", OWN_PASSWORD))
async def redeem_password_link(context: Context, key: str, password: str) -> Session:
    """Set the password, revoke whatever the old one gave, and sign the user in."""
    state, session = context.state, new_session(tokens.owner(key) or "")

    def require_link(account: Account | None) -> Account:
        link = tokens.find(account.tokens, key, tokens.FOR_PASSWORD) if account else None
        if not (account and link and link.expires > time.time() and account.state == "active"):
            raise dead_link()
        return account

    def edit(account: Account) -> Account:
        kept = tuple(token for token in require_link(account).tokens if not tokens.ends_with_password(token))
        return tokens.with_token(dataclasses.replace(account, password=hashed, tokens=kept), session.token)

    with counting_failures(context):
        require_link(await state.accounts.fresh(session.user))
        hashed = await state.passwords.hash(password)
        await state.accounts.update(session.user, edit)
    context.audit.user = session.user
    return session


def new_session(owner: str) -> Session:
    return Session(owner, *tokens.mint(owner, SESSION_SECONDS, tokens.CONSOLE_NOTE, tokens.FOR_CONSOLE))


@contextlib.contextmanager
def counting_failures(context: Context) -> Iterator[None]:
    """Charge the address before an attempt and refund a success, so parallel attempts are limited too."""
    context.state.sign_ins.admit(context.audit.source, "failed sign-ins from this address")
    yield
    context.state.sign_ins.take(context.audit.source, -1)


def charge_mail_request(context: Context) -> None:
    context.state.require_ready()
    context.state.mail_requests.admit(context.audit.source, "requests for mail from this address")


def dead_link() -> Refusal:
    return Refusal(410, "this link has expired or was used already; ask for a new one")


async def _add_token_by_password(context: Context, name: str, password: str, token: Token) -> None:
    state = context.state
    wrong = Refusal(401, "the name or password is wrong, or the account is disabled")
    with counting_failures(context):
        account = await state.accounts.fresh(name)
        # Only a real name is logged, because people type their password into the wrong box.
        context.audit.user = account.name if account else ""
        matches = await state.passwords.verify(account.password if account else "", password)
        if not (account and matches):
            raise wrong
        checked = account.password

        def add(latest: Account) -> Account:
            if latest.state != "active" or latest.password != checked:
                raise wrong
            return tokens.with_token(latest, token)

        await state.accounts.update(account.name, add)


async def _create_reset_link(context: Context, name: str, email: str) -> str:
    """Return the path of a link for the owner of this address. It is empty if they are not to get one."""
    key, link = tokens.mint(name, MAILED_LINK_SECONDS, tokens.RESET_NOTE, tokens.FOR_PASSWORD)

    def edit(account: Account) -> Account:
        sent = sum(token.note == tokens.RESET_NOTE for token in tokens.unexpired(account))
        is_due = (
            account.state == "active"
            and not account.sso
            and account.email == email
            and sent < MAX_MAILED_LINKS
        )
        return tokens.with_token(account, link) if is_due else account

    account = await context.state.accounts.update(name, edit)
    return f"{users.PASSWORD_PAGE}#{key}" if link in account.tokens else ""


def _oidc_client(context: Context) -> code_flow.Client:
    if (client := context.settings.console.oidc_client) is None:
        raise Refusal(404, "signing in through an organisation is not set up here")
    return client
