"""Writes a file or a folder that appears whole or not at all."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path
from secrets import token_hex
from typing import Iterator

_DRAFT_PREFIX = ".paddle-zoo-draft-"


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yields a path of the same name at which to make a file or folder, which then replaces `path`."""
    scratch = path.parent / f"{_DRAFT_PREFIX}{token_hex(6)}"
    draft = scratch / path.name
    scratch.mkdir(parents=True)
    try:
        yield draft
        for written in filter(Path.is_file, [draft, *draft.rglob("*")]):
            with written.open("rb") as file:
                os.fsync(file)
        if draft.exists() and (path.is_dir() or (draft.is_dir() and path.exists())):
            path.rename(scratch / f"{path.name}.old")  # Only a file can replace a file in one step.
        draft.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_drafts(folder: Path, pattern: str) -> None:
    """Deletes what killed processes had written of the files whose names match `pattern`."""
    for draft in list(folder.glob(f"{_DRAFT_PREFIX}*/{pattern}")):
        shutil.rmtree(draft.parent, ignore_errors=True)


def remove_atomically(folder: Path) -> None:
    """Renames a folder before deleting it, so that no reader finds half of it."""
    scratch = folder.with_name(f"{_DRAFT_PREFIX}{token_hex(6)}")
    scratch.mkdir()
    with contextlib.suppress(FileNotFoundError):
        folder.rename(scratch / folder.name)
    shutil.rmtree(scratch, ignore_errors=True)
