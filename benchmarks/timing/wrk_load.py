"""Loads servers with wrk. They take turns, so that a change in the machine's speed affects all of them."""

import json
import os
import re
import shutil
import statistics
import tempfile
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from paddle_sandbox.clusters import output

_SCRIPT = Path(__file__).with_name("replay.lua")


@dataclass(frozen=True)
class Effort:
    rounds: int
    seconds: int


@dataclass(frozen=True)
class Result:
    rate: float
    median_ms: float
    longest_ms: float
    # The server's own processor time for one request.
    cpu_ms: float


def find_tool(name: str) -> str:
    if found := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
        return found
    raise click.ClickException(f"{name} is not installed; on Debian, run `apt-get install {name}`")


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid: int) -> float:
    return read_peak_megabytes(Path(f"/proc/{pid}/status").read_text())


def read_peak_megabytes(status: str) -> float:
    """Find the peak resident size in the text of a process's status file."""
    return int(re.findall(r"VmHWM:\s+(\d+) kB", status)[0]) * 1024 / 1e6


def request(path: str, token: str, body: object = None) -> str:
    """Return the text of a GET, or of a POST if there is a `body`."""
    data = "" if body is None else json.dumps(body)
    lines = [f"{'POST' if data else 'GET'} {path} HTTP/1.1", "Host: 127.0.0.1", "Accept: application/json"]
    lines += [f"Authorization: Bearer {token}"] if token else []
    lines += ["Content-Type: application/json", f"Content-Length: {len(data)}"] if data else []
    return "\r\n".join([*lines, "", data])


class Load:
    """The requests for one server. Each run continues from where the last one stopped."""

    def __init__(self, url: str, pid: int, requests: Iterable[str]) -> None:
        self._url, self._pid, self._requests = url, pid, deque(requests)

    def run(self, connections: int, seconds: int) -> Result:
        with tempfile.NamedTemporaryFile("w", newline="") as file:
            file.write("\0".join(self._requests))
            file.flush()
            options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", f"--script={_SCRIPT}"]
            before = cpu_seconds(self._pid)
            printed = output([find_tool("wrk"), *options, self._url, "--", file.name])
        *numbers, example = printed.splitlines()[-1].split(" ", 5)
        count, duration, median, longest, failed = map(float, numbers)
        if not count:
            raise click.ClickException(f"{self._url} answered nothing in {seconds} s; is the machine busy?")
        if failed:
            raise click.ClickException(f"{self._url}: {failed:.0f} of {count:.0f} requests failed: {example}")
        # Skip the requests that were sent but not answered, and the one that wrk takes to check the script.
        self._requests.rotate(-int(count) - connections - 1)
        cpu = cpu_seconds(self._pid) - before
        return Result(count / duration * 1e6, median / 1000, longest / 1000, cpu / count * 1000)


def run_interleaved(loads: Sequence[Load], connections: int, effort: Effort) -> list[Result]:
    """Return each load's medians over the rounds, after one second of warm-up for each."""
    for load in loads:
        load.run(connections, 1)
    runs: dict[Load, list[Result]] = {load: [] for load in loads}
    for number in range(effort.rounds):
        for load in reversed(loads) if number % 2 else loads:
            runs[load].append(load.run(connections, effort.seconds))
    return [
        Result(
            statistics.median(result.rate for result in results),
            statistics.median(result.median_ms for result in results),
            max(result.longest_ms for result in results),
            statistics.median(result.cpu_ms for result in results),
        )
        for results in runs.values()
    ]
