"""The controller's work queue."""

import asyncio
import contextlib
import logging

import pytest

from paddle_controller.base.work_queue import WorkQueue
from paddle_core.kube.api import ApiError, UnreachableError


class Work:
    """Each piece of work waits until the test ends it, with an error or without."""

    def __init__(self):
        self.started = asyncio.Queue()

    async def __call__(self, key):
        ending = asyncio.get_running_loop().create_future()
        self.started.put_nowait((key, ending))
        await ending

    async def next(self, key):
        found, ending = await asyncio.wait_for(self.started.get(), 15)
        assert found == key
        return ending


@contextlib.asynccontextmanager
async def running(workers):
    work = Work()
    queue = WorkQueue(work, workers)
    task = asyncio.create_task(queue.run())
    try:
        yield queue, work
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


@pytest.fixture
def pauses(monkeypatch):
    """Records each pause that a queue asks for, and skips it."""
    asked, add_after = [], WorkQueue.add_after

    def at_once(queue, key, seconds):
        asked.append(seconds)
        add_after(queue, key, 0)

    monkeypatch.setattr(WorkQueue, "add_after", at_once)
    return asked


async def test_a_key_added_many_times_is_worked_on_once_in_its_first_place():
    async with running(1) as (queue, work):
        for key in "abaabc":
            queue.add(key)
        for key in "abc":
            (await work.next(key)).set_result(None)


async def test_a_key_added_during_its_work_runs_again_afterwards_and_holds_up_no_other():
    async with running(3) as (queue, work):
        queue.add("a")
        first = await work.next("a")
        queue.add("a")
        queue.add("b")
        await work.next("b")
        first.set_result(None)
        await work.next("a")


async def test_no_more_keys_are_worked_on_than_there_are_workers():
    async with running(2) as (queue, work):
        for key in "abc":
            queue.add(key)
        first, _ = await work.next("a"), await work.next("b")
        assert work.started.empty()
        first.set_result(None)
        await work.next("c")


async def test_pauses_after_failures_double_up_to_a_cap_and_start_afresh_after_a_success(pauses):
    async with running(1) as (queue, work):
        queue.add("a")
        for _ in range(11):
            (await work.next("a")).set_exception(UnreachableError("down"))
        (await work.next("a")).set_result(None)
        queue.add("a")
        (await work.next("a")).set_exception(UnreachableError("down"))
        await work.next("a")
    assert pauses == [0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 15, 15, 0.05]


@pytest.mark.parametrize(
    ("error", "levels"),
    [
        (ApiError(409, b"{}"), []),
        (ApiError(403, b"{}"), [logging.WARNING]),
        (UnreachableError("down"), [logging.WARNING]),
        (KeyError("a bug"), [logging.ERROR]),
    ],
)
async def test_any_failure_is_tried_again_and_logged_by_its_weight(pauses, caplog, error, levels):
    async with running(1) as (queue, work):
        queue.add("a")
        (await work.next("a")).set_exception(error)
        await work.next("a")
    assert [record.levelno for record in caplog.records if record.name == WorkQueue.__module__] == levels


async def test_a_later_timer_replaces_an_earlier_one():
    async with running(1) as (queue, work):
        queue.add_after("put off", 0)
        queue.add_after("put off", 3600)
        queue.add_after("brought forward", 3600)
        queue.add_after("brought forward", 0.01)
        await work.next("brought forward")


@pytest.mark.parametrize("turned_into", [None, UnreachableError("cut")])
async def test_no_worker_outlives_its_queue_even_if_its_work_swallows_the_cancellation(turned_into):
    begun = asyncio.Event()

    async def work(_):
        begun.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.sleep(0.01)
        if turned_into:
            raise turned_into

    before, queue = asyncio.all_tasks(), WorkQueue(work, 2)
    task = asyncio.create_task(queue.run())
    queue.add("a")
    await begun.wait()
    task.cancel()
    await asyncio.wait([task], timeout=5)
    assert asyncio.all_tasks() == before
