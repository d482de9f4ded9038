"""Ctrl-C, SIGTERM and a closed terminal, as one exception that cannot strike at a bad moment."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def raise_on_signals() -> None:
    def interrupt(number: int, frame: FrameType | None) -> None:
        # An impatient second Ctrl-C must not cut the clean-up short.
        for each in SIGNALS:
            signal.signal(each, lambda number, frame: None)
        raise Interrupted(number)

    for number in SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, interrupt)


@contextmanager
def deferred() -> Iterator[None]:
    """Holds the signals back until the block ends. Children would inherit a signal mask."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    handlers = {each: signal.signal(each, lambda number, frame: caught.append(number)) for each in SIGNALS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
