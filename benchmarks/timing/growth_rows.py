"""The rows about growth: what ten times the log lines, metric points or files cost in time and memory."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click

from paddle_core import names
from paddle_core.kube.api import Object
from timing import benches, page_reader, training_records
from timing.benches import Bench
from timing.figures import Figure
from timing.wrk_load import Effort, peak_megabytes, read_peak_megabytes

_TAIL = 10
# The client reports its own peak memory, because the figure from wait4 starts at its parent's peak.
_CLIENT = """
import atexit, pathlib, sys
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text(), file=sys.stderr))
from paddlectl.__main__ import main
main()
"""
# The job copies its files, so that it has as many to download, prints its lines, and waits to be killed.
_PROGRAM = """
import pathlib, shutil, sys, time
shutil.copytree("data", "out")
for step in range(int(sys.argv[1])):
    print(f"step {step} loss {1 / (step + 1):.6f} accuracy 0.9312")
sys.stdout.flush()
pathlib.Path("printed").touch()
time.sleep(3600)
"""


@dataclass(frozen=True)
class Size:
    lines: int
    steps: int
    files: int


@dataclass(frozen=True)
class Cost:
    seconds: float
    # The peaks, in megabytes. A page has no client, since no browser runs.
    proxy: float
    client: float | None = None


# A node keeps 10 MiB of a pod's log, timestamps included, which is little more than the larger job prints.
_SMALL, _LARGE = Size(10_000, 30_000, 500), Size(100_000, 300_000, 5000)
_SUBJECTS = {"lines": "log lines", "points": "metric points", "files": "files"}


class _Job:
    """Takes one job through what a user does with it, and records the cost of each operation."""

    def __init__(self, bench: Bench, name: str, size: Size) -> None:
        self._bench, self._name, self._size = bench, name, size
        self._folder = bench.folder.root / name
        # By the subject, and then by the operation.
        self.costs: dict[str, dict[str, Cost]] = {subject: {} for subject in _SUBJECTS}

    def measure(self) -> None:
        self._submit()
        self._read_log("live")
        self._run("kill", self._name)
        benches.wait_until("the job's end", lambda: self._stored()["status"]["phase"] == "Killed")
        self._read_log("archived")
        self._read_metrics()
        self._fetch_files()

    def _stored(self) -> Object:
        return self._bench.read(names.jobs_path("alice", self._name))

    def _workspace(self) -> str:
        return self._stored()["spec"]["trainer"]["workspace"].partition("/home/alice/")[2]

    def _submit(self) -> None:
        for number in range(self._size.files):
            (folder := self._folder / "code" / "data" / str(number // 100)).mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.txt").write_text(f"{self._name} {number}\n".ljust(1024))
        (self._folder / "code" / "train.py").write_text(_PROGRAM)
        flags = (f"--name={self._name}", "--image=python:3.12", f"--entry=python train.py {self._size.lines}")
        self.costs["files"]["`submit`"], _ = self._run("submit", str(self._folder / "code"), *flags)
        printed = self._bench.folder.storage / "home" / "alice" / self._workspace() / "printed"
        benches.wait_until("the job's output", printed.exists)
        last = f"step {self._size.lines - 1} "
        benches.wait_until("its last line", lambda: last in self._run("logs", self._name, "--tail=1")[1])

    def _read_log(self, kind: str) -> None:
        self._record("lines", f"`logs`, {kind}", ("logs", self._name), " loss ", self._size.lines)
        self._record("lines", f"`logs --tail`, {kind}", ("logs", self._name, f"--tail={_TAIL}"), "\n", _TAIL)

    def _read_metrics(self) -> None:
        steps, count = self._size.steps, len(training_records.METRICS)
        training_records.store_metrics(self._bench, self._stored(), *training_records.metric_file(steps))
        self._record("points", "`metrics`", ("metrics", self._name), f" {steps:,}\n", count)
        self._record("points", "`metrics -o csv`", ("metrics", self._name, "-o", "csv"), "\nloss,", steps)
        cookie = page_reader.sign_in_to_console(self._bench, "alice")
        with page_reader.connect(self._bench, "proxy", cookie) as get:
            self._reset_peak()
            seconds, page = get(f"/console/jobs/alice/{self._name}")
        _require(page.count('<path class="curve-'), count, "curves on the job's page")
        self.costs["points"]["the job's page"] = Cost(seconds, peak_megabytes(self._bench.pid("proxy")))

    def _fetch_files(self) -> None:
        files, target = self._size.files, self._folder / "download"
        self._record("files", "`ls -r`", ("ls", "-r", f"pfs:{self._workspace()}/out"), ".txt\n", files)
        self.costs["files"]["`download`"], _ = self._run("download", self._name, str(target))
        _require(len(list(target.rglob("*.txt"))), files, "downloaded files")

    def _record(
        self, subject: str, operation: str, arguments: tuple[str, ...], text: str, count: int
    ) -> None:
        """Record the cost of a command that must print `text` so many times."""
        self.costs[subject][operation], printed = self._run(*arguments)
        _require(printed.count(text), count, f"times {json.dumps(text)} from {operation}")

    def _reset_peak(self) -> None:
        Path(f"/proc/{self._bench.pid('proxy')}/clear_refs").write_text("5")

    def _run(self, *arguments: str) -> tuple[Cost, str]:
        folder = self._bench.folder
        environment = self._bench.command_environment() | {"XDG_CACHE_HOME": str(folder.root / "cache")}
        words = [sys.executable, "-c", _CLIENT, "--kubeconfig", str(folder.kubeconfig("alice")), *arguments]
        self._reset_peak()
        started = time.perf_counter()
        done = subprocess.run(words, capture_output=True, text=True, env=environment, check=False)
        seconds = time.perf_counter() - started
        if done.returncode:
            raise click.ClickException(f"paddlectl {' '.join(arguments)} failed: {done.stderr}")
        client = read_peak_megabytes(done.stderr)
        return Cost(seconds, peak_megabytes(self._bench.pid("proxy")), client), done.stdout


def _require(found: int, expected: int, what: str) -> None:
    if found != expected:
        raise click.ClickException(f"expected {expected:,} {what}, and found {found:,}")


def growth(_: Effort) -> Iterator[Figure]:
    with benches.start_bench(nodes=1) as bench:
        # The first job pays for what is loaded or compiled once, which would flatter the ratios.
        sizes = {"warm-up": Size(_TAIL, 10, 1), "small": _SMALL, "large": _LARGE}
        jobs = [_Job(bench, name, size) for name, size in sizes.items()]
        for job in jobs:
            job.measure()
    for subject, words in _SUBJECTS.items():
        yield from _compare(f"10 times the {words}", jobs[1].costs[subject], jobs[2].costs[subject])


def _compare(work: str, small: dict[str, Cost], large: dict[str, Cost]) -> Iterator[Figure]:
    times = {name: (small[name].seconds, large[name].seconds) for name in small}
    peaks = {f"{name}, proxy": (small[name].proxy, large[name].proxy) for name in small}
    for name in small:
        if (before := small[name].client) and (after := large[name].client):
            peaks[f"{name}, client"] = before, after
    yield _worst(f"{work}: time", "s", times)
    yield _worst(f"{work}: memory", "MB", peaks)


def _worst(work: str, unit: str, pairs: dict[str, tuple[float, float]]) -> Figure:
    """Report the pair that grew most, with all of them in the note."""
    small, large = max(pairs.values(), key=lambda pair: pair[1] / pair[0])
    note = "; ".join(f"{name}: {pair[0]:.3g} to {pair[1]:.3g} {unit}" for name, pair in sorted(pairs.items()))
    return Figure(work, unit, large, small, "the smaller job", 12, note=note)
