"""`paddlectl exec`, `shell` and `port-forward`."""

import contextlib
import re
import sys
from collections.abc import Sequence

import click

from paddle_core.problems import quote
from paddlecloud.jobs import lookup, port_forwards, remote_commands, tunnels
from paddlecloud.jobs.port_forwards import LOOPBACK, PortForward
from paddlectl import job_arguments, options, raw_terminal, terminal

_worker = click.option(
    "-w", "--worker", metavar="POD", help="trainer-1, pserver-0, a rank or a pod's name. Default: trainer-0."
)


@click.command("exec", cls=options.Command)
@job_arguments.job()
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@_worker
@click.option(
    "-t/-T", "--tty/--no-tty", default=None, help="Give it a terminal. Default: if you are typing at one."
)
# Input is always passed on. This is here for those who type kubectl's -it.
@click.option("-i", "--stdin", is_flag=True, hidden=True, expose_value=False)
@options.namespace
def run_command(
    job: str, command: tuple[str, ...], worker: str | None, tty: bool | None, namespace: str | None
) -> None:
    """Run a command in a running job.

    It runs in the job's working folder, with the job's variables. It gets your input, and its exit code
    becomes paddlectl's. One word is a shell line, and with no COMMAND you get a shell.

    \b
      paddlectl exec mnist -- nvidia-smi
      paddlectl exec mnist -w trainer-1 -- 'ls output | wc -l'
    """
    line = command[0] if len(command) == 1 else command or remote_commands.SHELL
    sys.exit(_run(job, line, worker, tty, namespace))


@click.command(cls=options.Command)
@job_arguments.job()
@_worker
@options.namespace
def shell(job: str, worker: str | None, namespace: str | None) -> None:
    """Open a shell in a running job.

    It starts in the job's working folder, with the job's variables. It is bash if the image has that.
    """
    sys.exit(_run(job, remote_commands.SHELL, worker, None, namespace))


def _run(
    name: str, command: str | Sequence[str], worker: str | None, tty: bool | None, namespace: str | None
) -> int:
    connection = options.connect()
    job = lookup.get_job(connection, namespace or connection.default_namespace(), name)
    has_tty = raw_terminal.is_available() if tty is None else tty
    # A thread still waits for input when the command ends. In a buffered file, it would hold a lock that
    # Python needs in order to exit.
    stdin = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer) if sys.stdin else None
    with (
        remote_commands.start(
            connection,
            job,
            command,
            worker,
            has_input=stdin is not None,
            terminal=raw_terminal.describe() if has_tty else None,
        ) as tunnel,
        raw_terminal.passing_every_key() if has_tty else contextlib.nullcontext(),
    ):
        return remote_commands.communicate(tunnel, stdin, sys.stdout.buffer, sys.stderr.buffer)


def _parse_ports(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[tuple[int, int]]:
    pairs = []
    for text in texts:
        if not (match := re.fullmatch(r"(?:([0-9]{0,5}):)?([0-9]{1,5})", text)):
            raise click.BadParameter(f"write {quote(text)} as 6006, 16006:6006 or :6006")
        port_forwards.check_port(remote := int(match[2]), "the job's port")
        pairs.append((remote if match[1] is None else int(match[1] or 0), remote))
    return pairs


@click.command("port-forward", cls=options.Command)
@job_arguments.job()
@click.argument("ports", nargs=-1, required=True, metavar="[LOCAL:]PORT...", callback=_parse_ports)
@_worker
@options.namespace
def port_forward(job: str, ports: list[tuple[int, int]], worker: str | None, namespace: str | None) -> None:
    """Reach a running job's port from this machine.

    It listens on 127.0.0.1 only, until you press Ctrl-C or the job ends.

    \b
      paddlectl port-forward mnist 6006
      paddlectl port-forward mnist 16006:6006 :8080    # :8080 takes any free port
    """
    connection = options.connect()
    state = lookup.get_job(connection, namespace or connection.default_namespace(), job)
    tunnels.require_access(connection, state.namespace, tunnels.PORT_FORWARD)
    pod = tunnels.find_pod(connection, state, worker)
    with contextlib.ExitStack() as stack:
        forwards = [
            stack.enter_context(PortForward(connection, state, worker, remote, port_forwards.listen(local)))
            for local, remote in ports
        ]
        for forward, (_, remote) in zip(forwards, ports, strict=True):
            terminal.echo(f"Forwarding {LOOPBACK}:{forward.port} to port {remote} of {pod}")
        port_forwards.wait_for_first(forwards)
    terminal.note(f"{job} has ended.")
