"""Decides what `submit` leaves out of a package."""

import functools
import os
import subprocess
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from paddle_core.problems import quote
from paddlecloud import text_files
from paddlecloud.errors import Error

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILE = ".paddleignore"
# .gcloudignore has the same line. Git and earlier releases of paddlectl read it as a comment.
GITIGNORE_LINE = "#!include:.gitignore"
# These patterns come first, so that a `!` line can include one of them after all.
_ALWAYS_IGNORED = (".git/", ".venv/", "__pycache__/", ".ipynb_checkpoints/", ".DS_Store")
# These names mark a folder as a virtual environment or a conda environment.
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_GIT_SECONDS = 30


class IgnoreRules:
    """Says whether to leave out a path. A line of .paddleignore decides first, to exclude or to include."""

    def __init__(self, folder: Path, *, gitignore: bool = False) -> None:
        self._folder = folder
        lines = _read_patterns(folder / IGNORE_FILE)
        self._paddleignore = _compile([*_ALWAYS_IGNORED, *lines])
        self.uses_gitignore = gitignore or GITIGNORE_LINE in map(str.strip, lines)
        # These are the environments that were left out, apart from any that .paddleignore names.
        self.environments: set[str] = set()
        self._gitignores: dict[PurePosixPath, GitIgnoreSpec] = {}

    def __call__(self, path: str, is_folder: bool) -> bool:
        if (listed := self._paddleignore.check_file(path + "/" * is_folder).include) is not None:
            return listed
        if is_folder and any(os.path.lexists(self._folder / path / mark) for mark in _ENVIRONMENT_MARKS):
            self.environments.add(path)
            return True
        return self.uses_gitignore and self.git_ignores(path, is_folder)

    def is_explicitly_included(self, path: str) -> bool:
        return self._paddleignore.check_file(path).include is False

    def git_ignores(self, path: str, is_folder: bool) -> bool:
        """Say whether git ignores a path.

        In a repository git itself is asked, since it also knows the tracked files and the global rules.
        """
        relative = PurePosixPath(path)
        if self._ignored_in_repository is not None:
            return any(
                ancestor.as_posix() in self._ignored_in_repository
                for ancestor in (relative, *relative.parents)
            )
        for folder in relative.parents:
            if folder not in self._gitignores:
                self._gitignores[folder] = _compile(
                    _read_patterns(self._folder / folder / ".gitignore", strict=False)
                )
            inside = relative.relative_to(folder).as_posix() + "/" * is_folder
            if (listed := self._gitignores[folder].check_file(inside).include) is not None:
                return listed
        return False

    @functools.cached_property
    def _ignored_in_repository(self) -> set[str] | None:
        """The paths that git ignores.

        This is None with no git, outside a repository, and in a folder that its repository ignores as a
        whole.
        """
        options = ["-z", "--others", "--ignored", "--exclude-standard", "--directory"]
        # A repository's own settings must not be able to run a program.
        command = ["git", "-c", "core.fsmonitor=false", "ls-files", *options]
        try:
            listed = subprocess.run(
                command, cwd=self._folder, capture_output=True, timeout=_GIT_SECONDS, check=True
            )
        except (OSError, subprocess.SubprocessError):
            return None
        paths = {path.removesuffix("/") for path in os.fsdecode(listed.stdout).split("\0") if path}
        return None if "." in paths else paths


def _read_patterns(file: Path, *, strict: bool = True) -> list[str]:
    """Read an ignore file. Without `strict`, a line that is not a pattern is passed over, as git does."""
    lines = text_files.read(file).text.replace("\r", "\n").split("\n") if os.path.isfile(file) else []  # noqa: PTH113
    for number, line in enumerate(lines, 1):
        try:
            _compile([line])
        except ValueError:
            if strict:
                raise Error(f"{file}:{number}: {quote(line)} is not a pattern as in .gitignore") from None
            lines[number - 1] = ""
    return lines


def _compile(lines: list[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(lines)
