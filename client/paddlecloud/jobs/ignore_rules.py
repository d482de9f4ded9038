"""The ignore rules of a package on the user's machine, where git can say what it ignores."""

import functools
import itertools
import os
import subprocess
from pathlib import Path

from paddle_core.ignore_rules import IgnoreRules
from paddle_core.problems import Problem
from paddlecloud import text_files
from paddlecloud.errors import Error

_GIT_SECONDS = 30


class _LocalFolder:
    def __init__(self, top: Path) -> None:
        self._top = top

    def read_text(self, path: str) -> str:
        file = self._top / path
        return text_files.read(file).text if os.path.isfile(file) else ""  # noqa: PTH113

    def exists(self, path: str) -> bool:
        return os.path.lexists(self._top / path)

    def error(self, path: str, problem: Problem) -> Error:
        return Error(problem.describe(str(self._top / path)))


class LocalIgnoreRules(IgnoreRules):
    def __init__(self, folder: Path, *, gitignore: bool = False) -> None:
        super().__init__(_LocalFolder(folder), gitignore=gitignore)
        self._top = folder

    def git_ignores(self, path: str, is_folder: bool) -> bool:
        """In a repository git itself is asked, since it also knows the tracked files and the global rules."""
        if self._ignored_in_repository is None:
            return super().git_ignores(path, is_folder)
        ancestors = itertools.accumulate(path.split("/"), lambda folder, name: f"{folder}/{name}")
        return not self._ignored_in_repository.isdisjoint(ancestors)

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
                command, cwd=self._top, capture_output=True, timeout=_GIT_SECONDS, check=True
            )
        except (OSError, subprocess.SubprocessError):
            return None
        paths = {path.removesuffix("/") for path in os.fsdecode(listed.stdout).split("\0") if path}
        return None if "." in paths else paths
