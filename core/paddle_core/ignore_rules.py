"""Decides what a submission leaves out of a package, on a laptop and in a home alike. No I/O."""

import re
from typing import TYPE_CHECKING, Protocol

from paddle_core.problems import Problem, quote

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILE = ".paddleignore"
# .gcloudignore has the same line. Git and earlier releases of paddlectl read it as a comment.
GITIGNORE_LINE = "#!include:.gitignore"
# These patterns come first, so that a `!` line can include one of them after all.
_ALWAYS_IGNORED = (".git/", ".venv/", "__pycache__/", ".ipynb_checkpoints/", ".DS_Store")
# These names mark a folder as a virtual environment or a conda environment.
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class PackageFolder(Protocol):
    """The files of a package, by their paths in it."""

    def read_text(self, path: str) -> str:
        """Return an empty text if there is no such file."""

    def exists(self, path: str) -> bool: ...

    def error(self, path: str, problem: Problem) -> Exception:
        """Build the exception that reports a fault in this file."""


class IgnoreRules:
    """Says whether to leave out a path. A line of .paddleignore decides first, to exclude or to include."""

    def __init__(self, folder: PackageFolder, *, gitignore: bool = False) -> None:
        self._folder = folder
        lines = self._read_patterns(IGNORE_FILE, strict=True)
        self._paddleignore = self._compile(IGNORE_FILE, [*_ALWAYS_IGNORED, *lines])
        self.uses_gitignore = gitignore or GITIGNORE_LINE in map(str.strip, lines)
        # These are the environments that were left out, apart from any that .paddleignore names.
        self.environments: set[str] = set()
        # The keys are folders, each with its final slash. The top folder is the empty text.
        self._gitignores: dict[str, GitIgnoreSpec | None] = {}

    def __call__(self, path: str, is_folder: bool) -> bool:
        if (listed := _match(self._paddleignore, path, is_folder)) is not None:
            return listed
        if is_folder and any(self._folder.exists(f"{path}/{mark}") for mark in _ENVIRONMENT_MARKS):
            self.environments.add(path)
            return True
        return self.uses_gitignore and self.git_ignores(path, is_folder)

    def is_explicitly_included(self, path: str) -> bool:
        return _match(self._paddleignore, path, False) is False

    def git_ignores(self, path: str, is_folder: bool) -> bool:
        """Say whether the package's own .gitignore files list a path. The nearest one decides."""
        steps = path.split("/")
        for depth in reversed(range(len(steps))):
            folder = "/".join([*steps[:depth], ""])
            if folder not in self._gitignores:
                lines = self._read_patterns(file := f"{folder}.gitignore", strict=False)
                self._gitignores[folder] = self._compile(file, lines) if any(lines) else None
            if (spec := self._gitignores[folder]) is None:
                continue
            if (listed := _match(spec, path.removeprefix(folder), is_folder)) is not None:
                return listed
        return False

    def _read_patterns(self, path: str, *, strict: bool) -> list[str]:
        """Read an ignore file. Without `strict`, a line that is no pattern is passed over, as git does."""
        lines = self._folder.read_text(path).replace("\r", "\n").split("\n")
        for number, line in enumerate(lines, 1):
            if line and _try_compile([line]) is None:
                if strict:
                    fault = f"{quote(line)} is not a pattern as in .gitignore"
                    raise self._folder.error(path, Problem((), fault, number))
                lines[number - 1] = ""
        return lines

    def _compile(self, path: str, lines: list[str]) -> "GitIgnoreSpec":
        if (spec := _try_compile(lines)) is None:
            raise self._folder.error(path, Problem((), "it has too many patterns; list folders instead"))
        return spec


def _try_compile(lines: list[str]) -> "GitIgnoreSpec | None":
    import re2
    from pathspec import GitIgnoreSpec

    try:
        # RE2 never backtracks, so no user's pattern can stall the proxy.
        return GitIgnoreSpec.from_lines(lines, backend="re2")
    except (ValueError, re.error, re2.error):
        return None


def _match(spec: "GitIgnoreSpec", path: str, is_folder: bool) -> bool | None:
    """Return None if no line lists the path. RE2 takes only UTF-8, which a file's name need not be."""
    return spec.check_file(path.encode(errors="replace").decode() + "/" * is_folder).include
