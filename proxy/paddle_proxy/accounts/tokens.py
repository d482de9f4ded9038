"""Bearer tokens: `paddle.NAME.SECRET`. The name says which one account to look in."""

import dataclasses
import hashlib
import re
import secrets
import time

from paddle_core.accounts import Account, Token
from paddle_proxy.refusals import Refusal

DAY = 86_400
DEFAULT_SECONDS = 90 * DAY
MAX_SECONDS = 366 * DAY
MAX_TOKENS = 50
LOGIN_NOTE = "login"
KUBECONFIG_NOTE = "kubeconfig"
# Well under MAX_TOKENS, so that a user's own kubeconfigs never leave them without room to sign in.
MAX_KUBECONFIGS = 20

_FORM = re.compile(r"paddle\.([-a-z0-9]{1,63})\.[-_A-Za-z0-9]{43}")
# Messages and log lines cut long texts short. What is left of a shorter secret than this gives little away.
_WHOLE_OR_CUT = re.compile(r"paddle\.([-a-z0-9]{1,63})\.[-_A-Za-z0-9]{12,}")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def owner(text: str) -> str | None:
    match = _FORM.fullmatch(text)
    return match[1] if match else None


def redact(text: str) -> str:
    """For text that goes to a log or an error: a token pasted into the wrong place must not."""
    return _WHOLE_OR_CUT.sub(r"paddle.\1.(hidden)", text)


def mint(name: str, seconds: int, note: str) -> tuple[str, Token]:
    """The token's text, which is shown once, and the record that is kept of it."""
    text, now = f"paddle.{name}.{secrets.token_urlsafe(32)}", int(time.time())
    return text, Token(digest(text), now, now + seconds, note)


def live(account: Account) -> list[Token]:
    return [token for token in account.tokens if token.expires > time.time()]


def from_password(token: Token) -> bool:
    """Whether knowing the password was enough to get it."""
    return token.note in (LOGIN_NOTE, KUBECONFIG_NOTE)


def added(account: Account, token: Token) -> Account:
    """Expired tokens go. At the cap the oldest sign-in makes room, but never a token made by hand."""
    if account.kind != "user" or account.state == "removing":
        raise Refusal(409, f'"{account.name}" is a team or is being removed, and cannot have tokens')
    kept = live(account)
    kubeconfigs = [held for held in kept if held.note == KUBECONFIG_NOTE]
    if token.note == KUBECONFIG_NOTE and len(kubeconfigs) >= MAX_KUBECONFIGS:
        kept.remove(kubeconfigs[0])
    if len(kept) >= MAX_TOKENS:
        oldest = next((held for held in kept if held.note == LOGIN_NOTE), None)
        if oldest is None:
            raise Refusal(
                409, f'"{account.name}" has {MAX_TOKENS} tokens, the most allowed; revoke one first'
            )
        kept.remove(oldest)
    return dataclasses.replace(account, tokens=(*kept, token))
