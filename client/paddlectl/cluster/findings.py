"""The results of the doctor's checks."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

APPLY = "run `kubectl apply -k k8s/` from the release that this paddlectl belongs to"
_NAMED = 5


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "warn", "fail"]
    message: str
    fix: str = ""


def ok(message: str) -> Finding:
    return Finding("ok", message)


def warn(message: str, fix: str) -> Finding:
    return Finding("warn", message, fix)


def fail(message: str, fix: str) -> Finding:
    return Finding("fail", message, fix)


def join_first(things: Iterable[str]) -> str:
    """Name the first few. One fault can touch every tenant, and must still fit on a screen."""
    listed = sorted(set(things))
    more = f" and {len(listed) - _NAMED} more" if len(listed) > _NAMED else ""
    return ", ".join(listed[:_NAMED]) + more
