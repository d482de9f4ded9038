"""A controller stops when it is told to, and is restarted when it cannot."""

import asyncio
import threading
from types import SimpleNamespace

import aiohttp
import pytest

from paddle_controller import disk_calls, leader_election
from paddle_core.kube import monitoring
from paddle_sandbox import ports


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


async def test_a_controller_that_neither_leads_nor_stands_by_fails_its_liveness_probe(monkeypatch):
    lease, leading, may_stop = {}, asyncio.Event(), asyncio.Event()

    async def find(_):
        return dict(lease) or None

    async def call(_, __, body):
        lease.update(body)
        return dict(lease)

    async def stubborn_work():
        leading.set()
        try:
            await asyncio.Future()
        finally:
            await may_stop.wait()

    monkeypatch.setattr(leader_election, "_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(leader_election, "_STUCK_SECONDS", 0.5)
    election, port = (
        leader_election.Election(SimpleNamespace(find=find, call=call), "me"),
        ports.choose(None, ()),
    )
    probes = monitoring.serving(
        monitoring.Address("127.0.0.1", port), election.why_not_ready, election.why_not_live
    )

    async def until_livez_is(status):
        async with asyncio.timeout(10), aiohttp.ClientSession() as session:
            while (await session.get(f"http://127.0.0.1:{port}/livez")).status != status:
                await asyncio.sleep(0.02)

    async with probes:
        task = asyncio.create_task(election.lead(stubborn_work))
        await leading.wait()
        await until_livez_is(200)
        lease["spec"] = {"holderIdentity": "another"}
        await until_livez_is(503)
        may_stop.set()
        await until_livez_is(200)
        task.cancel()
        await asyncio.wait([task])
