"""Keeps the short-lived token of a single sign-on valid, for every thread and process that shares it."""

import shlex
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paddlecloud.config import token_file
from paddlecloud.config.token_file import SsoGrant, StoredToken
from paddlecloud.errors import Error, NotSignedIn, Refused

# A token is renewed this long before it expires, so that a request that starts with it has time to end.
_MARGIN_SECONDS = 300
# A token that is still valid serves this long before a renewal that failed is tried again.
_RETRY_SECONDS = 30


@dataclass(frozen=True)
class SsoSignIn:
    """A single sign-on's place in the token file, and what was there when the settings were read."""

    config: Path
    server: str
    user: str
    stored: StoredToken


def login_command(server: str) -> str:
    return f"`paddlectl login {shlex.quote(server)} --sso`"


def read_answer(answer: dict[str, Any], server_time: float) -> StoredToken:
    """Read the proxy's answer with a token, or raise ValueError.

    The times are moved to this machine's clock, which may be hours off.
    """
    token, name, expires = answer.get("token"), answer.get("user"), answer.get("expires")
    refresh_token, namespace = answer.get("refresh_token") or "", answer.get("namespace") or ""
    if not (
        all(map(token_file.is_sendable, (token, name)))
        and all(isinstance(text, str) for text in (refresh_token, namespace))
        and isinstance(expires, int)
        and 0 < expires < 2**36
    ):
        raise ValueError
    lifetime = expires - server_time
    # The server's time is rounded down to a second.
    end = time.time() + lifetime - 1
    grant = SsoGrant(
        str(name), namespace, refresh_token, int(end - min(_MARGIN_SECONDS, lifetime / 2)), int(end)
    )
    return StoredToken(str(token), made_here=True, sso=grant)


class Renewer:
    """Gives the current token. `exchange` trades a refresh token for a new token at the proxy."""

    def __init__(self, sign_in: SsoSignIn, exchange: Callable[[str], StoredToken]) -> None:
        self._place = sign_in.config, sign_in.server, sign_in.user
        self._sign_in, self._exchange, self._stored = sign_in, exchange, sign_in.stored
        self._lock = threading.Lock()
        self._next_try = 0.0
        self._rejection: tuple[StoredToken, str] | None = None

    def current(self, refused: str = "") -> StoredToken:
        """Return a token that is not about to expire, and is not the one that the proxy has `refused`."""
        with self._lock:
            if self._is_due(refused):
                try:
                    self._renew(refused)
                except Error as error:
                    if isinstance(error, NotSignedIn) or not self._is_valid(refused):
                        raise
                    self._next_try = time.monotonic() + _RETRY_SECONDS
            return self._stored

    def _is_valid(self, refused: str) -> bool:
        grant = self._stored.sso
        return self._stored.token != refused and not (grant and grant.expires <= time.time())

    def _is_due(self, refused: str) -> bool:
        grant = self._stored.sso
        is_late = bool(grant and grant.refresh_token and grant.renew_at <= time.time())
        return not self._is_valid(refused) or (is_late and time.monotonic() >= self._next_try)

    def _renew(self, refused: str) -> None:
        with token_file.renewal_lock(self._sign_in.config):
            # Another process may have renewed the token, signed out or signed in again.
            if (stored := token_file.find(*self._place)) is None:
                raise self._ended("you have signed out")
            self._stored = stored
            if not self._is_due(refused):
                return
            if not (stored.sso and stored.sso.refresh_token):
                raise self._ended("your sign-in has ended")
            if self._rejection and self._rejection[0] == stored:
                raise self._ended(self._rejection[1])
            # A refresh token may work only once, so it is not spent unless its successor can be saved.
            token_file.save(*self._place, stored)
            try:
                renewed = self._exchange(stored.sso.refresh_token)
            except (NotSignedIn, Refused) as error:
                if isinstance(error, Refused) and (error.code == 429 or error.code >= 500):
                    raise
                self._rejection = stored, f"your sign-in was not renewed: {error.message}"
                raise self._ended(self._rejection[1]) from None
            token_file.save(*self._place, renewed)
            self._stored = renewed

    def _ended(self, cause: str) -> NotSignedIn:
        cause = cause.removesuffix("; sign in again")
        return NotSignedIn(f"{cause}; sign in again with {login_command(self._sign_in.server)}")
