"""Writes --output whole or not at all, and never over something of the user's.

Each output leaves a receipt in the checkpoint folder. Without --overwrite, an output is replaced only if it
matches a receipt. So a job that is restarted or resumed can replace its own, and nothing else.
"""

from __future__ import annotations

import contextlib
import glob
import hashlib
import os
from pathlib import Path
from typing import Iterator

from paddle_zoo.atomic_files import remove_drafts, write_atomically
from paddle_zoo.errors import ZooError
from paddle_zoo.settings import Settings

_KEPT_FLAGS = ("checkpoint_dir", "model_zoo", "training_data", "validation_data", "prediction_data")


def check_output(settings: Settings) -> None:
    """Fails unless --output can be written, so that a job finds out before it has done its work."""
    output = settings.output
    if output is None:
        return
    for flag in _KEPT_FLAGS:
        kept = getattr(settings, flag)
        if kept and output in (Path(kept).resolve(), *Path(kept).resolve().parents):
            raise ZooError(f"--output {output} would replace --{flag}; name another")
    parent = next(filter(Path.exists, output.parents))
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise ZooError(f"--output {output}: {parent} is not a folder that this job can write to")
    is_free = not output.exists() or (output.is_dir() and not any(output.iterdir()))
    if not (is_free or settings.overwrite or _is_ours(settings, output)):
        raise ZooError(f"--output {output} already exists; name another, or add --overwrite")


@contextlib.contextmanager
def write_output(settings: Settings) -> Iterator[Path]:
    """Yields a path at which to make a file or folder, which then becomes --output."""
    assert settings.output
    remove_drafts(settings.output.parent, glob.escape(settings.output.name))
    with write_atomically(settings.output) as draft:
        yield draft
        check_output(settings)
        settings.state_dir.mkdir(parents=True, exist_ok=True)
        _receipt(settings, draft).touch()


def _is_ours(settings: Settings, output: Path) -> bool:
    return any(settings.state_dir.glob("output-*")) and _receipt(settings, output).exists()


def _receipt(settings: Settings, content: Path) -> Path:
    files = sorted(filter(Path.is_file, [content, *content.rglob("*")]))
    listing = [(str(file.relative_to(content)), _file_version(file)) for file in files]
    digest = hashlib.sha256(ascii([str(settings.output), listing]).encode()).hexdigest()
    return settings.state_dir / f"output-{digest[:32]}"


def _file_version(path: Path) -> tuple[int, int]:
    with path.open("rb") as file:
        os.fsync(file)  # NFS sets a file's time when the data reaches the server.
        status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns
