"""Password hashing."""

import asyncio
import threading

import argon2
import pytest

from paddle_proxy.accounts.passwords import Passwords
from paddle_proxy.base.refusals import Refusal


async def test_a_password_matches_however_its_accents_are_encoded():
    passwords = Passwords()
    stored = await passwords.hash("caf\u00e9 au lait")
    assert await passwords.verify(stored, "cafe\u0301 au lait")
    assert not await passwords.verify(stored, "cafe au lait")


@pytest.mark.parametrize("stored", ["", "not a hash", "$argon2id$v=19$broken"])
async def test_nothing_matches_a_missing_or_damaged_hash(stored):
    assert not await Passwords().verify(stored, stored)


@pytest.mark.parametrize("length", [7, 1025])
async def test_a_password_that_is_too_short_or_too_long_is_refused(length):
    with pytest.raises(Refusal, match="8 to 1024 characters"):
        await Passwords().hash("x" * length)


async def test_hashing_leaves_the_event_loop_free_and_a_flood_is_turned_away(monkeypatch):
    release, threads = threading.Event(), set()

    def held_up(_, password):
        threads.add(threading.current_thread())
        return "hash" if release.wait(15) else "the event loop was blocked"

    monkeypatch.setattr(argon2.PasswordHasher, "hash", held_up)
    passwords = Passwords()
    tasks = [asyncio.create_task(passwords.hash("long enough")) for _ in range(65)]
    with pytest.raises(Refusal, match="too many sign-ins"):
        await tasks.pop()
    release.set()
    assert set(await asyncio.gather(*tasks)) == {"hash"}
    assert len(threads) <= 2
    assert threading.current_thread() not in threads
