"""The shipped examples. Each is a folder, and its job has the folder's name."""

from importlib import resources
from pathlib import Path


def manifest(name: str) -> str:
    return (resources.files("paddle_examples") / name / "job.yaml").read_text()


def copy(name: str, parent: Path) -> Path:
    """Puts the example's folder in `parent`, as a user would have it on their own machine."""
    (folder := parent / name).mkdir()
    for file in (resources.files("paddle_examples") / name).iterdir():
        if file.is_file():
            (folder / file.name).write_bytes(file.read_bytes())
    return folder
