"""The `demo` and `examples` commands. Each runs real commands, and fails if one has an unexpected result."""

import re
import shlex
import tempfile
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import click

from paddle_sandbox import frameworks, hints
from paddle_sandbox.clusters import Cluster, run
from paddle_sandbox.errors import SandboxError
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.processes import Report
from paddle_sandbox.sandboxes import Sandbox

TYPO = """\
apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata:
  name: typo
spec:
  trainer:
    entrypoint: python train.py
    min-instanse: 2
    max-instance: 4
"""
RULE = "p, alice, alice, trainingjobs.paddlepaddle.org, delete, deny"


@dataclass(frozen=True)
class Terminal:
    """Shows commands as a person would type them, runs them, and shows what they print."""

    cluster: Cluster
    home: Path

    def heading(self, text: str) -> None:
        click.secho(f"\n{text}\n", bold=True)

    def show(self, user: str, line: str, printed: str = "", color: str | None = None) -> None:
        click.echo("  " + click.style(f"{user}$ ", fg="cyan") + click.style(line, bold=True))
        if printed.strip():
            click.secho(textwrap.indent(printed.rstrip(), "  "), fg=color)

    def enter(
        self, user: str, line: str, *, expect: str, refused: bool = False, retry_seconds: int = 0
    ) -> str:
        """Runs a command line, checks its result, and returns the output that was shown.

        If the result is not the expected one, the command is repeated for up to `retry_seconds`.
        """
        typed, _, target = line.partition(" > ")
        program, *arguments = shlex.split(typed)
        build = {"kubectl": self.cluster.kubectl, "paddlectl": self.cluster.paddlectl}[program]
        deadline = time.monotonic() + retry_seconds
        while True:
            result = run(build(user, *arguments), cwd=self.home, merged=not target)
            shown = result.stderr if target else result.stdout
            failed = result.returncode != 0
            as_expected = failed == refused and expect in result.stdout + (result.stderr or "")
            if as_expected or time.monotonic() > deadline:
                break
        if target:
            (self.home / target).write_text(result.stdout)
        self.show(user, line, shown, "red" if failed else None)
        if not as_expected:
            raise SandboxError(
                f"the demo went wrong: `{line}` should {'be refused' if refused else 'succeed'}"
                + (f" and say {expect!r}" if expect else "")
                + f". It exited with status {result.returncode} and printed the above."
            )
        return shown


def submit(terminal: Terminal, name: str, *, follow: bool = True) -> str:
    """Submits an example, and returns the job's working folder relative to the home."""
    copy_example(name, terminal.home)
    terminal.show("alice", f"cat {name}/job.yaml", example_manifest(name))
    flag, expect = (" --follow", "Succeeded") if follow else ("", "submitted")
    shown = terminal.enter("alice", f"paddlectl submit {name}{flag}", expect=expect)
    return str(re.findall(rf"jobs/{name}-\w+", shown)[0])


def download_model(terminal: Terminal, folder: str) -> None:
    terminal.enter("alice", f"paddlectl cp pfs:{folder}/result-0.json model.json", expect="")
    terminal.show("alice", "cat model.json", model := (terminal.home / "model.json").read_text())
    if '"world_size": 2' not in model:
        raise SandboxError("the demo went wrong: the two trainers did not learn that model together")


def tour(terminal: Terminal, no_nodes_reason: str | None) -> None:
    (terminal.home / "typo.yaml").write_text(TYPO)

    terminal.heading("1. Alice submits a folder: a pserver and two trainers learn y = 2*x0 - 3*x1 + 1.")
    folder = submit(terminal, "fit-a-line", follow=not no_nodes_reason)

    terminal.heading("2. She copies the model back. Plain kubectl sees the job too.")
    if no_nodes_reason:
        click.echo(f"  Skipped, because this sandbox has no nodes: {no_nodes_reason}")
    else:
        download_model(terminal, folder)
    terminal.enter("alice", "kubectl get trainingjobs", expect="fit-a-line")

    terminal.heading("3. She cannot run a Pod of her own.")
    terminal.enter("alice", "kubectl run shell --image=busybox", expect="Forbidden", refused=True)

    terminal.heading("4. Bob cannot look into her namespace.")
    terminal.enter("bob", "kubectl get trainingjobs -n alice", expect="Forbidden", refused=True)

    terminal.heading("5. A typo is explained, whichever client sends it.")
    terminal.enter("alice", "kubectl apply -f typo.yaml", expect='did you mean "min-instance"', refused=True)
    terminal.enter("alice", "paddlectl submit -f typo.yaml", expect="typo.yaml:8:5", refused=True)

    terminal.heading("6. The admin edits the policy, and the change needs no restart.")
    terminal.enter("alice", "kubectl auth can-i delete trainingjobs", expect="yes")
    terminal.enter("admin", "paddlectl admin policy get > policy.csv", expect="role:member")
    with (terminal.home / "policy.csv").open("a") as policy:
        print(RULE, file=policy)
    terminal.show("admin", f"echo '{RULE}' >> policy.csv")
    terminal.enter("admin", "paddlectl admin policy apply -f policy.csv", expect="")
    terminal.enter(
        "alice", "kubectl auth can-i delete trainingjobs", expect="no", refused=True, retry_seconds=3
    )
    terminal.enter("alice", "kubectl delete trainingjob fit-a-line", expect="Forbidden", refused=True)


@contextmanager
def _temporary_sandbox(nodes: NodeSettings, report: Report) -> Iterator[tuple[Terminal, str | None]]:
    """Yields a terminal on a new sandbox, and the reason if that sandbox has no nodes."""
    with (
        tempfile.TemporaryDirectory(prefix="paddle-demo-") as home,
        Sandbox(Path(home, "sandbox"), nodes=nodes, report=report) as sandbox,
    ):
        yield Terminal(sandbox.cluster, Path(home)), sandbox.no_nodes_reason


def run_demo(report: Report) -> None:
    with _temporary_sandbox(NodeSettings(), report) as (terminal, no_nodes_reason):
        tour(terminal, no_nodes_reason)
    click.secho("\nThat was the demo. Its sandbox is stopped and deleted.", bold=True)
    click.echo(f"To start one that keeps running:\n\n  {hints.sandbox_command('up')}")


def run_examples(report: Report) -> None:
    python = frameworks.fetch(frameworks.PADDLE, report)
    with _temporary_sandbox(NodeSettings(python=python), report) as (terminal, no_nodes_reason):
        if no_nodes_reason:
            raise SandboxError(f"the examples need nodes to run on: {no_nodes_reason}")
        for name, mode in (("paddle-pserver", "parameter-server"), ("paddle-collective", "collective")):
            terminal.heading(f"PaddlePaddle learns y = 2*x0 - 3*x1 + 1 in {mode} mode.")
            download_model(terminal, submit(terminal, name))
    click.secho("\nBoth jobs succeeded. Their sandbox is stopped and deleted.", bold=True)
    up = f"{hints.sandbox_command('up')} --python {shlex.quote(str(python))}"
    click.echo(f"To start one with PaddlePaddle that keeps running:\n\n  {up}")


def example_manifest(name: str) -> str:
    """Returns the job.yaml of a shipped example. The job has the same name as the example's folder."""
    return (resources.files("paddle_examples") / name / "job.yaml").read_text()


def copy_example(name: str, parent: Path) -> Path:
    """Copies a shipped example's folder into `parent`, as a user would have it on their own machine."""
    (folder := parent / name).mkdir()
    for file in (resources.files("paddle_examples") / name).iterdir():
        if file.is_file():
            (folder / file.name).write_bytes(file.read_bytes())
    return folder
