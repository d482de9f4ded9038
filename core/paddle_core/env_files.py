"""Files of KEY=VALUE lines. No error quotes a line, since any part of one may be a secret."""

import re

from paddle_core import job_secrets
from paddle_core.problems import InputError, Problem

_SKIPPED = re.compile(r"(?:\s+|#.*)*")
_ASSIGNMENT = re.compile(r"(?:export[ \t]+)?([^\s=]+)[ \t]*=")
_QUOTED = re.compile(r"""[ \t]*(?:'([^']*)'|"((?:[^"\\]|\\.)*)")[ \t]*(?:#[^\n]*)?(?=\n|\Z)""", re.DOTALL)
_BARE = re.compile(r"[^\n]*")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", '"': '"', "\\": "\\", "$": "$"}


def parse(text: str) -> dict[str, str]:
    text, at = text.replace("\r", "\n"), 0
    values: dict[str, str] = {}

    def fault(message: str) -> InputError:
        return InputError(Problem((), message, text.count("\n", 0, at) + 1))

    while (at := _end(_SKIPPED, text, at)) < len(text):
        assignment = _ASSIGNMENT.match(text, at)
        if not assignment or not job_secrets.is_key(key := assignment[1]):
            raise fault("expected KEY=VALUE, with a key of letters, digits, '_', '-' and '.'")
        if key in values:
            raise fault("this key is set twice")
        if quoted := _QUOTED.match(text, assignment.end()):
            values[key], at = _unescape(quoted[2]) if quoted[1] is None else quoted[1], quoted.end()
            continue
        end = _end(_BARE, text, assignment.end())
        bare = text[assignment.end() : end]
        if bare.lstrip().startswith(("'", '"')):
            raise fault("the quote is not closed, or text follows it")
        # Docker keeps such a tail and a shell drops it. A wrong guess could never be seen.
        if re.search(r"\s#", bare):
            raise fault("put the value in quotes, to show whether the '#' is part of it")
        values[key], at = bare.strip(), end
    return values


def _end(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), text)
