"""Hands the user's terminal to a command in a pod, and takes it back."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator

from paddlecloud.jobs.remote_commands import Terminal

# This is the size of a terminal that cannot tell its own.
_DEFAULT_SIZE = os.terminal_size((80, 24))


def is_available() -> bool:
    return sys.platform != "win32" and all(file and file.isatty() for file in (sys.stdin, sys.stdout))


def describe() -> Terminal:
    return Terminal(os.environ.get("TERM") or "xterm", _read_size)


@contextlib.contextmanager
def passing_every_key() -> Iterator[None]:
    """Send each key as it is pressed, Ctrl-C too. The settings come back however the block ends."""
    if sys.platform == "win32" or not (sys.stdin and sys.stdin.isatty()):
        yield
        return
    import termios
    import tty

    settings = termios.tcgetattr(sys.stdin)
    # By default SIGTERM would end the process at once, with the terminal still raw.
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        tty.setraw(sys.stdin, termios.TCSANOW)
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, settings)
        signal.signal(signal.SIGTERM, handler)


def _read_size() -> os.terminal_size:
    for descriptor in (1, 0):
        with contextlib.suppress(OSError):
            if all(size := os.get_terminal_size(descriptor)):
                return size
    return _DEFAULT_SIZE
