"""Links with which someone chooses an account's password, once.

The key is in the link's fragment, which a browser sends to no server. The page puts it into its form.
"""

import dataclasses
import time

from paddle_core.accounts import Account, Token
from paddle_proxy.accounts import tokens
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services.replica_state import State

PAGE = "/console/password"
INVITATION_SECONDS = 7 * tokens.DAY
RESET_SECONDS = 3600
# Anyone can ask for a reset. So it ends no earlier link, and a mailbox gets at most this many an hour.
MAX_RESETS = 3


async def invite(state: State, name: str) -> tuple[str, Token]:
    """An admin's link, which ends all earlier ones. Returns its path and its record."""
    key, link = tokens.mint(name, INVITATION_SECONDS, tokens.INVITATION_NOTE, tokens.FOR_PASSWORD)
    await state.accounts.update(
        name, lambda one: tokens.with_token(tokens.without_notes(one, tokens.LINK_NOTES), link)
    )
    return f"{PAGE}#{key}", link


async def reset(state: State, name: str, email: str) -> str:
    """The path of a link for the owner of this address; empty if they are not to get one."""
    key, link = tokens.mint(name, RESET_SECONDS, tokens.RESET_NOTE, tokens.FOR_PASSWORD)

    def edit(account: Account) -> Account:
        asked = sum(token.note == tokens.RESET_NOTE for token in tokens.unexpired(account))
        wanted = account.state == "active" and account.email == email and asked < MAX_RESETS
        return tokens.with_token(account, link) if wanted else account

    return f"{PAGE}#{key}" if link in (await state.accounts.update(name, edit)).tokens else ""


async def redeem(state: State, key: str, password: str, sign_in: Token) -> None:
    """Sets the password, ends whatever the old one gave, and adds `sign_in`."""
    name = tokens.owner(key) or ""

    def check(account: Account | None) -> Account:
        link = tokens.find(account.tokens, key, tokens.FOR_PASSWORD) if account else None
        if not (account and link and link.expires > time.time() and account.state == "active"):
            raise dead_link()
        return account

    check(await state.accounts.fresh(name))
    hashed = await state.passwords.hash(password)

    def edit(account: Account) -> Account:
        kept = tuple(token for token in check(account).tokens if not tokens.ends_with_password(token))
        return tokens.with_token(dataclasses.replace(account, password=hashed, tokens=kept), sign_in)

    await state.accounts.update(name, edit)


def dead_link() -> Refusal:
    return Refusal(410, "this link has expired or was used already; ask for a new one")
