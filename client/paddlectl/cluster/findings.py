"""The results of the doctor's checks."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

APPLY = "run `kubectl apply -k k8s/` from the release that this paddlectl belongs to"
SETTINGS = "k8s/site/settings.env"
_NAMED = 5


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "skip", "warn", "fail"]
    message: str
    fix: str = ""


def ok(message: str) -> Finding:
    return Finding("ok", message)


def skip(message: str) -> Finding:
    """Report a check that has nothing to look at. It has not passed, and there is nothing to fix."""
    return Finding("skip", message)


def warn(message: str, fix: str) -> Finding:
    return Finding("warn", message, fix)


def fail(message: str, fix: str) -> Finding:
    return Finding("fail", message, fix)


def not_checked(why: str, fix: str) -> Finding:
    """Report a check that could not run, which has not passed."""
    return warn(f"not checked: {why}", fix)


def join_first(things: Iterable[str]) -> str:
    """Name the first few. One fault can touch every tenant, and must still fit on a screen."""
    listed = sorted(set(things))
    more = f" and {len(listed) - _NAMED} more" if len(listed) > _NAMED else ""
    return ", ".join(listed[:_NAMED]) + more
