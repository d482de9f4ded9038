"""The row about the controller: from a backlog of jobs to all of their pods made and placed."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import dataclass

import click

from paddle_core import names
from paddle_core.kube.api import Object
from paddle_core.kube.informer import Informer
from paddle_sandbox.nodes import registration
from paddle_sandbox.nodes.settings import NodeSettings
from timing import benches
from timing.benches import Bench
from timing.figures import Figure
from timing.wrk_load import Effort, cpu_seconds, peak_megabytes

_PODS = 4
# The nodes are only Node objects and their leases, with room for 4,400 pods. No kubelet listens on the port.
_NODES, _NO_PORT = NodeSettings(count=40, cpus=256), 1
_NAMESPACES = ("alice", "bob", "admin")
_PARTS = ("kube-apiserver", "etcd", "kube-controller-manager", "kube-scheduler", "controller")
_GIVE_UP_SECONDS = 600


@dataclass(frozen=True)
class _Run:
    jobs: int
    seconds: float
    megabytes: float
    cpu: dict[str, float]

    def describe(self) -> str:
        shares = ", ".join(f"{part} {used / sum(self.cpu.values()):.0%}" for part, used in self.cpu.items())
        return f"{self.jobs:,} jobs at {self.jobs / self.seconds:.1f} a second, with CPU shares of {shares}"


async def _place(bench: Bench, jobs: int) -> _Run:
    placed: set[str] = set()
    finished = asyncio.Event()

    def changed(_: Object | None, pod: Object | None) -> None:
        if pod:
            placed.add(pod["metadata"]["uid"])
            pod["spec"] = {}
        if len(placed) >= jobs * _PODS:
            finished.set()

    async with bench.api() as api:
        await registration.register(api, _NODES, _NO_PORT)
        pods = Informer(api, "/api/v1/pods", changed, fieldSelector="spec.nodeName!=")
        tasks = [
            asyncio.create_task(work) for work in (pods.run(), registration.keep_alive(api, _NODES, _NO_PORT))
        ]
        try:
            bench.sandbox.start("controller")
            before, started = {part: cpu_seconds(bench.pid(part)) for part in _PARTS}, time.monotonic()
            await asyncio.wait_for(finished.wait(), _GIVE_UP_SECONDS)
        except TimeoutError:
            raise click.ClickException(f"only {len(placed)} pods of {jobs * _PODS} were placed") from None
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
    cpu = {part: cpu_seconds(bench.pid(part)) - before[part] for part in _PARTS}
    return _Run(jobs, time.monotonic() - started, peak_megabytes(bench.pid("controller")), cpu)


def run(jobs: int) -> _Run:
    with benches.start_bench() as bench:
        bench.sandbox.stop("controller")
        bench.create(
            (names.jobs_path(_NAMESPACES[n % 3]), benches.job(f"job-{n}", _PODS)) for n in range(jobs)
        )
        return asyncio.run(_place(bench, jobs))


def controller(_: Effort) -> Iterator[Figure]:
    few, many = run(100), run(1000)
    note = f"{few.describe()}; {many.describe()}"
    yield Figure("controller, 1,000 jobs: time", "s", many.seconds, few.seconds, "100 jobs", 12, note=note)
    yield Figure("controller, 1,000 jobs: memory", "MB", many.megabytes, few.megabytes, "100 jobs", 12)
