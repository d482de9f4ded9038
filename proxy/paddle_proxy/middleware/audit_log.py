"""The audit log, with one JSON line for each entry.

A line never holds a header or a body. Of a query, it holds only a tunnel's command or ports.
"""

import contextlib
import json
import logging
import os
import re
import shlex
import time
from datetime import UTC, datetime
from pathlib import Path

import orjson

from paddle_proxy.accounts import tokens
from paddle_proxy.base import metrics
from paddle_proxy.base.audit import AuditEntry
from paddle_proxy.base.calls import Call

logger = logging.getLogger(__name__)

_MAX_TEXT = 512
_MAX_COMMAND = 4096
_ID_TOKEN = re.compile(r"eyJ[-\w]{8,}\.eyJ[-\w]+\.[-\w]*")


class AuditLog:
    def __init__(self, path: Path | None) -> None:
        """Write to `path`, or to standard output. A file is appended to, so truncating it rotates it."""
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600) if path else 1
        self.failing = False

    def record(self, entry: AuditEntry, status: int) -> None:
        seconds = time.monotonic() - entry.started
        if not entry.via:
            metrics.count(entry.call, status, seconds)
        call = entry.call or Call("")
        self.write(
            {
                "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
                "id": entry.id,
                "source": entry.source,
                "user": entry.user,
                "token": entry.token,
                "method": entry.method,
                "path": entry.path[:_MAX_TEXT],
                "verb": call.verb,
                "resource": str(call.resource or ""),
                "namespace": call.namespace,
                "name": (entry.name or call.name)[:_MAX_TEXT],
                "dryRun": entry.dry_run or "dryRun" in call.query,
                "decision": "allow" if entry.allowed else "deny",
                "rule": entry.rule,
                "reason": entry.reason[:_MAX_TEXT],
                "status": status,
                "ms": round(seconds * 1000, 2),
                **({"shared": entry.shared} if entry.shared else {}),
                **({"via": entry.via} if entry.via else {}),
                **({"groups": entry.groups} if entry.groups else {}),
                **(_tunnel_arguments(call) if call.repeated else {}),
            }
        )

    def write(self, fields: dict[str, object]) -> None:
        line = tokens.redact(_ascii_json(fields)).encode() + b"\n"
        try:
            while line:
                line = line[os.write(self._file, line) :]
        except OSError as error:
            logger.error("cannot write the audit log (%s): %s", error.strerror, line.decode().strip())
        self.failing = bool(line)

    def is_writable(self) -> bool:
        """Try a line if the log is failing. An unready replica gets no request whose line would try it."""
        if self.failing:
            AuditEntry(self, "", "GET", "/readyz", reason="the audit log could not be written").write(503)
        return not self.failing


def _ascii_json(fields: dict[str, object]) -> str:
    """Encode as printable ASCII. orjson is faster, but escapes too little and refuses a lone surrogate."""
    with contextlib.suppress(TypeError):
        if (data := orjson.dumps(fields)).isascii() and b"\x7f" not in data:
            return data.decode()
    return json.dumps(fields, separators=(",", ":"))


def _tunnel_arguments(call: Call) -> dict[str, str]:
    """Quote the command or the ports as for a shell, so that a reader sees where each word ends."""
    text = _ID_TOKEN.sub("(hidden)", shlex.join(value for _, value in call.repeated))
    return {call.repeated[0][0]: text if len(text) <= _MAX_COMMAND else f"{text[:_MAX_COMMAND]} (cut)"}
