"""The `paddle-sandbox` command.

This module must load on every platform, so that it can say where a sandbox cannot run. Modules that need
Linux are imported only after the platform has been checked.
"""

import importlib
import platform
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from paddle_core import cli_errors
from paddle_sandbox import hints, kubernetes_versions
from paddle_sandbox.errors import SandboxError
from paddle_sandbox.folders import default_root
from paddle_sandbox.nodes.settings import NodeSettings

folder_option = click.option(
    "--dir",
    "root",
    type=click.Path(path_type=Path),
    default=default_root,
    show_default="$XDG_STATE_HOME/paddlecloud/sandbox",
    help="The folder that holds the sandbox's state, kubeconfigs and logs.",
)


def report(line: str) -> None:
    """Prints a line of progress. The work continues if the reader has closed the pipe, as `head` does."""
    try:
        click.secho(line, err=True, dim=True)
    except OSError:
        cli_errors.discard(sys.stderr.fileno())


@contextmanager
def _handle_failures() -> Iterator[None]:
    """Checks the platform, then turns every expected failure into a message and an exit status."""
    try:
        _check_platform()
        from paddle_sandbox import processes

        try:
            processes.raise_on_signals()
            yield
        except processes.Interrupted as interrupt:
            with suppress(OSError):  # The terminal may be gone.
                click.echo(" ".join(["Interrupted", *getattr(interrupt, "__notes__", ())]), err=True)
            sys.exit(128 + interrupt.number)
    except BrokenPipeError:
        raise  # click exits quietly on a broken pipe.
    except (SandboxError, OSError) as error:
        raise click.ClickException(str(error)) from None


@click.group(cls=cli_errors.MainGroup)
def main() -> None:
    """A real Kubernetes control plane with PaddleCloud on it, on this machine, without root."""


@main.command()
@folder_option
@click.option("--nodes", "count", type=click.IntRange(0, 100), help="How many nodes to run.  [default: 2]")
@click.option(
    "--cpus", type=click.IntRange(1, 4096), help="The CPUs that each node advertises.  [default: 8]"
)
@click.option(
    "--gpus", type=click.IntRange(0, 4096), help="The GPUs that each node advertises.  [default: 0]"
)
@click.option(
    "--python",
    type=lambda name: Path(shutil.which(name) or name),
    metavar="PATH",
    help="The interpreter that `python` runs in a pod.  [default: the sandbox's own]",
)
@click.option(
    "--kubernetes",
    type=click.Choice(list(kubernetes_versions.VERSIONS)),
    help=f"The version of Kubernetes that a new sandbox runs.  [default: {kubernetes_versions.DEFAULT}]",
)
def up(root: Path, kubernetes: str | None, **nodes: Any) -> None:
    """Start a sandbox, or repair a broken one, and return when it is ready.

    The options for the nodes are remembered for the next `up`. Changing one restarts the nodes, which fails
    the pods that are running.
    """
    began = time.monotonic()
    with _handle_failures():
        from paddle_sandbox.sandboxes import Sandbox

        given = {name: value for name, value in nodes.items() if value is not None}
        remembered = Sandbox(root).cluster.state.nodes if root.is_dir() else NodeSettings()
        sandbox = Sandbox(
            root, nodes=replace(remembered, **given), kubernetes=kubernetes, tied=False, report=report
        )
        sandbox.up()
        url = sandbox.cluster.state.url("proxy")
        click.secho(f"The sandbox is ready at {url} ({time.monotonic() - began:.1f} s).\n", bold=True)
        click.echo(hints.next_steps(sandbox.folder, sandbox.cluster.state.url("proxy")))


@main.command()
@folder_option
def down(root: Path) -> None:
    """Stop a sandbox. Its state stays for the next `up`."""
    with _handle_failures():
        from paddle_sandbox.sandboxes import Sandbox

        sandbox = Sandbox(root, report=report)
        if not sandbox.folder.lock.exists():
            click.echo(f"There is no sandbox in {sandbox.folder.root}, so nothing to stop.")
            return
        sandbox.down()
        click.echo(f"The sandbox is stopped. Its state stays in {sandbox.folder.root} until you delete it.")


@main.command()
@folder_option
def status(root: Path) -> None:
    """Show each component of a sandbox. Exits with 1 unless all are ready."""
    with _handle_failures():
        from paddle_sandbox.sandboxes import Sandbox

        sandbox = Sandbox(root)
        root = sandbox.folder.root
        start = hints.sandbox_command("up", root)
        if not sandbox.folder.lock.exists():
            raise SandboxError(f"there is no sandbox in {root}. Start one with: {start}")
        components = sandbox.status()
        rows = [
            (component.name, component.condition, component.pid or "-", component.url or "-")
            for component in components
        ]
        for name, condition, pid, url in [("COMPONENT", "STATE", "PID", "ADDRESS"), *rows]:
            click.echo(f"{name:<25} {condition:<11} {pid:<9} {url}")
        if any(component.condition != "ready" for component in components):
            click.echo(f"\nLogs are in {root / 'logs'}. Start what is missing with: {start}")
            sys.exit(1)


@main.command()
def demo() -> None:
    """Show a training job and the proxy with real kubectl, in a temporary sandbox."""
    with _handle_failures():
        from paddle_sandbox import demos

        demos.run_demo(report)


@main.command()
def examples() -> None:
    """Train the PaddlePaddle examples, in a temporary sandbox.

    The first run installs PaddlePaddle from PyPI into the cache.
    """
    with _handle_failures():
        from paddle_sandbox import demos

        demos.run_examples(report)


def _check_platform() -> None:
    if reason := _unsupported_reason():
        raise SandboxError(
            f"the sandbox cannot run here: {reason}.\n"
            "PaddleCloud itself can: see docs/install.md for using an existing Kubernetes cluster."
        )


def _unsupported_reason() -> str | None:
    system, machine = platform.system(), platform.machine()
    if (system, machine) != ("Linux", "x86_64"):
        return f"its Kubernetes servers are built for Linux on x86_64 only, and this is {system} on {machine}"
    if platform.libc_ver()[0] != "glibc":
        return "its programs need a Linux with glibc"
    for module in ("fcntl", "rattler"):
        try:
            importlib.import_module(module)
        except ImportError as error:
            return f"Python cannot import {module} ({error})"
    return None
