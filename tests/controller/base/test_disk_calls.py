"""Blocking calls to the shared storage."""

import asyncio
import threading

import pytest

from paddle_controller.base import disk_calls


@pytest.mark.parametrize("turns", range(4))
async def test_a_cancellation_that_comes_just_as_a_disk_call_ends_is_not_lost(turns):
    threads = set(threading.enumerate())

    async def loop():
        await disk_calls.run(lambda: None)
        await asyncio.Future()

    task = asyncio.create_task(loop())
    await asyncio.sleep(0)
    for thread in set(threading.enumerate()) - threads:
        thread.join()
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task], timeout=2)
    assert task.cancelled()
