"""Times a revocation across two replicas, what one user costs another, and the 503 after a crash."""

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


def revocation(admin: Person, user: Person, second: replicas.Server) -> float:
    """From the start of the request at one replica, until a watch at each has ended."""
    tokens = f"/paddle/v1/users/{user.name}/tokens"
    issued = admin.request("POST", tokens, {}).json
    here, path = replace(user, token=issued["token"]), f"{jobs_path(user.name)}?watch=true"
    with opened(here, path) as near, opened(second.seen_by(here), path) as far:
        began = time.monotonic()
        admin.request("DELETE", f"{tokens}/{issued['id']}")
        assert next_event(near, "ERROR")["code"] == next_event(far, "ERROR")["code"] == 401
        return time.monotonic() - began


def latencies(user: Person) -> Iterator[float]:
    """Of listing jobs on one connection, 40 times a second at most."""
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


def compare(
    what: str, user: Person, nuisance: Callable[[], AbstractContextManager[None]], rounds: int
) -> None:
    quiet: list[float] = []
    loud: list[float] = []
    for _ in range(rounds):
        quiet += latencies(user)
        with nuisance():
            loud += latencies(user)
    before, during = statistics.median(quiet), statistics.median(loud)
    report(what, f"{during / before:.2f} times: {during * 1000:.1f} ms against {before * 1000:.1f} ms")


@contextmanager
def steady_flood(user: Person, proxy: replicas.Server, connections: int) -> Iterator[None]:
    """Starts once the user's burst is spent and every connection is open."""
    refused = proxy.metric("paddle_proxy_limited_total", limit="rate")
    with floods.flood(user, connections):
        eventually(lambda: proxy.metric("paddle_proxy_connections") >= connections, 60)
        eventually(lambda: proxy.metric("paddle_proxy_limited_total", limit="rate") > refused, 60)
        yield
    eventually(lambda: proxy.metric("paddle_proxy_connections") == 0)


@contextmanager
def stalled_watch(user: Person, cluster: Person) -> Iterator[None]:
    """Starts once 12 MB of events have filled the buffers. Five more events a second follow."""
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


def crash(sandbox: Sandbox, part: str, user: Person) -> None:
    sandbox.cluster.state.processes[part].send(signal.SIGKILL)
    times = []
    for _ in range(2):
        began = time.monotonic()
        refusal(user.request("POST", jobs_path(user.name), idle("lost")), 503)
        times.append((time.monotonic() - began) * 1000)
    report(f"a 503 after {part} is killed", f"{times[0]:.0f} ms, and the next in {times[1]:.0f} ms")
    sandbox.start(part)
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
        times = [revocation(admin, Person.of(sandbox, "alice"), second) * 1000 for _ in range(20)]
        report("a revocation", f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")

        alice, bob = (second.seen_by(Person.of(sandbox, name)) for name in ("alice", "bob"))
        create(alice, "listed")
        create(bob, "large")
        for count in (50, 1000):
            what = f"latency beside a flood on {count} connections"
            compare(what, alice, lambda count=count: steady_flood(bob, second, count), rounds)
        compare("latency beside an unread watch", alice, lambda: stalled_watch(bob, cluster), rounds)
        for part in ("kube-apiserver", "etcd"):
            crash(sandbox, part, alice)


if __name__ == "__main__":
    main()
