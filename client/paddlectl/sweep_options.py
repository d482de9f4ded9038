"""The flags of `submit` that make a sweep."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from paddle_core.problems import quote
from paddlecloud.jobs import sweep_submission
from paddlecloud.jobs.trials import Trial
from paddlectl import options

_F = TypeVar("_F", bound=Callable[..., Any])


def _parse_grid(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[str]]:
    grid: dict[str, list[str]] = {}
    for text in texts:
        name, equals, values = text.partition("=")
        if not equals:
            raise click.BadParameter(f"write {quote(text)} as NAME=VALUE,VALUE")
        if name in grid:
            raise click.BadParameter(f"{quote(name)} is given twice; list its values once, with commas")
        grid[name] = [value.replace("\\,", ",") for value in re.split(r"(?<!\\),", values)]
        if "" in grid[name]:
            raise click.BadParameter(f"{quote(text)} has an empty value; put no space after a comma")
    return grid


def flags(command: _F) -> _F:
    """Add the parameters `grid`, `sweep_file` and `max_parallel`."""
    for decorate in (
        options.option(
            "--max-parallel",
            type=options.Count(1, 10000),
            metavar="N",
            help="The most trials of the sweep that run at once. Default: no limit.",
        ),
        options.option(
            "--sweep-file",
            type=click.Path(path_type=Path, readable=False),
            metavar="FILE",
            help="Make one job for each row of a CSV file, or each item of a YAML list.",
        ),
        options.option(
            "--sweep",
            "grid",
            multiple=True,
            callback=_parse_grid,
            metavar="NAME=VALUE,...",
            help="Make one job for each value, which replaces {NAME} in the command. Repeat it for a grid.",
        ),
    ):
        command = decorate(command)
    return command


def read_trials(
    grid: Mapping[str, list[str]], sweep_file: Path | None, max_parallel: int | None
) -> list[Trial]:
    """Return the trials that the flags ask for. There are none if the job is no sweep."""
    if grid or sweep_file:
        return sweep_submission.plan(sweep_file, grid)
    if max_parallel:
        raise click.UsageError("--max-parallel is for a sweep; add --sweep or --sweep-file")
    return []
