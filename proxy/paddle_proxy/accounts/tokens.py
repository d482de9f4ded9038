"""Bearer tokens: `paddle.NAME.SECRET`. The name says which one account to look in."""

import dataclasses
import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Container, Iterable

from paddle_core.accounts import Account, Token
from paddle_proxy.base.refusals import Refusal

DAY = 86_400
DEFAULT_SECONDS = 90 * DAY
MAX_SECONDS = 366 * DAY
MAX_TOKENS = 50
LOGIN_NOTE = "login"
KUBECONFIG_NOTE = "kubeconfig"
# Well under MAX_TOKENS, so that a user's own kubeconfigs never leave them without room to sign in.
MAX_KUBECONFIGS = 20
# Starts the note of one that its user made in the console.
OWN_NOTE = "own: "
MAX_OWN = 10
CONSOLE_NOTE = "console"
MAX_SESSIONS = 10
_MAX_ALIKE = {KUBECONFIG_NOTE: MAX_KUBECONFIGS, CONSOLE_NOTE: MAX_SESSIONS}
INVITATION_NOTE, RESET_NOTE = LINK_NOTES = ("invitation", "password reset")

# A key with one of these purposes is hashed with it. So it is no bearer token, and serves no other purpose.
FOR_CONSOLE, FOR_PASSWORD, FOR_SIGN_UP = "console ", "password ", "sign-up "

_FORM = re.compile(r"paddle\.([-a-z0-9]{1,63})\.[-_A-Za-z0-9]{43}")
# Messages and log lines cut long texts short. What is left of a shorter secret than this gives little away.
_WHOLE_OR_CUT = re.compile(r"paddle\.([-a-z0-9]{1,63})\.[-_A-Za-z0-9]{12,}")


def digest(text: str, purpose: str = "") -> str:
    return hashlib.sha256((purpose + text).encode()).hexdigest()


def find(among: Iterable[Token], text: str, purpose: str = "") -> Token | None:
    wanted = digest(text, purpose).encode()
    return next((token for token in among if hmac.compare_digest(token.sha256.encode(), wanted)), None)


def owner(text: str) -> str | None:
    match = _FORM.fullmatch(text)
    return match[1] if match else None


def redact(text: str) -> str:
    """For text that goes to a log or an error: a token pasted into the wrong place must not."""
    return _WHOLE_OR_CUT.sub(r"paddle.\1.(hidden)", text)


def mint(name: str, seconds: int, note: str, purpose: str = "") -> tuple[str, Token]:
    """The token's text, which is shown once, and the record that is kept of it."""
    text, now = f"paddle.{name}.{secrets.token_urlsafe(32)}", int(time.time())
    return text, Token(digest(text, purpose), now, now + seconds, note)


def unexpired(account: Account) -> list[Token]:
    return [token for token in account.tokens if token.expires > time.time()]


def ends_with_password(token: Token) -> bool:
    """Whether it ends with the password: knowing that was enough to get it, or it is for setting one."""
    return token.note in (LOGIN_NOTE, KUBECONFIG_NOTE, CONSOLE_NOTE, *LINK_NOTES) or token.note.startswith(
        OWN_NOTE
    )


def without_notes(account: Account, notes: Container[str]) -> Account:
    return dataclasses.replace(account, tokens=tuple(one for one in account.tokens if one.note not in notes))


def with_token(account: Account, token: Token) -> Account:
    """Expired tokens go. At the cap the oldest sign-in makes room, but never a token made by hand."""
    if account.kind != "user" or account.state == "removing":
        raise Refusal(409, f'"{account.name}" is a team or is being removed, and cannot have tokens')
    kept = unexpired(account)
    alike = [one for one in kept if one.note == token.note]
    if token.note in _MAX_ALIKE and len(alike) >= _MAX_ALIKE[token.note]:
        kept.remove(alike[0])
    if token.note.startswith(OWN_NOTE) and sum(one.note.startswith(OWN_NOTE) for one in kept) >= MAX_OWN:
        raise Refusal(409, f"you have made {MAX_OWN} tokens here, the most allowed; revoke one first")
    if len(kept) >= MAX_TOKENS:
        oldest = next((one for one in kept if one.note in (LOGIN_NOTE, CONSOLE_NOTE)), None)
        if oldest is None:
            raise Refusal(
                409, f'"{account.name}" has {MAX_TOKENS} tokens, the most allowed; revoke one first'
            )
        kept.remove(oldest)
    return dataclasses.replace(account, tokens=(*kept, token))
