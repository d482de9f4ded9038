"""`paddlectl init`."""

import shlex
from importlib import resources
from pathlib import Path

import click

from paddlecloud.errors import Error
from paddlecloud.jobs import overrides
from paddlectl import options, terminal

_FILES = {"job.yaml": "job.yaml", "train.py": "train.py.txt", ".paddleignore": "paddleignore.txt"}
_IMAGES = {"paddle": "python:3.12-slim", "pytorch": "pytorch/pytorch", "tensorflow": "tensorflow/tensorflow"}


@click.command(cls=options.Command)
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--framework", type=click.Choice(list(_IMAGES)), default="paddle", help="Default: paddle.")
def init(folder: Path, framework: str) -> None:
    """Write a starter job that runs as it is.

    It adds job.yaml, train.py and .paddleignore to FOLDER, and leaves alone any that are there.
    """
    values = {
        "NAME": overrides.name_prefix(folder.resolve().name),
        "IMAGE": _IMAGES[framework],
        "FRAMEWORK": framework,
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, template in _FILES.items():
            text = resources.files("paddlectl").joinpath("starter", template).read_text("utf-8")
            for key, value in values.items():
                text = text.replace(f"__{key}__", value)
            outcome = "wrote {}" if _write_new(folder / name, text) else "kept {}, which was there"
            terminal.echo(outcome.format(folder / name))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write {error.filename or folder}: {error.strerror}") from None
    terminal.note(f"To run it: paddlectl submit {shlex.quote(str(folder))} --follow")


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
