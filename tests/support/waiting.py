"""Waits for a condition instead of for a fixed time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def eventually(fn: Callable[[], T], timeout: float = 15.0) -> T:
    """Calls `fn` until it returns something true, and returns that. A failed assertion counts as "not yet".

    None is not true, so a function that only asserts must end with `return True`.
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            if result := fn():
                return result
            failure = AssertionError(f"the last result was {result!r}")
        except AssertionError as error:
            failure = error
        if time.monotonic() > deadline:
            raise AssertionError(f"still not so after {timeout} s: {failure}") from failure
        time.sleep(0.03)
