"""A refusal, in the form that Kubernetes clients can show."""

import json
import math
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from paddle_core.problems import Problem

_REASONS = {422: "Invalid", 413: "RequestEntityTooLarge", 500: "InternalError", 504: "Timeout"}


class Refusal(Exception):
    def __init__(
        self,
        code: int,
        message: str,
        *,
        reason: str = "",
        details: dict[str, Any] | None = None,
        retry_after: float = 0,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.reason = reason or _REASONS.get(code) or HTTPStatus(code).phrase.replace(" ", "")
        self.details = details or {}
        self.retry_after = math.ceil(retry_after)

    @property
    def summary(self) -> str:
        """The message less its causes, which may quote a value that is not for a log."""
        return self.message.partition(": ")[0] if "causes" in self.details else self.message

    def status(self) -> dict[str, Any]:
        details = self.details | ({"retryAfterSeconds": self.retry_after} if self.retry_after else {})
        # A client that shows each cause itself needs the rest of the message, and must not cut it out.
        details |= {"summary": self.summary} if "causes" in details else {}
        return {
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "code": self.code,
            "reason": self.reason,
            "message": self.message,
            **({"details": details} if details else {}),
        }


def warning(text: str) -> str:
    """The value of a Warning header, which kubectl prints."""
    printable = "".join(letter if " " <= letter <= "~" else "?" for letter in text)
    return f"299 - {json.dumps(printable)}"


def cause(problem: Problem, file: str = "") -> dict[str, Any]:
    """A StatusCause. `file`, `line` and `column` are our additions, which other clients pass over."""
    fields = {"field": problem.field, "file": file, "line": problem.line, "column": problem.column}
    return {"reason": "FieldValueInvalid", "message": problem.message} | {
        k: v for k, v in fields.items() if v
    }


def listing(code: int, headline: str, problems: Sequence[Problem], **details: str) -> Refusal:
    """A refusal with every cause, both in its message and as data."""
    described = "; ".join(
        (f"line {problem.line}, column {problem.column}: " if problem.line else "")
        + Problem(problem.path, problem.message).describe()
        for problem in problems
    )
    causes = [cause(problem) for problem in problems]
    return Refusal(code, f"{headline}: {described}", details={**details, "causes": causes})
