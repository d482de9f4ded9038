"""Password hashing with Argon2. It runs off the event loop, and only a few hashes run at once."""

import asyncio
import contextlib
import secrets
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import argon2

from paddle_proxy.base.refusals import Refusal

MIN_LENGTH, MAX_LENGTH = 8, 1024
# Each hash takes 64 MiB and about 0.1 s of a core.
_THREADS = 2
_MAX_WAITING = 64

_T = TypeVar("_T")


class Passwords:
    def __init__(self) -> None:
        self._hasher = argon2.PasswordHasher()
        self._threads = ThreadPoolExecutor(_THREADS, "argon2")
        self._waiting = 0

    async def hash(self, password: str) -> str:
        if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
            raise Refusal(422, f"a password has {MIN_LENGTH} to {MAX_LENGTH} characters")
        return await self._run_in_thread(lambda: self._hasher.hash(_normalize(password)))

    async def verify(self, stored: str, password: str) -> bool:
        """Check a password against its stored hash.

        With no stored hash this takes just as long, so the time does not reveal who has an account.
        """

        def compare() -> bool:
            if not stored:
                self._hasher.hash(secrets.token_bytes())
                return False
            with contextlib.suppress(argon2.exceptions.Argon2Error, ValueError):
                return self._hasher.verify(stored, _normalize(password))
            return False

        return await self._run_in_thread(compare)

    async def _run_in_thread(self, work: Callable[[], _T]) -> _T:
        if self._waiting >= _MAX_WAITING:
            raise Refusal(429, "too many sign-ins are under way; try again shortly", retry_after=2)
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        finally:
            self._waiting -= 1


def _normalize(password: str) -> str:
    """Return the password in one Unicode form, since keyboards encode accented letters differently."""
    return unicodedata.normalize("NFKC", password)
