"""Times a revocation across two replicas, one user's effect on another, and the 503 after a crash."""

import itertools
import os
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox
from tests.faults import floods
from tests.support import replicas
from tests.support.apis import MERGE, create, idle, jobs_path, next_event, opened, refusal
from tests.support.people import Person
from tests.support.waiting import eventually

_PERIOD_SECONDS = 2


def report(what: str, figure: str) -> None:
    click.echo(f"| {what} | {figure} | load average {os.getloadavg()[0]:.1f} |")


def time_revocation(admin: Person, user: Person, second: replicas.Server) -> float:
    """Returns the time from the start of a revocation at one replica until a watch at each has ended."""
    tokens = f"/paddle/v1/users/{user.name}/tokens"
    issued = admin.request("POST", tokens, {}).json
    holder, path = replace(user, token=issued["token"]), f"{jobs_path(user.name)}?watch=true"
    with opened(holder, path) as first_watch, opened(second.seen_by(holder), path) as second_watch:
        began = time.monotonic()
        admin.request("DELETE", f"{tokens}/{issued['id']}")
        assert next_event(first_watch, "ERROR")["code"] == next_event(second_watch, "ERROR")["code"] == 401
        return time.monotonic() - began


def latencies(user: Person) -> Iterator[float]:
    """Yields the latencies of listing jobs on one connection, at most 40 times a second."""
    with closing(user.connect()) as connection:
        connection.connect()
        end = time.monotonic() + _PERIOD_SECONDS
        while (began := time.monotonic()) < end:
            connection.request("GET", jobs_path(user.name), headers={"Authorization": f"Bearer {user.token}"})
            response = connection.getresponse()
            response.read()
            assert response.status == 200
            yield time.monotonic() - began
            time.sleep(0.025)


def compare_latency(
    what: str, user: Person, load: Callable[[], AbstractContextManager[None]], rounds: int
) -> None:
    quiet: list[float] = []
    loaded: list[float] = []
    for _ in range(rounds):
        quiet += latencies(user)
        with load():
            loaded += latencies(user)
    before, during = statistics.median(quiet), statistics.median(loaded)
    report(what, f"{during / before:.2f} times: {during * 1000:.1f} ms against {before * 1000:.1f} ms")


@contextmanager
def steady_flood(user: Person, proxy: replicas.Server, connections: int) -> Iterator[None]:
    """Floods the proxy. The block starts once the user's burst is used up and every connection is open."""
    refused = proxy.metric("paddle_proxy_limited_total", limit="rate")
    with floods.flood(user, connections):
        eventually(lambda: proxy.metric("paddle_proxy_connections") >= connections, 60)
        eventually(lambda: proxy.metric("paddle_proxy_limited_total", limit="rate") > refused, 60)
        yield
    eventually(lambda: proxy.metric("paddle_proxy_connections") == 0)


@contextmanager
def stalled_watch(user: Person, cluster: Person) -> Iterator[None]:
    """Opens a watch that nobody reads. It has a backlog of 12 MB, and gets 5 more events a second."""
    numbers, ended = itertools.count(), threading.Event()

    def change(size: int) -> None:
        patch = {"metadata": {"annotations": {"ballast": str(next(numbers)).ljust(size)}}}
        assert cluster.request("PATCH", jobs_path(user.name, "large"), patch, MERGE).status == 200

    def trickle() -> None:
        while not ended.wait(0.2):
            change(100)

    with floods.unread_watches(user, 1), ThreadPoolExecutor(1) as pool:
        for _ in range(60):
            change(200_000)
        trickling = pool.submit(trickle)
        try:
            yield
        finally:
            ended.set()
        trickling.result()


def time_crash(sandbox: Sandbox, component: str, user: Person) -> None:
    sandbox.cluster.state.processes[component].send(signal.SIGKILL)
    times = []
    for _ in range(2):
        began = time.monotonic()
        refusal(user.request("POST", jobs_path(user.name), idle("lost")), 503)
        times.append((time.monotonic() - began) * 1000)
    report(f"a 503 after {component} is killed", f"{times[0]:.0f} ms, and the next in {times[1]:.0f} ms")
    sandbox.start(component)
    eventually(lambda: user.request("GET", jobs_path(user.name)).status == 200, 60)


@click.command()
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True, help="Pairs of periods.")
def main(rounds: int) -> None:
    with (
        tempfile.TemporaryDirectory() as temporary,
        Sandbox(Path(temporary) / "sandbox", nodes=NodeSettings(count=0)) as sandbox,
        replicas.replica(sandbox, Path(temporary)) as second,
    ):
        admin, cluster = Person.of(sandbox, "admin"), Person.of(sandbox, "cluster")
        times = [time_revocation(admin, Person.of(sandbox, "alice"), second) * 1000 for _ in range(20)]
        report("a revocation", f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")

        alice, bob = (second.seen_by(Person.of(sandbox, name)) for name in ("alice", "bob"))
        create(alice, "listed")
        create(bob, "large")
        for count in (50, 1000):
            what = f"latency beside a flood on {count} connections"
            compare_latency(what, alice, lambda count=count: steady_flood(bob, second, count), rounds)
        compare_latency("latency beside an unread watch", alice, lambda: stalled_watch(bob, cluster), rounds)
        for component in ("kube-apiserver", "etcd"):
            time_crash(sandbox, component, alice)


if __name__ == "__main__":
    main()
