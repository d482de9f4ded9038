"""Parses files of KEY=VALUE lines. No error quotes a line, since any part of one may be a secret."""

import re

from paddle_core import job_secrets
from paddle_core.problems import InputError, Problem

_SKIPPED = re.compile(r"(?:\s+|#.*)*")
_ASSIGNMENT = re.compile(r"(?:export[ \t]+)?([^\s=]+)[ \t]*=")
_QUOTED = re.compile(r"""[ \t]*(?:'([^']*)'|"((?:[^"\\]|\\.)*)")[ \t]*(?:#[^\n]*)?(?=\n|\Z)""", re.DOTALL)
_BARE = re.compile(r"[^\n]*")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", '"': '"', "\\": "\\", "$": "$"}


def parse(text: str) -> dict[str, str]:
    text, position = text.replace("\r", "\n"), 0
    values: dict[str, str] = {}

    def error_here(message: str) -> InputError:
        return InputError(Problem((), message, text.count("\n", 0, position) + 1))

    while (position := _end_of_match(_SKIPPED, text, position)) < len(text):
        assignment = _ASSIGNMENT.match(text, position)
        if not assignment or not job_secrets.is_key(key := assignment[1]):
            raise error_here("expected KEY=VALUE, with a key of letters, digits, '_', '-' and '.'")
        if key in values:
            raise error_here("this key is set twice")
        if quoted := _QUOTED.match(text, assignment.end()):
            values[key], position = _unescape(quoted[2]) if quoted[1] is None else quoted[1], quoted.end()
            continue
        end = _end_of_match(_BARE, text, assignment.end())
        bare = text[assignment.end() : end]
        if bare.lstrip().startswith(("'", '"')):
            raise error_here("the quote is not closed, or text follows it")
        # Docker keeps text after ' #' and a shell drops it. Nobody would notice a wrong guess, so refuse.
        if re.search(r"\s#", bare):
            raise error_here("put the value in quotes, to show whether the '#' is part of it")
        values[key], position = bare.strip(), end
    return values


def _end_of_match(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), text)
