"""A package that lies in a home, as its ignore rules read it. This blocks, so use it on a disk thread."""

import os

from paddle_core import documents, file_paths
from paddle_core.file_paths import Steps
from paddle_core.problems import InputError, Problem
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.storage.areas import Area

# This is for all of a package's ignore files together. A .gitignore for Python has about 5 KiB.
MAX_IGNORE_BYTES = 64 * 1024


class HomePackageFolder:
    def __init__(self, home: Area, top: Steps) -> None:
        self._home, self._top, self._room = home, top, MAX_IGNORE_BYTES

    def read_text(self, path: str) -> str:
        if not self.exists(path):
            return ""
        with self._home.file(self._steps(path)) as descriptor:
            data = os.pread(descriptor, self._room + 1, 0)
        self._room -= len(data)
        if self._room < 0:
            fault = f"the ignore files hold over {file_paths.show_size(MAX_IGNORE_BYTES)}; use paddlectl"
            raise self.error(path, Problem((), fault))
        try:
            return documents.decode(data)
        except InputError as error:
            raise self.error(path, error.problems[0]) from None

    def exists(self, path: str) -> bool:
        try:
            self._home.status(self._steps(path))
        except OSError:
            return False
        return True

    def error(self, path: str, problem: Problem) -> Refusal:
        place = f"line {problem.line}: " if problem.line else ""
        return self._home.refusal(422, self._steps(path), place + problem.message)

    def _steps(self, path: str) -> Steps:
        return (*self._top, *path.split("/"))
