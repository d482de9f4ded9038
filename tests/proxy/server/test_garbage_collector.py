import asyncio
import gc
import weakref
from types import SimpleNamespace

from paddle_proxy.server import garbage_collector


class Connection:
    def __init__(self):
        self.cycle = self


async def test_a_quiet_proxy_frees_cycles_without_reaching_the_threshold(monkeypatch):
    # The real calls would slow down or change the other tests in this process.
    collector = SimpleNamespace(
        set_threshold=lambda _: None, freeze=lambda: None, collect=lambda generation=0: gc.collect(generation)
    )
    monkeypatch.setattr(garbage_collector, "gc", collector)
    monkeypatch.setattr(garbage_collector, "_YOUNG_COLLECTION_SECONDS", 0)
    synced, freed = asyncio.Event(), asyncio.Event()
    synced.set()
    accounts = SimpleNamespace(all={}, informer=SimpleNamespace(synced=synced))
    running = asyncio.create_task(garbage_collector.run(SimpleNamespace(accounts=accounts)))
    gc.disable()
    try:
        await asyncio.sleep(0)
        weakref.finalize(Connection(), freed.set)
        assert not freed.is_set()
        async with asyncio.timeout(10):
            await freed.wait()
    finally:
        gc.enable()
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
