"""Bearer tokens, which have the form `paddle.NAME.SECRET`. NAME says which account holds the token's hash."""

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
# The proxy is not told when an identity provider deletes a person, so their tokens last no longer than this.
MAX_SSO_SECONDS = 90 * DAY
MAX_TOKENS = 50
LOGIN_NOTE = "login"
KUBECONFIG_NOTE = "kubeconfig"
# This is well under MAX_TOKENS, so that a user's own kubeconfigs never leave them without room to sign in.
MAX_KUBECONFIGS = 20
# The note of a token that a user made for themselves starts with this.
OWN_NOTE = "own: "
MAX_OWN = 10
CONSOLE_NOTE = "console"
MAX_SESSIONS = 10
_MAX_BY_NOTE = {KUBECONFIG_NOTE: MAX_KUBECONFIGS, CONSOLE_NOTE: MAX_SESSIONS}
INVITATION_NOTE, RESET_NOTE = LINK_NOTES = ("invitation", "password reset")

# A token with one of these purposes is hashed together with it. So it does not work as a bearer token, or for
# any other purpose.
FOR_CONSOLE, FOR_PASSWORD, FOR_SIGN_UP = "console ", "password ", "sign-up "

_TOKEN = re.compile(r"paddle\.([-a-z0-9]{1,63})\.[-_A-Za-z0-9]{43}")
# Messages and log lines truncate long texts. Fewer than 12 characters of a secret give little away.
_WHOLE_OR_TRUNCATED_TOKEN = re.compile(r"paddle\.([-a-z0-9]{1,63})\.[-_A-Za-z0-9]{12,}")


def digest(text: str, purpose: str = "") -> str:
    return hashlib.sha256((purpose + text).encode()).hexdigest()


def find(tokens: Iterable[Token], text: str, purpose: str = "") -> Token | None:
    """Return the record whose hash matches the token's text, if there is one."""
    wanted = digest(text, purpose).encode()
    return next((token for token in tokens if hmac.compare_digest(token.sha256.encode(), wanted)), None)


def owner(text: str) -> str | None:
    """Return the account name in a token, or None if the text is not one of our tokens."""
    match = _TOKEN.fullmatch(text)
    return match[1] if match else None


def redact(text: str) -> str:
    """Hide the secret of each token in text that goes to a log or an error. A user may paste one anywhere."""
    return _WHOLE_OR_TRUNCATED_TOKEN.sub(lambda match: f"paddle.{match[1]}.(hidden)", text)


def mint(name: str, seconds: int, note: str, purpose: str = "") -> tuple[str, Token]:
    """Make a token. Return its text, which is shown once, and the record to store."""
    text, now = f"paddle.{name}.{secrets.token_urlsafe(32)}", int(time.time())
    return text, Token(digest(text, purpose), now, now + seconds, note)


def unexpired(account: Account) -> list[Token]:
    return [token for token in account.tokens if token.expires > time.time()]


def ends_with_password(token: Token) -> bool:
    """Return whether a change of password revokes the token.

    It does if the password was enough to get the token, or if the token is for setting a password.
    """
    return token.note in (LOGIN_NOTE, KUBECONFIG_NOTE, CONSOLE_NOTE, *LINK_NOTES) or token.note.startswith(
        OWN_NOTE
    )


def without_notes(account: Account, notes: Container[str]) -> Account:
    return dataclasses.replace(
        account, tokens=tuple(other for other in account.tokens if other.note not in notes)
    )


def no_password(account: Account) -> Refusal:
    return Refusal(409, f'"{account.name}" signs in through an organisation, and cannot have a password')


def with_token(account: Account, token: Token) -> Account:
    """Return the account with `token` added, and without its expired tokens.

    At the limit, the oldest login token or session makes room. A token that was made by hand never does.
    """
    if account.kind != "user" or account.state == "removing":
        raise Refusal(409, f'"{account.name}" is a team or is being removed, and cannot have tokens')
    if account.sso and token.note in LINK_NOTES:
        raise no_password(account)
    if account.sso and token.expires - token.created > MAX_SSO_SECONDS:
        days = MAX_SSO_SECONDS // DAY
        raise Refusal(
            422, f"a token lasts at most {days} days for a user who signs in through an organisation"
        )
    kept = unexpired(account)
    same_note = [other for other in kept if other.note == token.note]
    if token.note in _MAX_BY_NOTE and len(same_note) >= _MAX_BY_NOTE[token.note]:
        kept.remove(same_note[0])
    if token.note.startswith(OWN_NOTE) and sum(other.note.startswith(OWN_NOTE) for other in kept) >= MAX_OWN:
        raise Refusal(409, f"you have made {MAX_OWN} tokens here, the most allowed; revoke one first")
    if len(kept) >= MAX_TOKENS:
        oldest = next((other for other in kept if other.note in (LOGIN_NOTE, CONSOLE_NOTE)), None)
        if oldest is None:
            raise Refusal(
                409, f'"{account.name}" has {MAX_TOKENS} tokens, the most allowed; revoke one first'
            )
        kept.remove(oldest)
    return dataclasses.replace(account, tokens=(*kept, token))
