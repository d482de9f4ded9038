"""What is wrong with a piece of input, and where."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

FieldPath = tuple[str | int, ...]

# This is long enough to recognise a value, and short enough that an error never echoes a whole body.
QUOTED_LENGTH = 80
# The reason of a Status's cause that one of the admin's job.rules found.
RULE_REASON = "FieldValueForbidden"


@dataclass(frozen=True)
class Problem:
    """One fault or warning. Line and column count from 1, and are 0 when unknown."""

    path: FieldPath
    message: str
    line: int = 0
    column: int = 0
    # Whether one of the admin's job.rules found it.
    from_rule: bool = False

    @property
    def field(self) -> str:
        """The path as Kubernetes spells it: `spec.env[0].name`."""
        text = ""
        for step in self.path:
            if isinstance(step, int):
                text += f"[{step}]"
            elif step.isascii() and step.replace("-", "_").isidentifier() and len(step) <= QUOTED_LENGTH:
                text += f".{step}"
            else:
                text += f"[{quote(step)}]"
        return text.removeprefix(".")

    def describe(self, file: str = "") -> str:
        """Format as `job.yaml:9:5: spec.port: message`, leaving out the parts that are unknown."""
        place = ":".join(str(part) for part in (file, self.line, self.column) if part)
        return ": ".join(part for part in (place, self.field, self.message) if part)


class InputError(Exception):
    """Input that cannot be used, with every cause."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("; ".join(problem.describe() for problem in problems))
        self.problems = problems


def value_at(value: Any, path: FieldPath) -> Any:
    """Return the field of any JSON value, or None if it is not there."""
    for step in path:
        try:
            value = value[step]
        except (KeyError, IndexError, TypeError):
            return None
    return value


def quote(value: object) -> str:
    """Quote an untrusted value as one short line of ASCII, which is safe in a header, log or terminal."""
    text = json.dumps(value, default=str)
    return text if len(text) <= QUOTED_LENGTH else text[: QUOTED_LENGTH - 3] + "..."


def suggest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str:
    """Return `; did you mean "x"?` for the closest choice, or an empty string if none is close."""
    import difflib

    folded = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:QUOTED_LENGTH].lower(), folded, n=1, cutoff=cutoff)
    return f'; did you mean "{folded[close[0]]}"?' if close else ""
