"""Sign-up: an address asks, its owner opens the mailed link and chooses a name, and an admin approves.

The name and password are chosen only once the link is open, so nobody can choose them for another's address.
"""

import asyncio
import dataclasses
import time
from collections.abc import Callable

from paddle_core import names
from paddle_proxy.accounts import guests, tokens
from paddle_proxy.accounts.guests import Guest
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import password_links
from paddle_proxy.services.replica_state import State

PAGE = "/console/confirm"
WAITING_SECONDS = 30 * tokens.DAY


def mailbox(email: str) -> str:
    """Mail servers deliver these spellings to one person, who gets one account."""
    local, _, domain = email.lower().partition("@")
    return f"{local.partition('+')[0]}@{domain}"


async def apply(state: State, email: str) -> str:
    """The path of a link to mail; empty if the address has had enough of them, or already waits."""
    guest_id = guests.id_of("applicant", mailbox(email))
    key, link = tokens.mint(guest_id, password_links.RESET_SECONDS, email, tokens.FOR_SIGN_UP)
    sent = False

    def edit(guest: Guest | None) -> Guest | None:
        nonlocal sent
        live = [one for one in guest.keys if one.expires > time.time()] if guest else []
        sent = len(live) < password_links.MAX_RESETS and not (guest and guest.name)
        return Guest("applicant", email, link.expires, (*live, link)) if sent else guest

    await state.guests.update(guest_id, edit)
    return f"{PAGE}#{key}" if sent else ""


async def confirm(state: State, key: str, name: str, password: str, welcome: Callable[[str], bool]) -> str:
    """Uses the link up. Returns the id under which the applicant now waits."""
    guest_id = tokens.owner(key) or ""

    def address(guest: Guest | None) -> str:
        link = tokens.find(guest.keys, key, tokens.FOR_SIGN_UP) if guest else None
        if link is None or link.expires <= time.time() or not welcome(link.note):
            raise password_links.dead_link()
        return link.note

    _require_no_account(state, address(await state.guests.fresh(guest_id)))
    _require_free(state, name, guest_id)
    hashed, until = await state.passwords.hash(password), int(time.time()) + WAITING_SECONDS
    await state.guests.update(
        guest_id, lambda guest: Guest("applicant", address(guest), until, name=name, password=hashed)
    )
    return guest_id


async def approve(state: State, guest_id: str, name: str) -> Guest:
    """`name` is the one that the admin saw. A declined applicant may have come back with another."""
    if (guest := await waiting(state, guest_id)).name != name:
        raise Refusal(409, "that request has changed; look at it again")
    _require_no_account(state, guest.who)
    _require_free(state, guest.name, guest_id)
    try:
        await state.accounts.create(guest.name, "user", guest.password, guest.who)
    finally:
        # The account may be stored although its namespace is late.
        if (made := await state.accounts.fresh(guest.name)) and made.password == guest.password:
            await state.guests.update(guest_id, lambda _: None)
    return dataclasses.replace(guest, password="")


async def enrol(state: State, key: str, name: str, password: str, welcome: Callable[[str], bool]) -> None:
    """With no admin in between. If the cluster refuses the name, the link is good for another try."""
    before = await state.guests.fresh(tokens.owner(key) or "")
    guest_id = await confirm(state, key, name, password, welcome)
    try:
        await approve(state, guest_id, name)
    except BaseException:
        await asyncio.shield(state.guests.update(guest_id, lambda guest: guest and before))
        raise


async def waiting(state: State, guest_id: str) -> Guest:
    guest = await state.guests.fresh(guest_id)
    if guest is None or not guest.name:
        raise Refusal(404, "that request has expired, or another admin has answered it")
    return guest


def has_account(state: State, email: str) -> bool:
    return mailbox(email) in (mailbox(one.email) for one in state.accounts.all.values() if one.email)


def _require_no_account(state: State, email: str) -> None:
    if has_account(state, email):
        raise Refusal(409, "this e-mail address already has an account; sign in, or reset its password")


def _require_free(state: State, name: str, guest_id: str) -> None:
    """A name that the policy or the limits mention would bring rights that were meant for someone else."""
    if fault := names.account_name_fault(name):
        raise Refusal(422, fault)
    current, others = state.policy.current, state.guests.of_kind("applicant")
    if (
        name in state.accounts.all
        or name in current.named
        or any(one.name == name for key, one in others.items() if key != guest_id)
    ):
        raise Refusal(409, f'the name "{name}" is taken')
