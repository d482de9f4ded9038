"""Turns a grid of values and a list of trials into the jobs of a sweep. No I/O."""

import itertools
import math
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from paddle_core import schemas, sweep_parameters
from paddle_core.problems import quote, suggest
from paddlecloud.errors import Error, Invalid, Problem
from paddlecloud.jobs.drafts import NOTHING_SUBMITTED, Draft
from paddlecloud.progress import Reporter

MAX_TRIALS = 2000

_SWEEP = ("spec", "sweep")
_MOST_PROBLEMS = 10


@dataclass(frozen=True)
class Trial:
    parameters: Mapping[str, str]
    # Where the user wrote it. Its message is empty.
    place: Problem
    # The parameters whose cell in a table was left empty, which may be a slip.
    blanks: frozenset[str] = frozenset()

    def fault(self, message: str) -> Problem:
        return replace(self.place, message=message)


def from_mappings(mappings: Iterable[Any]) -> list[Trial]:
    """Read the trials that a caller of the SDK has listed."""
    place, trials = Problem("", argument="trials"), []
    for mapping in itertools.islice(mappings, MAX_TRIALS + 1):
        if not isinstance(mapping, Mapping):
            raise _invalid([replace(place, message='each must map names to values, as in {"lr": 0.1}')])
        trials.append(Trial({str(name): _as_text(value, place) for name, value in mapping.items()}, place))
    return trials


def combine(listed: Sequence[Trial] | None, grid: Mapping[str, Any]) -> list[Trial]:
    """Pair each listed trial with each combination of the grid's values. The last name varies fastest."""
    place = Problem("", argument="grid")
    axes = {str(name): _read_axis(str(name), values, place) for name, values in grid.items()}
    if listed is None:
        listed = [Trial({}, place)] if axes else []
    if not listed:
        raise Error("a sweep needs at least one trial")
    if (count := len(listed) * math.prod(map(len, axes.values()))) > MAX_TRIALS:
        # Reading stops just past the limit, so the count of a longer list is not known.
        exact = (
            f", and this one has {count:,}" if max(map(len, (listed, *axes.values()))) <= MAX_TRIALS else ""
        )
        raise Error(f"a sweep has at most {MAX_TRIALS:,} trials{exact}; split it into several")
    for name in axes:
        if any(name in trial.parameters for trial in listed):
            raise _invalid([replace(place, message=f"{quote(name)} is in the list of trials too")])
    trials = [
        replace(trial, parameters={**trial.parameters, **dict(zip(axes, values, strict=True))})
        for trial in listed
        for values in itertools.product(*axes.values())
    ]
    if faults := list(_find_faults(trials)):
        raise _invalid(faults)
    return trials


def build_drafts(
    template: Draft, name: str, trials: Sequence[Trial], max_parallel: int | None, reporter: Reporter
) -> list[Draft]:
    """Make one job of `template` for each trial, named NAME-1, NAME-2 and so on."""
    longest = schemas.load("trainingjob")["properties"]["metadata"]["properties"]["name"]["maxLength"]
    if len(name) > (room := longest - len(f"-{len(trials)}")):
        message = f"must be at most {room} characters, to leave room for the numbers of the trials"
        raise _invalid([template.problem("metadata.name", message)])
    _check_placeholders(template, trials, reporter)
    template = template.set(("metadata", "generateName"), None).set((*_SWEEP, "name"), name, "name")
    if max_parallel is not None:
        template = template.set((*_SWEEP, "maxParallel"), max_parallel, "max_parallel")
    jobs = []
    for number, trial in enumerate(trials, 1):
        draft = template.set(("metadata", "name"), f"{name}-{number}")
        for parameter, value in trial.parameters.items():
            draft = draft.set((*_SWEEP, "parameters", parameter), value)
        jobs.append(draft.attribute_to(trial.place.argument or "trials", (*_SWEEP, "parameters")))
    return jobs


def _invalid(faults: Iterable[Problem]) -> Invalid:
    """Many trials may share a fault, so each message is given once."""
    first_places = {fault.message: fault for fault in reversed(list(faults))}
    in_order = sorted(first_places.values(), key=lambda fault: fault.line)
    return Invalid(NOTHING_SUBMITTED, in_order[:_MOST_PROBLEMS])


def _as_text(value: object, place: Problem) -> str:
    if not isinstance(value, str | numbers.Number | os.PathLike):
        raise _invalid([replace(place, message=f"a value is text or a number, not {type(value).__name__}")])
    return str(value)


def _read_axis(name: str, values: object, place: Problem) -> list[str]:
    if isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping):
        texts = [_as_text(value, place) for value in itertools.islice(values, MAX_TRIALS + 1)]
        if texts and len(set(texts)) == len(texts):
            return texts
        fault = "has a value twice" if texts else "has no values"
    else:
        fault = "needs a list of values, as in [0.1, 0.01]"
    raise _invalid([replace(place, message=f"{quote(name)} {fault}")])


def _find_faults(trials: Sequence[Trial]) -> Iterator[Problem]:
    """Find what the server would refuse without naming a line, and trials that would replace each other."""
    sweep_schema = schemas.load("trainingjob")["properties"]["spec"]["properties"]["sweep"]
    limits = sweep_schema["properties"]["parameters"]
    most, longest = limits["maxProperties"], limits["additionalProperties"]["maxLength"]
    seen: dict[frozenset[tuple[str, str]], Trial] = {}
    for trial in trials:
        if not 0 < len(trial.parameters) <= most:
            yield trial.fault(f"a trial has 1 to {most} parameters, and this one has {len(trial.parameters)}")
            continue
        for problem in sweep_parameters.check({"spec": {"sweep": {"parameters": trial.parameters}}}):
            yield trial.fault(problem.message)
        for name, value in trial.parameters.items():
            if len(value) > longest:
                yield trial.fault(f"the value of {quote(name)} is longer than {longest:,} characters")
        if (first := seen.setdefault(frozenset(trial.parameters.items()), trial)) is not trial:
            which = f"the one on line {first.place.line}" if first.place.line else "an earlier one"
            yield trial.fault(f"this trial repeats {which}; remove it, or add a parameter such as a seed")


def _check_placeholders(template: Draft, trials: Sequence[Trial], reporter: Reporter) -> None:
    """Catch braces that were meant for a parameter, and would reach the program as they are."""
    lines = (str(template.get("spec", role, "entrypoint")) for role in ("trainer", "pserver"))
    command = " ".join(lines)
    written = set(sweep_parameters.PLACEHOLDER.findall(command))
    defaults = template.get(*_SWEEP, "parameters")
    written -= set(defaults) if isinstance(defaults, dict) else set()
    known = {name for trial in trials for name in trial.parameters}
    faults = [
        trial.fault(f'the command has {{{name}}}, and this trial gives it no value; "" is an empty one')
        for trial in trials
        for name in sorted((written & known) - (trial.parameters.keys() - trial.blanks))
    ]
    unused = {sweep_parameters.variable_name(name): name for name in sorted(known - written)}
    seems_used = "PADDLE_CLOUD_PARAM_" in command or any(
        name in known or suggest(name, known) for name in written
    )
    for name in sorted(written - known):
        if meant := unused.get(sweep_parameters.variable_name(name)):
            message = f"has {{{name}}}, but the parameter is spelled {quote(meant)}; make them the same"
            faults.append(template.problem("spec.trainer.entrypoint", message))
        elif advice := suggest(name, unused.values()):
            reporter.warn(f"{{{name}}} names no parameter, so it is left as it is{advice}")
        elif unused and not seems_used:
            choices = ", ".join(f"{{{each}}}" for each in unused.values())
            reporter.warn(f"{{{name}}} names no parameter, so it is left as it is; the sweep has {choices}")
    if faults:
        raise _invalid(faults)
