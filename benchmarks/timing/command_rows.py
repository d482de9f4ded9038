"""The rows about whole commands: kubectl, and paddlectl."""

import filecmp
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import click

from paddle_sandbox import ports
from timing import benches
from timing.benches import Bench
from timing.figures import Figure
from timing.wrk_load import Effort, find_tool

# Prepares for a command and returns it, given the round's number.
Command = Callable[[int], Sequence[str | Path]]

_MEGABYTES = 1000
_NGINX = """
daemon off; master_process off; pid {root}/nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off; client_max_body_size 0; client_body_temp_path {root}/body;
    proxy_temp_path {root}/unused; fastcgi_temp_path {root}/unused;
    uwsgi_temp_path {root}/unused; scgi_temp_path {root}/unused;
    server {{
        listen 127.0.0.1:{port} ssl; ssl_protocols TLSv1.3;
        ssl_certificate {secrets}/paddle-proxy.crt; ssl_certificate_key {secrets}/paddle-proxy.key;
        root {root}; dav_methods PUT;
    }}
}}
"""


def time_interleaved(
    bench: Bench, commands: Sequence[Command], rounds: int, warm_ups: int = 1
) -> list[float]:
    """Return the median seconds of each command."""
    environment = bench.command_environment()
    times: dict[Command, list[float]] = {command: [] for command in commands}
    for number in range(warm_ups + rounds):
        for command in reversed(commands) if number % 2 else commands:
            words, started = command(number), time.perf_counter()
            done = subprocess.run(words, capture_output=True, text=True, env=environment, check=False)
            times[command].append(time.perf_counter() - started)
            if done.returncode:
                raise click.ClickException(f"{' '.join(map(str, words))} failed: {done.stderr}")
    return [statistics.median(samples[warm_ups:]) for samples in times.values()]


def paddlectl_command(bench: Bench, *arguments: str | Path) -> list[str | Path]:
    return paddlectl_with(bench.folder.kubeconfig("alice"), *arguments)


def paddlectl_with(kubeconfig: Path, *arguments: str | Path) -> list[str | Path]:
    return [Path(sys.executable).with_name("paddlectl"), "--kubeconfig", kubeconfig, *arguments]


def kubectl(bench: Bench, effort: Effort) -> Iterator[Figure]:
    def cold(person: str, *arguments: str) -> list[str]:
        shutil.rmtree(bench.folder.root / "cache" / person, ignore_errors=True)
        return bench.cluster.kubectl(person, *arguments)

    def get_command(person: str) -> Command:
        return lambda _: cold(person, "get", "tj", "--namespace=alice")

    def apply_command(person: str) -> Command:
        def command(number: int) -> list[str]:
            (file := bench.folder.root / "job.json").write_text(
                json.dumps(benches.job(f"by-{person}-{number}"))
            )
            return cold(person, "apply", "--namespace=bob", f"--filename={file}")

        return command

    for work, commands in (
        ("`kubectl get tj`, cold cache", (get_command("alice"), get_command("cluster"))),
        ("`kubectl apply`, cold cache", (apply_command("bob"), apply_command("cluster"))),
    ):
        ours, direct = time_interleaved(bench, commands, effort.rounds * 5)
        yield Figure(work, "ms", ours * 1000, direct * 1000, "API server", 1)


def paddlectl(bench: Bench, effort: Effort) -> Iterator[Figure]:
    commands: list[Command] = [
        lambda _: paddlectl_command(bench, "get", "jobs"),
        lambda _: bench.cluster.kubectl("alice", "get", "tj"),
        lambda _: [sys.executable, "-c", "import click, http.client, json, ssl, yaml"],
    ]
    ours, theirs, floor = (seconds * 1000 for seconds in time_interleaved(bench, commands, effort.rounds * 5))
    note = f"Python importing click, PyYAML and HTTPS alone, {floor:.0f} ms"
    yield Figure("`paddlectl get jobs`", "ms", ours, theirs, "`kubectl get tj`", 1.5, note=note)


def cp(bench: Bench, effort: Effort) -> Iterator[Figure]:
    (root := bench.folder.root / "nginx").mkdir()
    source, back, port = root / "source", root / "back", ports.choose(None, ())
    stored, served = bench.folder.storage / "home" / "alice" / "large", root / "large"
    block = os.urandom(10**6)
    with source.open("wb") as file:
        file.writelines(block for _ in range(_MEGABYTES))
    (config := root / "nginx.conf").write_text(
        _NGINX.format(root=root, port=port, secrets=bench.folder.secret(""))
    )
    curl = [
        find_tool("curl"),
        "-fsS",
        "--cacert",
        bench.folder.secret("ca.crt"),
        f"https://127.0.0.1:{port}/large",
    ]

    def writing_to(target: Path, words: Sequence[str | Path]) -> Command:
        def command(_: int) -> Sequence[str | Path]:
            target.unlink(missing_ok=True)
            # Without this, one command would pay for writing out what the one before it left in memory.
            os.sync()
            return words

        return command

    ways = {
        "up": (
            writing_to(stored, paddlectl_command(bench, "cp", source, "pfs:large")),
            writing_to(served, [*curl, "--upload-file", source]),
        ),
        "down": (
            writing_to(back, paddlectl_command(bench, "cp", "pfs:large", back)),
            writing_to(root / "fetched", [*curl, "--output", root / "fetched"]),
        ),
    }
    time_interleaved(bench, [lambda _: paddlectl_command(bench, "cp", "--help")], 1)
    with bench.run_server("nginx", [find_tool("nginx"), "-e", "stderr", "-c", str(config)], port):
        for way, commands in ways.items():
            ours, theirs = (
                _MEGABYTES / seconds
                for seconds in time_interleaved(bench, commands, min(effort.rounds, 3), warm_ups=0)
            )
            yield Figure(f"`paddlectl cp` of 1 GB, {way}", "MB/s", ours, theirs, "curl and nginx", 0.5, True)
    if not filecmp.cmp(source, back, shallow=False):
        raise click.ClickException("what came back differs from what was sent")
    shutil.rmtree(root)
    stored.unlink()
