"""The process that appends a program's metrics to their file. paddle_core/metric_files.py gives the format.

It reads lines from its standard input, and replies on its standard output with errors and to a FLUSH.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
from pathlib import Path
from typing import Any

FORMAT = 1
# An empty line asks for the same in reply, once all that came before it is stored.
FLUSH = b"\n"
_MAX_NAMES = 1000
_READ_BYTES = 2**20
# A shared file system gets at most one write in this time, unless the pipe is filling up.
_PAUSE_SECONDS = 0.1
_BUSY_BYTES = 2**15
# A reader of the last values has about this much to read beyond the summary.
_SUMMARY_LAG_BYTES = 4096


def run(path_name: str) -> None:
    path, partial_line, unsummarized = Path(path_name), b"", 0
    os.set_blocking(1, False)
    while chunk := os.read(0, _READ_BYTES):
        *lines, partial_line = (partial_line + chunk).split(b"\n")
        text, is_flush = b"".join(line + b"\n" for line in lines if line), b"" in lines
        try:
            if text:
                _append(path, text)
                unsummarized += len(text)
            if unsummarized >= (1 if is_flush else _SUMMARY_LAG_BYTES):
                _update_summary(path)
                unsummarized = 0
        except OSError as error:
            _reply(f"some points were not stored in {path.parent}: {error.strerror}\n".encode())
        if is_flush:
            _reply(FLUSH)
        elif len(chunk) < _BUSY_BYTES:
            time.sleep(_PAUSE_SECONDS)
    if unsummarized:
        _update_summary(path)


def _reply(line: bytes) -> None:
    with contextlib.suppress(OSError):
        os.write(1, line)


def _append(path: Path, text: bytes) -> None:
    """The file is closed each time, since NFS shows a write to other machines only then."""
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        # A full disk or a killed writer may have left half a line, which must not spoil the next one.
        size = file.tell()
        is_cut = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" + text if is_cut else text)


def _update_summary(path: Path) -> None:
    """Bring the last values up to the file's end. They come from the file, which may have other writers."""
    summary_path = path.with_suffix(".last")
    size, values = _read_summary(summary_path, path.stat().st_size)
    with path.open("rb") as file:
        file.seek(size)
        for line in file:
            if not line.endswith(b"\n"):
                break
            size += len(line)
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                for name, value in json.loads(line)["values"].items():
                    if name in values or len(values) < _MAX_NAMES:
                        values[name] = value
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(json.dumps({"size": size, "values": values}, ensure_ascii=False).encode())
        draft.replace(summary_path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def _read_summary(path: Path, file_size: int) -> tuple[int, dict[str, Any]]:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        summary = json.loads(path.read_bytes())
        if 0 <= summary["size"] <= file_size:
            return int(summary["size"]), dict(summary["values"])
    return 0, {}
