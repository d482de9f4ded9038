"""Parses YAML text into a stream of events, or raises an error that a person can act on.

Only events are taken from PyYAML. Its composer recurses without a limit, which crashes the process in
libyaml's binding. A stream of events can be dropped as soon as it nests too deeply.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from paddle_core.document_rules import TOO_DEEP, refusal_at
from paddle_core.problems import InputError, Problem, quote

_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
# kubectl cuts a file at these lines before it parses, and lets only a comment follow the dashes.
_TEXT_AFTER_SEPARATOR = re.compile(r"^---[^\S\n]*+[^#\n]", re.MULTILINE)
# Each document may have its own byte order mark, as when files from Windows are joined.
_SEPARATOR = re.compile("^---.*\n?\ufeff?", re.MULTILINE)
# Cutting the file separates a directive from its document, so kubectl fails on one. libyaml also takes
# quadratic time in their number.
_DIRECTIVE = re.compile("(?<![^\n\r\x85\u2028\u2029\ufeff])%(?:YAML|TAG)[ \t]")

# These pair words in the errors of either PyYAML parser with what they usually mean. The first match wins.
_ADVICE = (
    ("nesting depth", TOO_DEEP),
    ("escape|hexdecimal", r"unknown escape; write \\ for a backslash, or use single quotes"),
    ("quoted scalar", "this quote is never closed; add the closing quote"),
    ("flow sequence", 'expected "," or "]" in this list; add it, or put an odd item in quotes'),
    ("flow mapping", 'expected "," or "}" in this mapping; add it, or put an odd value in quotes'),
    ("unexpected ':'", "a colon ends this item; put the item in quotes, or a value after the colon"),
    ("flow node", "expected a value; close the open bracket, or remove a stray comma"),
    ("mapping values", 'unexpected ":"; check the indentation, or put a value that holds ": " in quotes'),
    ("simple key", 'expected "key: value"; add the colon and a space after it, or indent the line'),
    ("document start", 'text follows the end of the document; check the indentation, or add a "---" line'),
    ("block mapping|block collection", "this does not fit the lines above; check its indentation and quotes"),
    ("sequence entries", 'unexpected "-"; start the list on a line of its own'),
    ("any token|alias|anchor|tag", "a value cannot start like this; put it in quotes"),
)
# The parser notices these errors far below their cause, so we point at where the construct was opened.
_POINT_AT_START = re.compile("quoted scalar|flow sequence|flow mapping|simple key")


class NotYamlError(InputError):
    """The text has a syntax error, as opposed to being well-formed YAML that we refuse."""


def events(text: str) -> Iterator[Any]:
    """Yield PyYAML's events for the text, after cutting it into documents as kubectl does."""
    if match := _UNPRINTABLE.search(text):
        message = f"the control character {quote(match.group())} is not allowed; remove it"
        raise refusal_at(text, match.start(), message, NotYamlError)
    if match := _DIRECTIVE.search(text):
        raise refusal_at(text, match.start(), "kubectl does not read YAML directives; remove this line")
    if match := _TEXT_AFTER_SEPARATOR.search(text):
        raise refusal_at(text, match.end() - 1, 'only a comment may follow "---"; move this to the next line')
    # kubectl ends the last line too, which shows in a block scalar at the end of the file.
    text = _SEPARATOR.sub("---\n", text).removesuffix("\n") + "\n"
    try:
        yield from yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        raise NotYamlError(_explain(error, text)) from None
    except (yaml.YAMLError, ValueError, OverflowError):
        # PyYAML lets these out when an escape, in a string or a tag, names no character.
        raise NotYamlError(Problem((), "invalid YAML: an escape names no character; correct it")) from None


def _explain(error: yaml.MarkedYAMLError, text: str) -> Problem:
    complaint = f"{error.context} {error.problem}"
    mark = error.problem_mark
    advice = next((message for pattern, message in _ADVICE if re.search(pattern, complaint)), None)
    if mark and text[mark.index : mark.index + 1] == "\t":
        advice = "a tab cannot indent or separate here; use spaces"
    elif _POINT_AT_START.search(complaint) and "escape" not in complaint:
        mark = error.context_mark or mark
    message = f"invalid YAML: {advice or quote(error.problem) + '; correct the syntax here'}"
    return Problem((), message, mark.line + 1, mark.column + 1) if mark else Problem((), message)
