"""The proxy's one error type, which becomes a Kubernetes Status so that every client can show it."""

import json
import logging
import math
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, NotRequired, TypedDict

from paddle_core.kube.api import ApiError, UnreachableError
from paddle_core.problems import RULE_REASON, Problem

logger = logging.getLogger(__name__)

_REASONS = {422: "Invalid", 413: "RequestEntityTooLarge", 500: "InternalError", 504: "Timeout"}


class Cause(TypedDict):
    """A StatusCause. `file`, `line` and `column` are our additions, which other clients ignore."""

    reason: str
    message: str
    field: NotRequired[str]
    file: NotRequired[str]
    line: NotRequired[int]
    column: NotRequired[int]


class Refusal(Exception):
    """A request that is not carried out, with its HTTP status code and a reason for programs."""

    def __init__(
        self,
        code: int,
        message: str,
        *,
        reason: str = "",
        details: dict[str, Any] | None = None,
        retry_after: float = 0,
        summary: str = "",
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.reason = reason or _REASONS.get(code) or HTTPStatus(code).phrase.replace(" ", "")
        self.details = details or {}
        self.retry_after = math.ceil(retry_after)
        # The message without its causes. Only this is logged, because a cause may quote a user's value.
        self.summary = summary or ("the input is not valid" if self.causes else message)

    @property
    def causes(self) -> list[Cause]:
        return list(self.details.get("causes", ()))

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


def warning_header(text: str) -> str:
    """Build the value of a Warning header, which kubectl prints. It is UTF-8, as the API server's is."""
    printable = "".join(letter if letter.isprintable() else "?" for letter in text)
    return f"299 - {json.dumps(printable, ensure_ascii=False)}"


def cause(problem: Problem, file: str = "") -> Cause:
    result = Cause(reason=RULE_REASON if problem.from_rule else "FieldValueInvalid", message=problem.message)
    if problem.field:
        result["field"] = problem.field
    if file:
        result["file"] = file
    if problem.line:
        result["line"] = problem.line
    if problem.column:
        result["column"] = problem.column
    return result


def from_problems(code: int, summary: str, problems: Sequence[Problem], **details: str) -> Refusal:
    """Build a refusal that lists every problem, both in its message and as causes."""
    described = "; ".join(
        (f"line {problem.line}, column {problem.column}: " if problem.line else "")
        + Problem(problem.path, problem.message).describe()
        for problem in problems
    )
    causes = [cause(problem) for problem in problems]
    return Refusal(code, f"{summary}: {described}", details={**details, "causes": causes}, summary=summary)


def from_exception(error: Exception, request_id: str) -> Refusal:
    """Say what the caller may know about any error. The rest goes to the proxy's log."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, UnreachableError):
        return Refusal(503, f"{error}; try again shortly", retry_after=1)
    if isinstance(error, ApiError) and error.lost_etcd:
        return Refusal(503, "the Kubernetes API server cannot reach etcd; try again shortly", retry_after=1)
    if isinstance(error, ApiError):
        logger.error("the API server refused the proxy in request %s: %s", request_id, error)
        return Refusal(
            503, f"the API server refused the proxy itself ({error.code}); an admin can see why in its log"
        )
    logger.error("request %s failed", request_id, exc_info=error)
    return Refusal(500, f"the proxy failed; an admin can find request {request_id} in its log")
