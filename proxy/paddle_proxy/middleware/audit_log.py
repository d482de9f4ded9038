"""One JSON line for each request. It never holds a header or a body, and of a query only exec's command."""

import contextlib
import json
import logging
import os
import re
import shlex
import time
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import orjson

from paddle_proxy.accounts import tokens
from paddle_proxy.base import metrics
from paddle_proxy.base.calls import Call
from paddle_proxy.base.refusals import Refusal

logger = logging.getLogger(__name__)

_MAX_TEXT = 512
_MAX_COMMAND = 4096
_ID_TOKEN = re.compile(r"eyJ[-\w]{8,}\.eyJ[-\w]+\.[-\w]*")


class AuditLog:
    def __init__(self, path: Path | None) -> None:
        """Standard output when there is no path. A file is appended to, so truncation can rotate it."""
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600) if path else 1
        # While this is set the pipeline serves nothing, so that nothing is done unrecorded.
        self.failing = False

    def write(self, fields: dict[str, object]) -> None:
        line = tokens.redact(_ascii_json(fields)).encode() + b"\n"
        try:
            while line:
                line = line[os.write(self._file, line) :]
        except OSError as error:
            logger.error("cannot write the audit log (%s): %s", error.strerror, line.decode().strip())
        self.failing = bool(line)

    def is_writable(self) -> bool:
        """A replica that is not ready gets no request, whose line would show that the log has recovered."""
        if self.failing:
            Entry(self, "", "GET", "/readyz", reason="the audit log could not be written").write(503)
        return not self.failing


@dataclass
class Entry:
    """Filled in by each stage that the request passes."""

    log: AuditLog
    source: str
    method: str
    path: str
    user: str = ""
    token: str = ""
    groups: tuple[str, ...] = ()
    call: Call | None = None
    # For a call that names its object in the body.
    name: str = ""
    allowed: bool = False
    rule: str = ""
    reason: str = ""
    # The id of the request whose upstream call answered this one too.
    shared: str = ""
    # The id of the request for the console page that made this one.
    via: str = ""
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    started: float = field(default_factory=time.monotonic)
    written: bool = False

    def note(self, refusal: Refusal) -> None:
        # Only a refusal of the right to ask is a denial. An invalid job was still allowed to be sent.
        self.allowed &= refusal.code not in (401, 403, 429)
        self.reason = refusal.summary

    def write(self, status: int) -> None:
        """The first call counts: a stream's line is written as it opens."""
        if self.written:
            return
        self.written = True
        seconds = time.monotonic() - self.started
        metrics.count(self.call, status, seconds)
        call = self.call or Call("")
        self.log.write(
            {
                "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
                "id": self.id,
                "source": self.source,
                "user": self.user,
                "token": self.token,
                "method": self.method,
                "path": self.path[:_MAX_TEXT],
                "verb": call.verb,
                "resource": str(call.resource or ""),
                "namespace": call.namespace,
                "name": (self.name or call.name)[:_MAX_TEXT],
                "dryRun": "dryRun" in call.query,
                "decision": "allow" if self.allowed else "deny",
                "rule": self.rule,
                "reason": self.reason[:_MAX_TEXT],
                "status": status,
                "ms": round(seconds * 1000, 2),
                **({"shared": self.shared} if self.shared else {}),
                **({"via": self.via} if self.via else {}),
                **({"groups": self.groups} if self.groups else {}),
                **(_repeated(call) if call.repeated else {}),
            }
        )


def _ascii_json(fields: dict[str, object]) -> str:
    """orjson is faster, but escapes nothing past the control characters and refuses a lone surrogate."""
    with contextlib.suppress(TypeError):
        if (data := orjson.dumps(fields)).isascii() and b"\x7f" not in data:
            return data.decode()
    return json.dumps(fields, separators=(",", ":"))


def _repeated(call: Call) -> dict[str, str]:
    """Quoted as for a shell, so that each word's bounds show."""
    text = _ID_TOKEN.sub("(hidden)", shlex.join(value for _, value in call.repeated))
    return {call.repeated[0][0]: text if len(text) <= _MAX_COMMAND else f"{text[:_MAX_COMMAND]} (cut)"}
