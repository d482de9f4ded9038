"""How a command fails. The exit codes are documented, and scripts rely on them."""

from typing import Any

import click

from paddlectl.terminal import plain

JOB_FAILED = 5
JOB_KILLED = 6


class Failure(click.ClickException):
    exit_code = 1

    def format_message(self) -> str:
        return plain(self.message, keep="\n")


class Unreachable(Failure):
    exit_code = 3


class NotSignedIn(Failure):
    exit_code = 4


class TimedOut(Failure):
    exit_code = 7


class Refused(Failure):
    """The server's Status."""

    def __init__(self, code: int, status: dict[str, Any]) -> None:
        super().__init__(str(status.get("message") or f"the server answered {code}"))
        self.code = code
        self.reason = str(status.get("reason") or "")
        self.causes: list[dict[str, Any]] = (status.get("details") or {}).get("causes") or []
