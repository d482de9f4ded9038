"""What `submit` leaves out of a package."""

import functools
import os
import subprocess
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from paddle_core.problems import quote
from paddlectl import local_files
from paddlectl.errors import Failure

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILE = ".paddleignore"
# As in .gcloudignore. To git, and to an earlier paddlectl, it is a comment.
GITIGNORE_LINE = "#!include:.gitignore"
# They come first, so that a `!` line can take one back.
_ALWAYS_IGNORED = (".git/", ".venv/", "__pycache__/", ".ipynb_checkpoints/", ".DS_Store")
# What marks a folder as a virtual environment, or as a conda one.
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_GIT_SECONDS = 30

# Takes a path relative to the package, and whether that is a folder.
Ignore = Callable[[str, bool], bool]


class Rules:
    """An `Ignore`. A line of .paddleignore decides first, whether it leaves a path out or takes it back."""

    def __init__(self, folder: Path, *, gitignore: bool = False) -> None:
        self._folder = folder
        lines = _lines(folder / IGNORE_FILE)
        self._own = _compile([*_ALWAYS_IGNORED, *lines])
        self.uses_gitignore = gitignore or GITIGNORE_LINE in map(str.strip, lines)
        # Those that were met and left out, less any that a line names.
        self.environments: set[str] = set()
        self._gitignores: dict[PurePosixPath, GitIgnoreSpec] = {}

    def __call__(self, path: str, is_folder: bool) -> bool:
        if (listed := self._own.check_file(path + "/" * is_folder).include) is not None:
            return listed
        if is_folder and any(os.path.lexists(self._folder / path / mark) for mark in _ENVIRONMENT_MARKS):
            self.environments.add(path)
            return True
        return self.uses_gitignore and self.git_ignores(path, is_folder)

    def is_taken_back(self, path: str) -> bool:
        return self._own.check_file(path).include is False

    def git_ignores(self, path: str, is_folder: bool) -> bool:
        """In a repository git is asked, since it also knows which files are tracked and the global rules."""
        relative = PurePosixPath(path)
        if self._ignored_in_repository is not None:
            return any(one.as_posix() in self._ignored_in_repository for one in (relative, *relative.parents))
        for above in relative.parents:
            if above not in self._gitignores:
                self._gitignores[above] = _compile(_lines(self._folder / above / ".gitignore", strict=False))
            inside = relative.relative_to(above).as_posix() + "/" * is_folder
            if (listed := self._gitignores[above].check_file(inside).include) is not None:
                return listed
        return False

    @functools.cached_property
    def _ignored_in_repository(self) -> set[str] | None:
        """None with no git, outside a repository, or in a folder that its repository ignores whole."""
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


def _lines(file: Path, *, strict: bool = True) -> list[str]:
    """Without `strict`, a line that is no pattern is passed over, as git does."""
    lines = local_files.read(file).text.replace("\r", "\n").split("\n") if os.path.isfile(file) else []  # noqa: PTH113
    for number, line in enumerate(lines, 1):
        try:
            _compile([line])
        except ValueError:
            if strict:
                raise Failure(f"{file}:{number}: {quote(line)} is not a pattern as in .gitignore") from None
            lines[number - 1] = ""
    return lines


def _compile(lines: list[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(lines)
