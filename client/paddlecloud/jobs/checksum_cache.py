"""Remembers the checksums of a large package's files, so that the next submit reads only what has changed.

The cache is only a saving. If it cannot be read or written, every file is read.
"""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path

from paddle_core import snapshots
from paddlecloud.storage import part_files
from paddlecloud.storage.sides import Entry

# A smaller package is read in a few hundredths of a second.
_MIN_PACKAGE_BYTES = 16 * 2**20
_KEPT_SECONDS = 30 * 86_400


class ChecksumCache:
    def __init__(self, package: Path) -> None:
        top = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        name = hashlib.sha256(os.fsencode(package.resolve())).hexdigest()
        self._file = Path(top, "paddlecloud", "checksums", f"{name}.json")
        self._known: dict[str, object] = {}
        with contextlib.suppress(OSError, ValueError, TypeError):
            self._known = dict(json.loads(self._file.read_bytes()))

    def find(self, entry: Entry) -> str | None:
        sha256 = self._known.get(_key(entry))
        return str(sha256) if snapshots.is_sha256(sha256) else None

    def save(self, checksums: Mapping[Entry, str]) -> None:
        """Replace this package's record, and remove those of packages that are no longer submitted."""
        if sum(entry.size for entry in checksums) < _MIN_PACKAGE_BYTES:
            return
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            part = part_files.private_name(self._file)
            part.write_text(json.dumps({_key(entry): sha256 for entry, sha256 in checksums.items()}))
            part.replace(self._file)
            for other in self._file.parent.iterdir():
                if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    other.unlink()


def _key(entry: Entry) -> str:
    """A file's version differs after any write, even one that puts its modification time back."""
    return f"{entry.version}/{entry.name}"
