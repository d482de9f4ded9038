"""The exceptions that the SDK raises."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from paddle_core import retry_after
from paddle_core.problems import RULE_REASON


@dataclass(frozen=True)
class Problem:
    """One fault or warning in a job or a policy, with its place. Unknown parts are empty or 0."""

    message: str
    # The field as Kubernetes spells it, such as spec.env[0].name.
    field: str = ""
    file: str = ""
    line: int = 0
    column: int = 0
    # The text of that line.
    excerpt: str = ""
    # The argument of `submit` that set the field, if no file did.
    argument: str = ""

    def __str__(self) -> str:
        place = self.argument or ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        return ": ".join(filter(None, (place, "" if self.argument else self.field, self.message)))


class Error(Exception):
    """The base of every exception that the SDK raises."""

    def __init__(self, message: str, *, reason: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.reason = reason


class Invalid(Error):
    """A job or a policy has faults. `message` says what was not done, and `problems` lists the faults."""

    def __init__(self, message: str, problems: Iterable[Problem] = ()) -> None:
        super().__init__(message, reason="Invalid")
        self.problems = tuple(problems)

    def __str__(self) -> str:
        return "\n  ".join([self.message, *map(str, self.problems)])


class NotSignedIn(Error):
    """No account is set up, or the server does not accept its credentials."""


class Unreachable(Error):
    """The server cannot be reached, is not trusted, or is unavailable."""


class TimedOut(Error):
    """The time to wait ran out."""


class Refused(Error):
    """The server refused a request. `code` is the HTTP status, and `reason` is Kubernetes' word for it."""

    def __init__(self, message: str, code: int = 0, *, reason: str = "") -> None:
        super().__init__(message, reason=reason)
        self.code = code


class NotFound(Refused):
    """There is no such job, file or account."""

    def __init__(self, message: str, *, reason: str = "NotFound") -> None:
        super().__init__(message, 404, reason=reason)


class Throttled(Refused):
    """The server has too many requests, and asks for a pause of `seconds`, which may be 0."""

    def __init__(self, message: str, seconds: int, *, reason: str = "") -> None:
        super().__init__(message, 429, reason=reason)
        self.seconds = seconds


class RefusedWithCauses(Refused):
    """A refusal that lists its causes. Callers that know the user's files turn it into `Invalid`."""

    # The message without the causes.
    summary: str
    # Kubernetes StatusCauses, to which the proxy adds `file`, `line` and `column`.
    causes: list[dict[str, Any]]

    def by_key(self, headline: str) -> Refused:
        """Name each cause by the last key of its field, for a caller who set keys and has seen no file."""
        faults = (Problem(cause["message"], _name_field(cause)) for cause in self.causes)
        return Refused(f"{headline}: {'; '.join(map(str, faults))}", self.code, reason=self.reason)


def _name_field(cause: dict[str, Any]) -> str:
    """One of the admin's rules may be about a field that the caller did not set, so it keeps its path."""
    field: str = cause.get("field", "")
    return field if cause.get("reason") == RULE_REASON else _last_key(field)


def _last_key(field: str) -> str:
    """A key that holds a dot or a slash is spelled in brackets, as in `resources["amd.com/gpu"]`."""
    if field.endswith('"]'):
        return field.removesuffix('"]').rpartition('["')[2]
    return field.rpartition(".")[2]


def from_status(code: int, status: dict[str, Any], retry_after_header: str = "") -> Refused:
    """Build the exception for a Kubernetes Status."""
    message, reason = (
        str(status.get("message") or f"the server answered {code}"),
        str(status.get("reason") or ""),
    )
    details = status.get("details") or {}
    if code == 404:
        return NotFound(message, reason=reason or "NotFound")
    if code == 429:
        seconds = retry_after.parse(retry_after_header or str(details.get("retryAfterSeconds", "")))
        return Throttled(message, seconds, reason=reason)
    if not details.get("causes"):
        return Refused(message, code, reason=reason)
    refusal = RefusedWithCauses(message, code, reason=reason)
    refusal.summary, refusal.causes = details.get("summary", message), details["causes"]
    return refusal
