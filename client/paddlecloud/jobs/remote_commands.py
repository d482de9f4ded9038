"""Runs a command in a job's pod, in the job's working folder and with its environment."""

import io
import json
import os
import shlex
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import IO
from urllib.parse import urlencode

from paddle_core import job_pods
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, Unreachable
from paddlecloud.jobs import tunnels
from paddlecloud.jobs.tunnels import Tunnel

SHELL = "command -v bash >/dev/null && exec bash; exec sh"
# The command travels in a URL, and the proxy reads request lines of up to 8 KiB.
MAX_COMMAND_BYTES = 7000

# These are the channels of Kubernetes' protocol. A message on the last one names a channel that has ended.
_STDIN, _STDOUT, _STDERR, _STATUS, _RESIZE, _CLOSE = 0, 1, 2, 3, 4, 255
# The pod's start script saves its variables in this file just before it runs the job's command.
_ENVIRONMENT = "/dev/shm/.paddle-env"
_ENTER_JOB = f'[ ! -r {_ENVIRONMENT} ] || command . {_ENVIRONMENT}; cd "$TRAINER_PACKAGE" || exit 125; '
_RESIZE_CHECK_SECONDS = 0.2


@dataclass(frozen=True)
class CommandResult:
    """How a command in a job ended. Output that was sent to a file is not repeated here."""

    exit_code: int
    stdout: bytes
    stderr: bytes


@dataclass(frozen=True)
class Terminal:
    """The terminal that a command is given. `kind` is the value of $TERM."""

    kind: str
    read_size: Callable[[], os.terminal_size]


def capture(
    connection: Connection,
    job: TrainingJob,
    command: str | Sequence[str],
    worker: str | None = None,
    stdin: IO[bytes] | None = None,
    stdout: IO[bytes] | None = None,
    stderr: IO[bytes] | None = None,
) -> CommandResult:
    """Run a command to its end, and keep each output for which no file is given."""
    output, errors = io.BytesIO(), io.BytesIO()
    with start(connection, job, command, worker, has_input=stdin is not None) as tunnel:
        code = communicate(tunnel, stdin, stdout or output, stderr or errors)
    return CommandResult(code, output.getvalue(), errors.getvalue())


def start(
    connection: Connection,
    job: TrainingJob,
    command: str | Sequence[str],
    worker: str | None,
    *,
    has_input: bool,
    terminal: Terminal | None = None,
) -> Tunnel:
    """Start a shell line, or a program with its arguments."""
    words = _check_command(command)
    script = _ENTER_JOB + (f"export TERM={shlex.quote(terminal.kind)}; " if terminal else "") + 'exec "$@"'
    streams = ["stdout", "tty" if terminal else "stderr", *(["stdin"] if has_input else [])]
    query = [
        ("container", job_pods.CONTAINER),
        *((stream, "true") for stream in streams),
        *(("command", word) for word in ("/bin/sh", "-c", script, "sh", *words)),
    ]
    pod = tunnels.find_pod(connection, job, worker)
    tunnel = Tunnel(connection, job.namespace, pod, tunnels.EXEC, query)
    if terminal:
        threading.Thread(target=_send_sizes, args=(tunnel, terminal), daemon=True).start()
    return tunnel


def communicate(tunnel: Tunnel, stdin: IO[bytes] | None, stdout: IO[bytes], stderr: IO[bytes]) -> int:
    """Copy a started command's input and output until it ends, and return its exit code."""
    input_errors: list[Exception] = []
    if stdin is not None:
        threading.Thread(target=_send_input, args=(tunnel, stdin, input_errors), daemon=True).start()
    status = b""
    for channel, data in tunnel.receive():
        if channel == _STATUS:
            status += data
        elif file := {_STDOUT: stdout, _STDERR: stderr}.get(channel):
            file.write(data)
            file.flush()
    if input_errors:
        raise Error(f"cannot read the command's input: {input_errors[0]}")
    return _read_exit_code(status)


def _check_command(command: str | Sequence[str]) -> list[str]:
    words = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
    if not command or not all(isinstance(word, str) and "\0" not in word for word in words):
        raise Error("a command is a shell line or a list of words, not empty and with no NUL character")
    if len(urlencode([("command", word) for word in words], errors="replace")) > MAX_COMMAND_BYTES:
        raise Error(
            f"a command has at most {MAX_COMMAND_BYTES:,} bytes, once it is escaped for a URL;"
            " give a longer script to sh as its input"
        )
    return words


def _send_input(tunnel: Tunnel, stdin: IO[bytes], errors: list[Exception]) -> None:
    # A buffered file's `read` would hold back what it has until the chunk is full.
    read = getattr(stdin, "read1", stdin.read)
    try:
        while data := read(tunnels.CHUNK_BYTES):
            if not tunnel.send(_STDIN, data):
                return
    except Exception as error:
        errors.append(error)
        tunnel.close()
    else:
        tunnel.send(_CLOSE, bytes([_STDIN]))


def _send_sizes(tunnel: Tunnel, terminal: Terminal) -> None:
    sent = None
    while not tunnel.closed.is_set():
        if (size := terminal.read_size()) != sent:
            tunnel.send(_RESIZE, json.dumps({"Width": size.columns, "Height": size.lines}).encode())
            sent = size
        tunnel.closed.wait(_RESIZE_CHECK_SECONDS)


def _read_exit_code(message: bytes) -> int:
    """Read the Kubernetes Status that ends a command. Without one, nothing is known of the command."""
    try:
        status = json.loads(message)
    except ValueError:
        raise Unreachable(
            "the connection was cut before the command ended, and the command may still be running"
        ) from None
    if status.get("status") == "Success":
        return 0
    for cause in (status.get("details") or {}).get("causes") or ():
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    reason = status.get("message") or "it gave no reason; if this is a sandbox, its nodes run no commands"
    raise Error(f"the pod's node could not run the command: {reason}")
