"""How the SDK reports progress and warnings, since it prints nothing."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from paddlecloud.errors import Problem


@dataclass(frozen=True)
class Progress:
    """One report to the `on_progress` callback.

    The kinds are:

    - note and warning: `message` is a sentence for the user, and `problem` may give a warning's place.
    - status: the job named `job` has a new `phase` or `message`.
    - transfer: `done` of `total` bytes are copied, and `message` is a label. transfer-end always follows.
    - file: one file was copied, moved or removed, as `message` says.
    """

    kind: Literal["note", "warning", "status", "transfer", "transfer-end", "file"]
    message: str
    reason: str = ""
    problem: Problem | None = None
    job: str = ""
    phase: str = ""
    done: int = 0
    total: int = 0


class Hint(StrEnum):
    """The reasons of errors and reports to which paddlectl adds advice that names its own flags."""

    FOLDER_NOT_COPIED = "FolderNotCopied"
    FOLDER_NOT_REMOVED = "FolderNotRemoved"
    GIT_IGNORED_FILES = "GitIgnoredFiles"
    NO_PARAMETER_SERVERS = "NoParameterServers"
    DEFAULT_PARAMETER_SERVERS = "DefaultParameterServers"
    UNUSED_PARAMETER_SERVERS = "UnusedParameterServers"
    NO_NAMESPACE = "NoNamespace"
    KEYS_DROPPED = "KeysDropped"
    STILL_SIGNED_IN = "StillSignedIn"
    FILES_DIFFER = "FilesDiffer"


class Reporter:
    """Passes reports to the user's callback, one at a time, from whichever thread has one."""

    def __init__(self, callback: Callable[[Progress], None] | None = None) -> None:
        self._callback = callback
        self._lock = threading.RLock()

    def send(self, progress: Progress) -> None:
        if self._callback:
            with self._lock:
                self._callback(progress)

    def note(self, message: str, reason: str = "") -> None:
        self.send(Progress("note", message, reason))

    def warn(self, message: str, reason: str = "") -> None:
        self.send(Progress("warning", message, reason))

    def warn_at(self, problem: Problem) -> None:
        self.send(Progress("warning", str(problem), problem=problem))
