"""Rate limits, on a clock that the test moves."""

import asyncio
from types import SimpleNamespace

import pytest

from paddle_proxy.base import rate_limits
from paddle_proxy.base.rate_limits import Throttle
from paddle_proxy.base.refusals import Refusal


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(rate_limits, "time", clock)
    return clock


def waits(throttle, count, key="alice"):
    return [throttle.take(key) for _ in range(count)]


def test_a_burst_passes_and_then_each_is_told_how_long_to_wait():
    assert waits(Throttle(2, 3), 5) == [0, 0, 0, 0.5, 0.5]


def test_one_user_cannot_use_up_the_bucket_of_another():
    throttle = Throttle(1, 1)
    assert waits(throttle, 2) == waits(throttle, 2, "bob") == [0, 1]


@pytest.mark.parametrize(("idle", "expected"), [(0.25, [0.25]), (0.5, [0, 0.5]), (3600, [0, 0, 0, 0.5])])
def test_a_bucket_refills_steadily_up_to_the_burst_however_often_it_refused(clock, idle, expected):
    throttle = Throttle(2, 3)
    waits(throttle, 50)
    clock.now += idle
    assert waits(throttle, len(expected)) == expected


def test_what_is_given_back_can_be_taken_again_but_never_overfills():
    throttle = Throttle(1, 2)
    waits(throttle, 2)
    throttle.take("alice", -10)
    assert waits(throttle, 3) == [0, 0, 1]


def test_the_bucket_idle_longest_is_the_one_forgotten(monkeypatch):
    monkeypatch.setattr(rate_limits, "_MAX_KEYS", 2)
    throttle = Throttle(1, 1)
    for key in ("busy", "idle", "busy", "new"):
        throttle.take(key)
    assert (throttle.take("busy"), throttle.take("idle")) == (1, 0)


def test_a_refusal_is_a_429_that_says_what_to_do():
    throttle = Throttle(0.25, 1)
    throttle.admit("alice", "sign-ins")
    with pytest.raises(Refusal) as caught:
        throttle.admit("alice", "sign-ins")
    assert (caught.value.code, caught.value.message) == (429, "too many sign-ins; slow down and try again")


async def test_a_refusal_waits_longer_the_more_of_the_same_clients_are_waiting(monkeypatch):
    async def sleep(seconds):
        asked.append(seconds)
        await asyncio.sleep(0)

    asked, brake = [], rate_limits.RefusalDelay()
    monkeypatch.setattr(rate_limits, "asyncio", SimpleNamespace(sleep=sleep))
    await asyncio.gather(*(brake.hold(key) for key in ["alice"] * 2000 + ["bob"]))
    await brake.hold("alice")
    assert [asked[index] for index in (0, 99, 499, 1999, 2000, 2001)] == [0.25, 1, 5, 10, 0.25, 0.25]
