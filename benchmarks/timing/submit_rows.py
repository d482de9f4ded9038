"""The rows about submitting: a large package for the second time, and many jobs at once."""

import asyncio
import filecmp
import itertools
import os
import shutil
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import yaml

from paddle_core import homes, names
from paddle_core.kube.api import Object
from timing import benches, byte_counter
from timing.benches import Bench
from timing.command_rows import Command, paddlectl_with, time_interleaved
from timing.figures import Figure
from timing.wrk_load import Effort

_FILES, _PACKAGE_BYTES = 2000, 210 * 10**6
_JOBS = 100
_USER = "bob"
# This label marks the jobs of these rows, which share the namespace with those of other rows.
_LABEL = "benchmark"


def resubmit(bench: Bench, effort: Effort) -> Iterator[Figure]:
    root, kubeconfig = bench.folder.root / "resubmit", bench.folder.kubeconfig(_USER)
    package, cache, copy = root / "package", root / "cache", root / "copy"
    folders = bench.folder.storage / homes.HOMES / _USER / "jobs"
    store = bench.folder.storage / homes.SNAPSHOTS / _USER
    for number in range(_FILES):
        (file := package / f"{number // 100}/{number}").parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(os.urandom(_PACKAGE_BYTES // _FILES))

    def submit(name: str, config: Path = kubeconfig) -> Command:
        def command(_: int) -> list[str | Path]:
            with (package / "train.py").open("a") as script:
                script.write(f"print({name!r})\n")
            # Without this, one command would pay for writing out what the one before it left in memory.
            os.sync()
            arguments = ("submit", str(package), "--name", name, "--label", f"{_LABEL}=1", "-e", "true")
            return ["env", f"XDG_CACHE_HOME={cache}", *paddlectl_with(config, *arguments)]

        return command

    def copy_package(_: int) -> list[str | Path]:
        os.sync()
        return ["cp", "-r", package, copy]

    def run(command: Command) -> float:
        return time_interleaved(bench, [command], 1, warm_ups=0)[0]

    def clear() -> None:
        for folder in (store, cache, copy, *folders.glob("resubmit-*")):
            shutil.rmtree(folder, ignore_errors=True)

    run(lambda _: paddlectl_with(kubeconfig, "submit", str(package), "-e", "true", "--dry-run"))
    rounds = []
    for number in range(min(effort.rounds, 3)):
        clear()
        first, second = (run(submit(f"resubmit-{number}-{turn}")) for turn in (1, 2))
        (folder,) = folders.glob(f"resubmit-{number}-2-*")
        _require_copy(package, folder)
        rounds.append((first, second, run(copy_package)))
    first, second, plain_copy = (statistics.median(times) * 1000 for times in zip(*rounds, strict=True))
    note = (
        f"the working folder is whole when each submit returns; `cp -r` of the package, {plain_copy:.0f} ms"
    )
    yield Figure("a second submit of 210 MB: time", "ms", second, first, "the first", 0.2, note=note)

    # The relay would slow a submit down, so the bytes are counted on one that is not timed.
    url = bench.url("proxy")
    with byte_counter.relay_to(int(url.rpartition(":")[2])) as counter:
        relayed = root / "kubeconfig"
        relayed.write_text(kubeconfig.read_text().replace(url, f"https://127.0.0.1:{counter.port}"))
        run(submit("resubmit-counted", relayed))
    if not counter.sent:
        raise click.ClickException("the submit did not go through the relay")
    yield Figure("a second submit of 210 MB: sent", "MB", counter.sent / 10**6, None, "", 5)
    _delete_jobs(bench, 2 * len(rounds) + 1)
    clear()
    shutil.rmtree(root)


def submit_many(bench: Bench, effort: Effort) -> Iterator[Figure]:
    file, created = bench.folder.root / "many.yaml", 0
    jobs = [benches.job(f"many-{number:03}") for number in range(_JOBS)]
    for job in jobs:
        job["metadata"]["labels"] = {_LABEL: "1"}
    file.write_text(yaml.safe_dump_all(jobs))

    def after_clearing(words: Sequence[str | Path]) -> Command:
        def command(_: int) -> Sequence[str | Path]:
            nonlocal created
            _delete_jobs(bench, created)
            created = _JOBS
            return words

        return command

    commands = [
        after_clearing(paddlectl_with(bench.folder.kubeconfig(_USER), "submit", "-f", str(file))),
        after_clearing(bench.cluster.kubectl("cluster", "create", f"--namespace={_USER}", "-f", str(file))),
    ]
    ours, theirs = (seconds * 1000 for seconds in time_interleaved(bench, commands, min(effort.rounds, 5)))
    _delete_jobs(bench, created)
    bare = []
    for at_once in (1, 8):
        seconds, overtakes = asyncio.run(_create_directly(bench, jobs, at_once))
        _delete_jobs(bench, _JOBS)
        bare.append(f"{at_once} at a time, {seconds * 1000:.0f} ms with {overtakes} out of order")
    note = f"the creates alone, from a running program: {'; '.join(bare)}"
    yield Figure(
        "`submit -f` of 100 jobs", "ms", ours, theirs, "`kubectl create -f`, API server", 1, note=note
    )


async def _create_directly(bench: Bench, jobs: list[Object], at_once: int) -> tuple[float, int]:
    """Return the seconds taken, and how many jobs were stored before the one above them in the file."""
    slots = asyncio.Semaphore(at_once)
    async with bench.api() as api:

        async def create(job: Object) -> int:
            async with slots:
                stored = await api.call("POST", names.jobs_path(_USER), job)
            return int(stored["metadata"]["resourceVersion"])

        started = time.perf_counter()
        versions = await asyncio.gather(*map(create, jobs))
        seconds = time.perf_counter() - started
    return seconds, sum(later < earlier for earlier, later in itertools.pairwise(versions))


def _require_copy(package: Path, folder: Path) -> None:
    files = [file.relative_to(package) for file in package.rglob("*") if file.is_file()]
    if len(filecmp.cmpfiles(package, folder, files, shallow=False)[0]) != _FILES + 1:
        raise click.ClickException("the job's working folder differs from the package")


def _delete_jobs(bench: Bench, expected: int) -> None:
    """Delete the jobs of these rows, and fail unless there were that many."""

    async def delete() -> int:
        async with bench.api() as api:
            deleted = await api.call("DELETE", names.jobs_path(_USER), query={"labelSelector": _LABEL})
        return len(deleted["items"])

    if (count := asyncio.run(delete())) != expected:
        raise click.ClickException(f"{count} jobs were created, and not {expected}")
