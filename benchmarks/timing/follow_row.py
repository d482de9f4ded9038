"""The row about a short job: from `paddlectl submit --follow` until that command exits."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from paddle_core import names
from timing import benches
from timing.command_rows import paddlectl_command, time_interleaved
from timing.figures import Figure
from timing.wrk_load import Effort

_IMAGE = "python:3.12-slim"


def follow(effort: Effort) -> Iterator[Figure]:
    rounds = effort.rounds * 3
    with benches.start_bench(nodes=1) as bench:
        (package := bench.folder.root / "package").mkdir()

        def submit(*folder: Path) -> list[str | Path]:
            return paddlectl_command(bench, "submit", *folder, "--image", _IMAGE, "-e", "true", "--follow")

        def submit_package(number: int) -> Sequence[str | Path]:
            (package / "train.py").write_text(f"print({number})\n")
            return submit(package)

        def run_bare_pod(number: int) -> Sequence[str]:
            # Users may not make pods, so the cluster's admin does, straight at the API server.
            name = f"bare-{number}"
            run = ("run", name, f"--image={_IMAGE}", "--restart=Never", "--command", "--", "true")
            wait = ("wait", f"pod/{name}", "--for=jsonpath={.status.phase}=Succeeded")
            commands = (shlex.join(bench.cluster.kubectl("cluster", *words)) for words in (run, wait))
            return ["sh", "-c", " && ".join(commands)]

        plain, packaged, bare = time_interleaved(
            bench, [lambda _: submit(), submit_package, run_bare_pod], rounds
        )
        phases = [job["status"]["phase"] for job in bench.read(names.jobs_path("alice"))["items"]]
        if phases != ["Succeeded"] * 2 * (rounds + 1):
            raise click.ClickException(f"the jobs should all have succeeded, and are {phases}")
    work, against = "`submit --follow` of `true`", "`kubectl run` and `kubectl wait`"
    yield Figure(work, "ms", plain * 1000, bare * 1000, against, 1.5)
    yield Figure(f"{work}, with a package", "ms", packaged * 1000, bare * 1000, against, 1.5)
