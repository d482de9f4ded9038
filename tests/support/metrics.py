"""Metric files, as paddle_job writes them."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from paddle_core import log_layout

Points = Iterable[tuple[object, Mapping[str, object]]]


def metrics_folder(home: Path, name: str, uid: str) -> Path:
    return home / log_layout.metrics_folder(name, uid)


def as_lines(points: Points) -> bytes:
    return "".join(json.dumps({"step": step, "values": values}) + "\n" for step, values in points).encode()


def write_points(folder: Path, points: Points, attempt: int = 1, process: str = "trainer-0.0") -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"attempt-{attempt}.{process}.v1.jsonl"
    with path.open("ab") as file:
        file.write(as_lines(points))
    return path
