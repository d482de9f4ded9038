"""`log`, which hands values to a writer process through a pipe that never blocks.

The training process does not touch the disk, so a hung or full disk cannot hold it up. What is in the pipe
outlives the process, so no signal handler is needed. A line is short enough for the pipe to take it whole,
so threads, signal handlers and forked children need no lock.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import math
import os
import select
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from paddle_job import metric_writer

_MAX_NAME_LENGTH = 100
# A float holds every whole number up to this.
_MAX_STEP = 2**53
_PIPE_BYTES = 2**20
# Python names this request of Linux only from 3.10 on.
_F_SETPIPE_SZ = 1031
# Lines that wait for room in the pipe. Beyond this many, the oldest are dropped.
_MAX_BACKLOG = 20_000
_EXIT_SECONDS = 3
_PRINT_SECONDS = 5
_MAX_WARNINGS = 20
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}

# The shell ends at once and leaves the writer behind, so the program's own os.wait() never meets the writer.
# The writer ignores the signals that stop a job, and ends when the pipe has no more senders.
_LAUNCHER = 'trap "" HUP INT TERM; exec 3<&0; "$@" <&3 3<&- &'
_WRITER = "import sys; sys.path.append(sys.argv[1]); import paddle_job.metric_writer as w; w.run(sys.argv[2])"

_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode
_warned: set[str] = set()
_outputs: dict[str, _Pipe | _Printer] = {}


def log(values: Mapping[str, object] | None = None, /, step: object = None, **named: object) -> None:
    """Record numbers at a step, as in `log(step=10, loss=0.5)` or `log({"val/loss": 0.4}, step=10)`.

    A value is a number, or a tensor or an array of one element. Anything else is left out with a warning.
    This never raises an error and never waits for the disk. Outside a job it prints the values.
    """
    try:
        given = {**values, **named} if values is not None else named
        numbers = _read_values(given)
        if numbers:
            _find_output().send(_read_step(given.get("step") if step is None else step), numbers)
    except Exception as error:
        _warn(f"a call of log was left out because of a {type(error).__name__}")


def _read_values(given: Mapping[str, object]) -> dict[str, float]:
    numbers = {}
    for name, value in given.items():
        if value is None or name == "step":
            continue
        if not (isinstance(name, str) and 0 < len(name) <= _MAX_NAME_LENGTH and name.isprintable()):
            _warn(f"{name!r:.40} is left out: a name is 1 to {_MAX_NAME_LENGTH} printable characters")
        elif (number := _to_number(value)) is None:
            _warn(f"{name} is left out: its value, a {type(value).__name__}, is not one number")
        else:
            numbers[name] = number
    return numbers


def _read_step(step: object) -> float | None:
    if step is None:
        return None
    number = _to_number(step)
    if number is None or not abs(number) <= _MAX_STEP:
        _warn("a step is not a finite number, so its values follow on from the last ones")
        return None
    return int(number) if number.is_integer() else number


def _to_number(value: Any) -> float | None:
    try:
        if not hasattr(value, "item") and hasattr(value, "numpy"):
            # This is a tensor of TensorFlow, whose float() refuses the shape [1].
            value = value.numpy()
        # float() would warn about a tensor that has a gradient.
        scalar = value.item() if hasattr(value, "item") else value
        return None if isinstance(scalar, (str, bytes)) else float(scalar)
    except Exception:
        return None


def _warn(message: str) -> None:
    if message not in _warned and len(_warned) < _MAX_WARNINGS:
        _warned.add(message)
        _print(message)


def _print(message: str) -> None:
    with contextlib.suppress(Exception):
        sys.stderr.write(f"[paddle_job] {message}\n")


def _find_output() -> _Pipe | _Printer:
    if "current" not in _outputs:
        output: _Pipe | _Printer = _Printer()
        if folder := os.environ.get("PADDLE_CLOUD_METRICS_DIR"):
            try:
                output = _Pipe(Path(folder).absolute() / _name_file())
            except Exception as error:
                _warn(f"metrics are printed and not stored, because their writer cannot start: {error}")
        # Of threads that come here together, one wins.
        if _outputs.setdefault("current", output) is not output:
            output.close()
    return _outputs["current"]


def _name_file() -> str:
    def read(*names: str, default: str = "0") -> str:
        return next((os.environ[name] for name in names if os.environ.get(name, "").isdigit()), default)

    worker = f"{os.environ.get('PADDLE_CLOUD_ROLE', 'trainer')}-{read('PADDLE_CLOUD_RANK')}"
    local_rank = read("LOCAL_RANK", "PADDLE_LOCAL_RANK", "PADDLE_RANK_IN_NODE")
    attempt = read("PADDLE_CLOUD_ATTEMPT", default="1")
    return f"attempt-{attempt}.{worker}.{local_rank}.v{metric_writer.FORMAT}.jsonl"


def _encode_lines(step: float | None, numbers: Mapping[str, float]) -> Iterator[bytes]:
    values = {name: n if math.isfinite(n) else _NOT_FINITE[repr(n)] for name, n in numbers.items()}
    line = _encode({"step": step, "time": round(time.time(), 3), "values": values}).encode() + b"\n"
    if len(line) <= select.PIPE_BUF or len(numbers) == 1:
        yield line
    else:
        items = list(numbers.items())
        yield from _encode_lines(step, dict(items[: len(items) // 2]))
        yield from _encode_lines(step, dict(items[len(items) // 2 :]))


class _Pipe:
    """The way to a writer process. A forked child goes on using its parent's."""

    def __init__(self, path: Path) -> None:
        import fcntl  # Windows has none, and needs none to print.

        # The reading end stays open here too, so that the writer's death cannot raise SIGPIPE.
        self._unused_end, self._lines = os.pipe()
        self._replies, reply_end = os.pipe()
        self._identity = os.fstat(self._lines)
        self._backlog: deque[bytes] = deque(maxlen=_MAX_BACKLOG)
        self._next_check = 0.0
        with contextlib.suppress(OSError):
            fcntl.fcntl(self._lines, _F_SETPIPE_SZ, _PIPE_BYTES)
        os.set_blocking(self._lines, False)
        os.set_blocking(self._replies, False)
        # Without PYTHONPATH and the working folder, no file of the user's can stand in for a module.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        writer = [sys.executable, "-S", "-c", _WRITER, str(Path(__file__).absolute().parents[1]), str(path)]
        try:
            subprocess.run(
                ["/bin/sh", "-c", _LAUNCHER, "sh", *writer],
                stdin=self._unused_end,
                stdout=reply_end,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=environment,
                check=True,
            )
        finally:
            os.close(reply_end)

    def send(self, step: float | None, numbers: Mapping[str, float]) -> None:
        if not self._is_open():
            del _outputs["current"]
            _find_output().send(step, numbers)
            return
        self._send_backlog()
        for line in _encode_lines(step, numbers):
            if self._backlog or not self._write(line):
                if len(self._backlog) == _MAX_BACKLOG:
                    _warn("the storage does not keep up, so some points are dropped")
                self._backlog.append(line)
        if time.monotonic() > self._next_check:
            self._next_check = time.monotonic() + 1
            self._read_replies()

    def flush(self) -> None:
        """Wait a short while for the writer to store all that was sent."""
        if not self._is_open():
            return
        self._read_replies()
        self._backlog.append(metric_writer.FLUSH)
        deadline = time.monotonic() + _EXIT_SECONDS
        while time.monotonic() < deadline:
            self._send_backlog()
            if self._read_replies():
                return
            time.sleep(0.005)
        _warn("the storage does not answer, so the last points may be lost")

    def forget_unsent(self) -> None:
        self._backlog.clear()

    def close(self) -> None:
        for descriptor in (self._unused_end, self._lines, self._replies):
            os.close(descriptor)

    def _is_open(self) -> bool:
        """A program that closes every descriptor may have opened a file of its own under the same number."""
        try:
            return os.path.samestat(os.fstat(self._lines), self._identity)
        except OSError:
            return False

    def _send_backlog(self) -> None:
        while self._backlog:
            # Another thread may take the last line first.
            with contextlib.suppress(IndexError):
                if not self._write(line := self._backlog.popleft()):
                    self._backlog.appendleft(line)
                    return

    def _write(self, line: bytes) -> bool:
        try:
            os.write(self._lines, line)
        except BlockingIOError:
            return False
        return True

    def _read_replies(self) -> bool:
        """Print the writer's errors. Return whether it has flushed or died, so that waiting is of no use."""
        try:
            replies = os.read(self._replies, 65536).splitlines(keepends=True)
        except BlockingIOError:
            return False
        if not replies:
            _warn("metrics are not stored, because their writer has ended")
        for reply in replies:
            if reply != metric_writer.FLUSH:
                _warn(reply.decode(errors="replace").strip())
        return not replies or metric_writer.FLUSH in replies


class _Printer:
    """Prints the latest values every few seconds and at exit. It leaves no file behind."""

    def __init__(self) -> None:
        self._unprinted: dict[str, float] = {}
        self._step: float | None = None
        self._next_print = -math.inf

    def send(self, step: float | None, numbers: Mapping[str, float]) -> None:
        self._step = step
        self._unprinted.update(numbers)
        if time.monotonic() >= self._next_print:
            self.flush()

    def flush(self) -> None:
        values, self._unprinted = self._unprinted.copy(), {}
        self._next_print = time.monotonic() + _PRINT_SECONDS
        if values:
            words = [] if self._step is None else [f"step={self._step}"]
            _print(" ".join(words + [f"{name}={value:.6g}" for name, value in values.items()]))

    def forget_unsent(self) -> None:
        self._unprinted.clear()

    def close(self) -> None:
        self.forget_unsent()


@atexit.register
def _flush_at_exit() -> None:
    with contextlib.suppress(Exception):
        _outputs["current"].flush()


def _forget_unsent_in_child() -> None:
    for output in _outputs.values():
        output.forget_unsent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_unsent_in_child)
