"""Sign-up: someone gives an address, opens the mailed link and chooses a name, and an admin approves.

The name and password are chosen only after the link is opened, so nobody can choose them for another
person's address.
"""

import asyncio
import time
from dataclasses import dataclass
from urllib.parse import unquote

from paddle_core import names
from paddle_proxy.accounts import guests, tokens
from paddle_proxy.accounts.guests import Guest
from paddle_proxy.base.calls import USERS
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.mail import smtp
from paddle_proxy.services import sign_in
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, public, rule
from paddle_proxy.services.replica_state import State
from paddle_proxy.services.sign_in import Session

WAITING_SECONDS = 30 * tokens.DAY

_CONFIRM_MAIL = """\
Someone asked for a PaddleCloud account for this address.
To choose your name and password, open this link:

{site}/console/confirm#{key}

It works once, within an hour. If you did not ask, ignore this message.
"""
_EXISTING_MAIL = """\
Someone asked for a PaddleCloud account for this address, which has one already.
If you have forgotten its name or password, go to:

{site}/console/reset
"""
_APPROVED_MAIL = """\
An admin has approved your PaddleCloud account. Sign in as {name}, with the password that you chose:

{site}/console/
"""


@dataclass(frozen=True)
class SignUp:
    """A request for an account that waits for an admin."""

    id: str
    name: str
    email: str
    expires: int


@operation(public("signup", USERS))
async def request_account(context: Context, email: str) -> None:
    console, mailer = context.settings.console, context.settings.console.require_sign_up()
    email = smtp.address(email)
    if not console.allows_sign_up(email):
        raise Refusal(422, f"only addresses at {' or '.join(console.domains)} can sign up here")
    sign_in.charge_mail_request(context)

    async def send_link() -> None:
        # The link is made even for an address that has an account, because that is what limits its mail.
        if key := await _create_link(context.state, email):
            text = _EXISTING_MAIL if _has_account(context.state, email) else _CONFIRM_MAIL
            await mailer.send(
                email, "Your PaddleCloud account", text.format(site=console.public_url, key=key)
            )

    mailer.later(send_link())


@operation(public("signup", USERS))
async def confirm(context: Context, key: str, name: str, password: str) -> Session | None:
    """Use the mailed link. Return a session for the new account, or None if an admin must approve first."""
    context.settings.console.require_sign_up()
    state = context.state
    state.require_ready()
    with sign_in.counting_failures(context):
        guest_id = tokens.owner(key) or ""
        before = await state.guests.fresh(guest_id)
        await _store_choice(context, before, key, name, password)
        if context.settings.console.sign_up == "approval":
            return None
        try:
            await _create_account(state, guest_id, name)
        except BaseException:
            # If the cluster refuses the name, the link must still work for another try.
            await asyncio.shield(state.guests.update(guest_id, lambda guest: guest and before))
            raise
    session = sign_in.new_session(name)
    await state.accounts.update(name, lambda account: tokens.with_token(account, session.token))
    context.audit.user = name
    return session


@operation(rule("list", USERS))
async def list_sign_ups(context: Context) -> list[SignUp]:
    """List the waiting requests, with the oldest first."""
    applicants = context.state.guests.of_kind("applicant").items()
    waiting = [SignUp(key, guest.name, guest.who, guest.expires) for key, guest in applicants if guest.name]
    return sorted(waiting, key=lambda request: request.expires)


@operation(rule("create", USERS))
async def approve(context: Context, sign_up_id: str, name: str) -> str:
    """Create the account and mail its owner. Return why the mail was not sent, or nothing if it was.

    `name` is the one that the admin saw. A declined applicant may have come back with another.
    """
    email, console = await _create_account(context.state, sign_up_id, name), context.settings.console
    text = _APPROVED_MAIL.format(name=name, site=console.public_url)
    return await console.send_mail(email, "Your PaddleCloud account is ready", text)


@operation(rule("create", USERS))
async def decline(context: Context, sign_up_id: str) -> str:
    """Drop the request without mail, and return the name that it asked for."""
    name = context.audit.name = (await _get_waiting(context.state, sign_up_id)).name
    await context.state.guests.update(sign_up_id, lambda _: None)
    return name


def _mailbox(email: str) -> str:
    """Drop the case and any +tag. Mail servers deliver such spellings to one person, who gets one account."""
    local, _, domain = email.lower().partition("@")
    return f"{local.partition('+')[0]}@{domain}"


async def _create_link(state: State, email: str) -> str:
    """Return a new link's key. It is empty if the address has had enough links, or is already waiting."""
    guest_id = guests.id_of("applicant", _mailbox(email))
    key, link = tokens.mint(guest_id, sign_in.MAILED_LINK_SECONDS, email, tokens.FOR_SIGN_UP)
    is_stored = False

    def edit(guest: Guest | None) -> Guest | None:
        nonlocal is_stored
        live = [earlier for earlier in guest.keys if earlier.expires > time.time()] if guest else []
        is_stored = len(live) < sign_in.MAX_MAILED_LINKS and not (guest and guest.name)
        return Guest("applicant", email, link.expires, (*live, link)) if is_stored else guest

    await state.guests.update(guest_id, edit)
    return key if is_stored else ""


async def _store_choice(
    context: Context, applicant: Guest | None, key: str, name: str, password: str
) -> None:
    """Replace the applicant's links with the name and password that they chose."""
    state, guest_id = context.state, tokens.owner(key) or ""

    def confirmed_address(guest: Guest | None) -> str:
        link = tokens.find(guest.keys, key, tokens.FOR_SIGN_UP) if guest else None
        if (
            link is None
            or link.expires <= time.time()
            or not context.settings.console.allows_sign_up(link.note)
        ):
            raise sign_in.dead_link()
        return link.note

    _require_no_account(state, confirmed_address(applicant))
    _require_free_name(state, name, guest_id)
    hashed, expires = await state.passwords.hash(password), int(time.time()) + WAITING_SECONDS
    await state.guests.update(
        guest_id,
        lambda guest: Guest("applicant", confirmed_address(guest), expires, name=name, password=hashed),
    )


async def _create_account(state: State, guest_id: str, name: str) -> str:
    """Turn a waiting request into an account, and return its address."""
    if (guest := await _get_waiting(state, guest_id)).name != name:
        raise Refusal(409, "that request has changed; look at it again")
    _require_no_account(state, guest.who)
    _require_free_name(state, guest.name, guest_id)
    try:
        await state.accounts.create(guest.name, "user", guest.password, guest.who)
    finally:
        # The account may be stored although its namespace is late.
        if (account := await state.accounts.fresh(guest.name)) and account.password == guest.password:
            await state.guests.update(guest_id, lambda _: None)
    return guest.who


async def _get_waiting(state: State, guest_id: str) -> Guest:
    guest = await state.guests.fresh(guest_id)
    if guest is None or not guest.name:
        raise Refusal(404, "that request has expired, or another admin has answered it")
    return guest


def _has_account(state: State, email: str) -> bool:
    """An SSO account counts, or its owner could get past being disabled by signing up with a password."""
    accounts = state.accounts.all.values()
    addresses = [account.email for account in accounts if account.email]
    addresses += [unquote(account.sso.name.removeprefix("oidc:")) for account in accounts if account.sso]
    return _mailbox(email) in map(_mailbox, addresses)


def _require_no_account(state: State, email: str) -> None:
    if _has_account(state, email):
        raise Refusal(409, "this e-mail address already has an account; sign in, or reset its password")


def _require_free_name(state: State, name: str, guest_id: str) -> None:
    """A name that the policy or the limits mention would bring rights that were meant for someone else."""
    if fault := names.account_name_fault(name):
        raise Refusal(422, fault)
    applicants = state.guests.of_kind("applicant")
    if (
        name in state.accounts.all
        or name in state.policy.current.named
        or any(other.name == name for key, other in applicants.items() if key != guest_id)
    ):
        raise Refusal(409, f'the name "{name}" is taken')
