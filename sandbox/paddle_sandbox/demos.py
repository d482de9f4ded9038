"""A short tour with real commands, each of which must end as the tour says it will."""

import shlex
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import click

from paddle_sandbox import hints
from paddle_sandbox.clusters import Cluster, run
from paddle_sandbox.errors import SandboxError
from paddle_sandbox.processes import Report
from paddle_sandbox.sandboxes import Sandbox

JOB = """\
apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata:
  name: fit-a-line
spec:
  trainer:
    entrypoint: python train.py
    min-instance: 2
    max-instance: 4
"""
TYPO = JOB.replace("fit-a-line", "typo").replace("min-instance", "min-instanse")
RULE = "p, alice, alice, trainingjobs.paddlepaddle.org, delete, deny"


@dataclass(frozen=True)
class Terminal:
    """Shows commands as a person would type them, runs them, and shows what they print."""

    cluster: Cluster
    home: Path

    def heading(self, text: str) -> None:
        click.secho(f"\n{text}\n", bold=True)

    def show(self, person: str, line: str, printed: str = "", colour: str | None = None) -> None:
        click.echo("  " + click.style(f"{person}$ ", fg="cyan") + click.style(line, bold=True))
        if printed.strip():
            click.secho(textwrap.indent(printed.rstrip(), "  "), fg=colour)

    def enter(self, person: str, line: str, *, expect: str, refused: bool = False, patience: int = 0) -> None:
        """`patience` is for how many seconds to repeat a command whose outcome is about to change."""
        typed, _, target = line.partition(" > ")
        program, *arguments = shlex.split(typed)
        build = {"kubectl": self.cluster.kubectl, "paddlectl": self.cluster.paddlectl}[program]
        deadline = time.monotonic() + patience
        while True:
            result = run(build(person, *arguments), cwd=self.home)
            failed = result.returncode != 0
            as_expected = failed == refused and expect in result.stdout + result.stderr
            if as_expected or time.monotonic() > deadline:
                break
        if target:
            (self.home / target).write_text(result.stdout)
        self.show(person, line, ("" if target else result.stdout) + result.stderr, "red" if failed else None)
        if not as_expected:
            raise SandboxError(
                f"the demo went wrong: `{line}` should {'be refused' if refused else 'succeed'}"
                + (f" and say {expect!r}" if expect else "")
                + f". It exited with status {result.returncode} and printed the above."
            )


def tour(terminal: Terminal) -> None:
    (terminal.home / "job.yaml").write_text(JOB)
    (terminal.home / "typo.yaml").write_text(TYPO)

    terminal.heading("1. Alice submits a training job with plain kubectl.")
    terminal.show("alice", "cat job.yaml", JOB)
    terminal.enter("alice", "kubectl apply -f job.yaml", expect="fit-a-line created")
    terminal.enter("alice", "kubectl get trainingjobs", expect="fit-a-line")

    terminal.heading("2. She cannot run a Pod of her own.")
    terminal.enter("alice", "kubectl run shell --image=busybox", expect="Forbidden", refused=True)

    terminal.heading("3. Bob cannot look into her namespace.")
    terminal.enter("bob", "kubectl get trainingjobs -n alice", expect="Forbidden", refused=True)

    terminal.heading("4. A typo is explained, whichever client sends it.")
    terminal.enter("alice", "kubectl apply -f typo.yaml", expect='did you mean "min-instance"', refused=True)
    terminal.enter("alice", "paddlectl submit -f typo.yaml", expect="typo.yaml:8:5", refused=True)

    terminal.heading("5. The admin edits the policy, and it holds with no restart.")
    terminal.enter("alice", "kubectl auth can-i delete trainingjobs", expect="yes")
    terminal.enter("admin", "paddlectl admin policy get > policy.csv", expect="role:member")
    with (terminal.home / "policy.csv").open("a") as policy:
        print(RULE, file=policy)
    terminal.show("admin", f"echo '{RULE}' >> policy.csv")
    terminal.enter("admin", "paddlectl admin policy apply -f policy.csv", expect="")
    terminal.enter("alice", "kubectl auth can-i delete trainingjobs", expect="no", refused=True, patience=3)
    terminal.enter("alice", "kubectl delete trainingjob fit-a-line", expect="Forbidden", refused=True)


def run_demo(report: Report) -> None:
    with (
        tempfile.TemporaryDirectory(prefix="paddle-demo-") as home,
        Sandbox(Path(home, "sandbox"), report=report) as sandbox,
    ):
        tour(Terminal(sandbox.cluster, Path(home)))
    click.secho("\nThat was the demo. Its sandbox is stopped and deleted.", bold=True)
    click.echo(f"To start one that keeps running:\n\n  {hints.sandbox_command('up')}")
