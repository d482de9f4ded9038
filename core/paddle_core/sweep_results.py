"""A sweep's table: each trial's parameters, phase and last metrics, and the orders to sort it in. No I/O."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from paddle_core import metric_files
from paddle_core.problems import quote, suggest

METRIC = "metric."
PARAMETER = "param."


@dataclass(frozen=True)
class TrialResult:
    """One trial of a sweep. `metrics` holds the last value of each metric, which may be NaN or infinite."""

    name: str
    phase: str
    parameters: dict[str, str]
    metrics: dict[str, float]


def to_json(trial: TrialResult) -> dict[str, Any]:
    metrics = {name: metric_files.write_number(value) for name, value in trial.metrics.items()}
    return {"name": trial.name, "phase": trial.phase, "parameters": trial.parameters, "metrics": metrics}


def from_json(data: Mapping[str, Any]) -> TrialResult:
    metrics = {name: float(value) for name, value in data["metrics"].items()}
    return TrialResult(data["name"], data["phase"], data["parameters"], metrics)


@dataclass(frozen=True)
class Columns:
    """The names that any trial has, sorted."""

    parameters: list[str]
    metrics: list[str]

    @classmethod
    def of(cls, trials: Sequence[TrialResult]) -> Self:
        return cls(
            sorted({name for trial in trials for name in trial.parameters}),
            sorted({name for trial in trials for name in trial.metrics}),
        )

    @property
    def keys(self) -> list[str]:
        parameters = (PARAMETER + name for name in self.parameters)
        return ["name", "phase", *parameters, *(METRIC + name for name in self.metrics)]


def check_sort_key(trials: Sequence[TrialResult], key: str) -> None:
    """Raise ValueError for a key that is no column. Until some trial has logged, any metric may be one."""
    columns = Columns.of(trials)
    if key not in columns.keys and (columns.metrics or not key.startswith(METRIC)):
        advice = suggest(METRIC + key, columns.keys, 1) or suggest(PARAMETER + key, columns.keys, 1)
        advice = advice or suggest(key, columns.keys, 0.8) or "; give name, phase, param.NAME or metric.NAME"
        raise ValueError(f"no trial has {quote(key)} to sort by{advice}")


def sort(trials: Iterable[TrialResult], key: str, *, descending: bool = False) -> list[TrialResult]:
    """Sort by one column. In either direction NaN comes after the values, and trials with none come last."""
    ranked: list[tuple[tuple[bool, float, str], TrialResult]] = []
    not_numbers, missing = [], []
    for trial in trials:
        if (cell := _read_cell(trial, key)) is None:
            missing.append(trial)
        elif isinstance(cell, str):
            # Shorter first puts the trial lr-2 before lr-10.
            ranked.append(((True, len(cell) if key == "name" else 0, cell), trial))
        elif math.isnan(cell):
            not_numbers.append(trial)
        else:
            ranked.append(((False, cell, ""), trial))
    ranked.sort(key=lambda pair: pair[0], reverse=descending)
    return [trial for _, trial in ranked] + not_numbers + missing


def _read_cell(trial: TrialResult, key: str) -> float | str | None:
    if key.startswith(METRIC):
        return trial.metrics.get(key.removeprefix(METRIC))
    if not key.startswith(PARAMETER):
        return trial.phase if key == "phase" else trial.name
    text = trial.parameters.get(key.removeprefix(PARAMETER))
    try:
        return None if text is None else float(text)
    except ValueError:
        return text
