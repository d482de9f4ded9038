"""An edit that the watch brings is compiled away from the requests."""

import asyncio
import threading

from paddle_core import revisions
from paddle_proxy.policy import policy_store, rules
from paddle_proxy.services import case_runner


def live(version, line):
    files = policy_store.shipped_files() | {revisions.POLICY: line}
    return {"metadata": {"name": revisions.LIVE, "resourceVersion": str(version)}, "data": files}


async def test_the_loop_runs_while_an_edit_compiles_and_a_later_edit_wins(monkeypatch):
    loop, real = asyncio.get_running_loop(), rules.parse
    began, go_on, changed = asyncio.Event(), threading.Event(), asyncio.Event()
    threads, enforced = [], []

    def parse(text):
        threads.append(threading.current_thread())
        loop.call_soon_threadsafe(began.set)
        assert go_on.wait(5), "the loop is stalled"
        return real(text)

    def on_change():
        enforced.append(store.current.files[revisions.POLICY])
        changed.set()

    monkeypatch.setattr(rules, "parse", parse)
    store = policy_store.PolicyStore(None, on_change, case_runner.run)
    store.informer.synced.set()
    following = asyncio.create_task(store._follow_edits())
    store.informer.offer(live(1, "p, first, *, pods, get, allow"))
    await began.wait()
    store.informer.offer(live(2, "p, second, *, pods, get, allow"))
    go_on.set()
    await changed.wait()
    following.cancel()
    assert enforced == ["p, second, *, pods, get, allow"]
    assert threads[0] is not threading.current_thread()
