"""Checkpoint folders. An engine decides what goes in one, and this module when it counts as saved."""

from __future__ import annotations

import contextlib
import json
import re
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from paddle_zoo.atomic_files import remove_atomically, remove_drafts, write_atomically
from paddle_zoo.dataset import Dataset
from paddle_zoo.errors import ZooError
from paddle_zoo.settings import Settings

# Only a folder with this file is a checkpoint, and only a checkpoint is ever deleted.
_MANIFEST = "paddle_zoo.json"
_FORMAT = 1


class Checkpoint(NamedTuple):
    path: Path
    step: int


class Checkpoints:
    """The checkpoints of training on `data`, in --checkpoint_dir."""

    def __init__(self, settings: Settings, data: Dataset) -> None:
        self._folder, self._keep = settings.checkpoint_dir, settings.keep_checkpoint_max
        self._manifest = {"format": _FORMAT, "model_def": settings.model_def, "data": data.fingerprint}

    def latest(self) -> Checkpoint | None:
        """Returns the checkpoint to resume from, if there is one."""
        saved = _list_checkpoints(self._folder)
        if not saved:
            return None
        path = saved[-1].path
        manifest = _read_manifest(path)
        advice = (
            "to start from its weights, give it as --checkpoint_dir_for_init, with another --checkpoint_dir"
        )
        if manifest.get("model_def") != self._manifest["model_def"]:
            raise ZooError(
                f"{path} is a checkpoint of {manifest.get('model_def')}; use another --checkpoint_dir"
            )
        if manifest.get("data") != self._manifest["data"]:
            raise ZooError(f"the training data has changed since {path} was saved; {advice}")
        return saved[-1]

    @contextlib.contextmanager
    def save(self, step: int) -> Iterator[Path]:
        """Yields an empty folder, which becomes the checkpoint of `step`. Only one process may save."""
        path = self._folder / f"version-{step}"
        if path.exists() and not (path / _MANIFEST).is_file():
            raise ZooError(f"{path} is in the way of a checkpoint; move it, or use another --checkpoint_dir")
        remove_drafts(self._folder, "version-*")
        with write_atomically(path) as draft:
            draft.mkdir()
            yield draft
            (draft / _MANIFEST).write_text(json.dumps(self._manifest))
        for old in _list_checkpoints(self._folder)[: -self._keep] if self._keep else ():
            remove_atomically(old.path)


def initial_model(settings: Settings) -> Path | None:
    """Returns the last checkpoint in --checkpoint_dir_for_init, or else that path itself.

    The path itself may be one checkpoint, or what `train` wrote to --output. The engine tells them apart.
    """
    path = settings.checkpoint_dir_for_init
    if path is None:
        return None
    if not path.exists():
        raise ZooError(f"--checkpoint_dir_for_init: there is no file or folder {path}")
    saved = _list_checkpoints(path)
    if not saved and path.is_dir() and all(entry.name.startswith(".") for entry in path.iterdir()):
        raise ZooError(f"--checkpoint_dir_for_init: {path} holds no checkpoint and no model")
    return saved[-1].path if saved else path


def _list_checkpoints(folder: Path) -> list[Checkpoint]:
    matches = (re.fullmatch("version-([0-9]+)", path.parent.name) for path in folder.glob(f"*/{_MANIFEST}"))
    found = [Checkpoint(folder / match[0], int(match[1])) for match in matches if match]
    return sorted(found, key=lambda checkpoint: checkpoint.step)


def _read_manifest(checkpoint: Path) -> dict[str, Any]:
    try:
        manifest = dict(json.loads((checkpoint / _MANIFEST).read_text()))
    except (ValueError, TypeError):
        raise ZooError(f"{checkpoint} is damaged; remove it to resume from the checkpoint before") from None
    if manifest.get("format") != _FORMAT:
        raise ZooError(f"{checkpoint} has format {manifest.get('format')}, of a later release")
    return manifest
