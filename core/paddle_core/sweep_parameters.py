"""The rules for a trial's parameters: their names, their variables, and how they are shown. No I/O."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from paddle_core.problems import Problem, quote

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,62}")
NAME_RULE = "at most 63 letters, digits, '_', '-' and '.', starting with a letter or '_'"
# `${name}` belongs to the shell.
PLACEHOLDER = re.compile(rf"(?<!\$)\{{({NAME.pattern})\}}")
_VARIABLE_PREFIX = "PADDLE_CLOUD_PARAM_"


def variable_name(name: str) -> str:
    """Return the environment variable of a parameter: PADDLE_CLOUD_PARAM_MODEL_LR for `model.lr`."""
    return _VARIABLE_PREFIX + re.sub(r"[.-]", "_", name).upper()


def describe(parameters: Mapping[str, str]) -> str:
    """Such as `lr=0.1 note='two words'`."""
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in parameters.items())


def check(job: Mapping[str, Any]) -> Iterator[Problem]:
    """Find the faults in a job's `spec.sweep` that the schema cannot express."""
    spec = job.get("spec", {})
    sweep = spec.get("sweep", {})
    if "name" in sweep and sweep["name"] == job.get("metadata", {}).get("name"):
        yield Problem(("spec", "sweep", "name"), "is the job's own name; a sweep needs another")
    owners: dict[str, str] = {}
    for name, value in sweep.get("parameters", {}).items():
        path, variable = ("spec", "sweep", "parameters", name), variable_name(name)
        if not NAME.fullmatch(name):
            yield Problem(path, f"{quote(name)} is not a valid name for a parameter: use {NAME_RULE}")
        elif (owner := owners.setdefault(variable, name)) != name:
            yield Problem(path, f"{quote(name)} and {quote(owner)} would both set {variable}; rename one")
        elif "\0" in value:
            yield Problem(path, f"the value of {quote(name)} holds a NUL byte, which no program can be given")
    for index, entry in enumerate(spec.get("env", [])):
        if parameter := owners.get(entry.get("name")):
            message = f"{entry['name']} is set by the parameter {quote(parameter)}; remove one of them"
            yield Problem(("spec", "env", index, "name"), message)
