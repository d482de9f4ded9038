"""Reads the user's own text files, and finds the place of a fault in one."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paddle_core import documents, env_files
from paddle_core.problems import InputError
from paddlecloud.errors import Error, Problem

MAX_BYTES = 2**20


@dataclass(frozen=True)
class TextFile:
    """A file's text, with the name by which messages refer to it."""

    name: str
    text: str

    def problem(self, message: str, field: str = "", line: int = 0, column: int = 0) -> Problem:
        """Describe a fault in this file, with the text of its line."""
        lines = re.split(r"\r\n?|\n", self.text)
        return Problem(
            message, field, self.name, line, column, lines[line - 1] if 0 < line <= len(lines) else ""
        )


def read(path: Path) -> TextFile:
    """Read a file in any encoding that we accept. The path `-` is standard input."""
    name = "stdin" if str(path) == "-" else str(path)
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise Error(f"{name} is larger than {MAX_BYTES // 2**20} MiB")
        return TextFile(name, documents.decode(data))
    except OSError as error:
        raise Error(f"cannot read {name}: {error.strerror}") from None
    except InputError as error:
        raise Error("\n".join(problem.describe(name) for problem in error.problems)) from None


def parse_env_file(file: TextFile) -> dict[str, str]:
    """Parse KEY=VALUE lines. An error gives the line's number but not its text, which may be secret."""
    try:
        return env_files.parse(file.text)
    except InputError as error:
        raise Error(f"{file.name}:{error.problems[0].line}: {error.problems[0].message}") from None


def locate_cause(cause: Mapping[str, Any], files: Mapping[str, TextFile]) -> Problem:
    """Place one of the server's causes in the user's files. `files` is keyed by the server's names."""
    name = cause.get("file", "")
    file = files.get(name) or TextFile(name, "")
    return file.problem(
        cause.get("message", ""), cause.get("field", ""), cause.get("line", 0), cause.get("column", 0)
    )
