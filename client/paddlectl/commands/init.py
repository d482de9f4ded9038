"""`paddlectl init`."""

import shlex
from pathlib import Path

import click

from paddlecloud.jobs import overrides
from paddlectl import options, starter_files, terminal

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
    files = {name: starter_files.read_template(template) for name, template in _FILES.items()}
    for key, value in values.items():
        files = {name: text.replace(f"__{key}__", value) for name, text in files.items()}
    starter_files.write_missing(folder, files)
    terminal.note(f"To run it: paddlectl submit {shlex.quote(str(folder))} --follow")
