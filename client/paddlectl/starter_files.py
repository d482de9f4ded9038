"""The files that `init` and `zoo init` give a new user."""

import random
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from paddlecloud.errors import Error
from paddlectl import terminal


def read_template(name: str) -> str:
    return resources.files("paddlectl").joinpath("starter", name).read_text("utf-8")


def generate_points(count: int, seed: int) -> str:
    """Make a CSV of points in a square. The label says whether a point lies in the circle at its middle."""
    generator = random.Random(seed)
    points = ([round(generator.uniform(-1, 1), 3) for _ in "xy"] for _ in range(count))
    return "x,y,label\n" + "".join(f"{x},{y},{int(x * x + y * y < 0.64)}\n" for x, y in points)


def write_missing(folder: Path, files: Mapping[str, str]) -> None:
    """Write each file whose name is free, and say what became of each."""
    try:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            outcome = "wrote {}" if _write_new(folder / name, text) else "kept {}, which was there"
            terminal.echo(outcome.format(folder / name))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write {error.filename or folder}: {error.strerror}") from None


def _write_new(path: Path, text: str) -> bool:
    """Write a new file, or return False if the name is taken. A partly written file is not left behind."""
    try:
        file = path.open("x", encoding="utf-8")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(text)
    except BaseException:
        path.unlink()
        raise
    return True
