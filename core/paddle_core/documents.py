"""Turns untrusted YAML or JSON into plain values, or refuses it with a line and a reason.

The client and the proxy both read through this module, so they cannot disagree about what a manifest says.
Every value returned has string keys, valid Unicode, finite floats and 64-bit integers.
"""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from paddle_core import json_reader, yaml_parser, yaml_reader
from paddle_core.document_rules import MAX_DEPTH, MAX_DOCUMENTS, MAX_NODES, MAX_TEXT, Positions, refusal_at
from paddle_core.problems import FieldPath, InputError, Problem

__all__ = [
    "MAX_DEPTH",
    "MAX_DOCUMENTS",
    "MAX_NODES",
    "MAX_TEXT",
    "Document",
    "decode",
    "read_json",
    "read_yaml",
]


@dataclass(frozen=True)
class Document:
    """A value, and the line and column at which each of its keys and list items is written."""

    value: Any
    positions: Mapping[FieldPath, tuple[int, int]] = field(default_factory=dict)

    def locate(self, problem: Problem, prefix: FieldPath = ()) -> Problem:
        """Return the problem with the position of its field or, if that is missing, of the nearest ancestor.

        `prefix` leads to the object that was checked, such as one item of a `kind: List`.
        """
        path = prefix + problem.path
        for length in range(len(path), -1, -1):
            if position := self.positions.get(path[:length]):
                return replace(problem, line=position[0], column=position[1])
        return problem


def decode(data: bytes) -> str:
    """Return the text of a file, whichever editor saved it. Windows PowerShell's `>` writes UTF-16."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        raise InputError(Problem((), "the text is UTF-32; save it as UTF-8"))
    encoding = "UTF-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "UTF-8"
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        before = data[: error.start].decode(encoding, "replace")
        message = f"the text is not valid {encoding} (byte 0x{data[error.start]:02x}); save it as UTF-8"
        raise refusal_at(before, len(before), message) from None
    if "\0" in text:
        message = "found a NUL byte, as in a binary file or UTF-16 with no byte order mark; save it as UTF-8"
        raise refusal_at(text, text.index("\0"), message)
    return text.replace("\r\n", "\n")


def read_yaml(data: bytes) -> list[Document]:
    """Return every non-empty document of a manifest file, with the values that kubectl would send."""
    return [Document(value, positions) for value, positions in _read_file(decode(data))]


def read_json(data: bytes) -> Document:
    """Read a request body. It gets no positions, since a program wrote it and they cost more than parsing."""
    return Document(json_reader.read_one(decode(data)))


def _read_file(text: str) -> list[tuple[Any, Positions]]:
    """Try JSON first after a brace, as kubectl does. YAML has no surrogate pairs or back-to-back values."""
    if not re.match(r"\s*\{", text):
        return yaml_reader.read_all(text)
    try:
        return json_reader.read_all(text)
    except json_reader.NotJsonError as not_json:
        try:
            return yaml_reader.read_all(text)
        except yaml_parser.NotYamlError:
            meant_as_json = re.match(r'\s*\{\s*"', text) and "\n---" not in text
            if meant_as_json:
                raise not_json from None
            raise
