"""The audit entry of one request. `middleware/audit_log.py` turns it into a line of the log."""

import time
import uuid
from dataclasses import dataclass, field
from typing import Protocol

from paddle_proxy.base.calls import Call
from paddle_proxy.base.refusals import Refusal

# This is nginx's status code for a client that left before the answer.
CLIENT_LEFT = 499


class AuditSink(Protocol):
    # While this is set the proxy serves nothing, so that nothing is done without a record.
    failing: bool

    def record(self, entry: "AuditEntry", status: int) -> None: ...


@dataclass
class AuditEntry:
    """Each stage that the request passes fills in what it learns."""

    log: AuditSink
    source: str
    method: str
    path: str
    user: str = ""
    token: str = ""
    groups: tuple[str, ...] = ()
    call: Call | None = None
    # The object's name, when it is in the body or the query and not in the path.
    name: str = ""
    dry_run: bool = False
    allowed: bool = False
    rule: str = ""
    reason: str = ""
    # The id of another request, whose upstream call also answered this one.
    shared: str = ""
    # For an operation that a console page performed, the id of the page's request.
    via: str = ""
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    started: float = field(default_factory=time.monotonic)
    # The request's change has been made. What a console page then fails to show does not deny it.
    is_applied: bool = False
    written: bool = False

    def child(self) -> "AuditEntry":
        """Start the entry of one of the operations that this request performs."""
        return AuditEntry(
            self.log, self.source, self.method, self.path, self.user, self.token, self.groups, via=self.id
        )

    def note_refusal(self, refusal: Refusal) -> None:
        if self.is_applied:
            self.write(200)
        # Only these codes deny the right to ask. An invalid job was still allowed to be sent.
        self.allowed &= refusal.code not in (401, 403, 429)
        self.reason = refusal.summary

    def write(self, status: int) -> None:
        """Write the line, once. A stream writes it when it opens, and the later call does nothing."""
        if not self.written:
            self.written = True
            self.log.record(self, status)
