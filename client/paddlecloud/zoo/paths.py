"""Turns the paths that the user wrote into those that a job's pods see, and checks what is there."""

import fnmatch
import os
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath

from paddle_core import zoo_commands
from paddle_core.ignore_rules import IGNORE_FILE
from paddle_core.job_status import Phase
from paddle_core.problems import quote
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, NotFound, Refused
from paddlecloud.jobs import lookup
from paddlecloud.jobs.overrides import Overrides
from paddlecloud.jobs.packages import Package
from paddlecloud.storage import locations
from paddlecloud.storage.locations import Resolver
from paddlecloud.storage.sides import Entry
from paddlecloud.zoo.arguments import refuse


class JobPaths:
    """The paths of one job. Each method takes the argument's name, and the text that was given for it."""

    def __init__(
        self, zoo: Package, job: Overrides, namespace: str | None, connect: Callable[[], Connection]
    ) -> None:
        self._zoo, self._job, self._namespace, self._connect = zoo, job, namespace, connect
        # The jobs that must succeed first. The one that trains the model may be added.
        self.after = list(job.after or ())

    @cached_property
    def _resolver(self) -> Resolver:
        """Only a path in storage needs an account."""
        return Resolver(self._connect(), self._namespace)

    def find_input(self, argument: str, text: str, *, must_exist: bool = True) -> str:
        """Find data. A relative path is looked for in the zoo, and then in the home."""
        if locations.is_remote(text):
            return self._find_stored(argument, text, must_exist=must_exist and not self.after)
        for path in self._list_readings(text):
            if entries := self._match_in_zoo(path):
                if must_exist and not _has_content(entries):
                    raise refuse(argument, f"{self._zoo.folder / path} holds no data")
                return path
        # Any other absolute path may be in the image, which only a pod can see.
        if not must_exist or (text.startswith("/") and not os.path.lexists(text)):
            return text
        is_in_home = not text.startswith("/") and ".." not in text.split("/")
        if is_in_home and self._resolver.expand(_cut_at_recursion(text), required=False, follow=True):
            return self.find_input(argument, f"pfs:{text}")
        if local := next(filter(os.path.lexists, (self._zoo.folder / text, Path(text))), None):
            is_ignored = local.resolve().is_relative_to(self._zoo.folder.resolve())
            cause = "is left out of the zoo's upload" if is_ignored else f"is outside {self._zoo.folder}"
            upload = f"paddlectl cp -r {shlex.quote(str(local))} pfs:"
            raise refuse(argument, f"{local} {cause}; store it with `{upload}`, and give its path there")
        if is_in_home and self.after:
            # An earlier job cannot write to this one's copy of the zoo.
            return self.find_input(argument, f"pfs:{text}")
        raise refuse(argument, f"{quote(text)} is neither in {self._zoo.folder} nor in your home in storage")

    def find_model(self, argument: str, text: str) -> str:
        """Find a model or a checkpoint. A name that is not in the zoo may be that of a train job."""
        is_name = "/" not in text and ":" not in text and not self._match_in_zoo(text)
        job = is_name and lookup.find_job(self._resolver.connection, self._resolver.namespace, text)
        if not job:
            if is_name and not self.after and not self._resolver.expand(text, required=False):
                raise refuse(argument, f"{quote(text)} is neither a job nor a folder in the zoo or your home")
            return self.find_input(argument, text)
        command = zoo_commands.command_of(job)
        if not (command and command.mode == zoo_commands.TRAIN and (output := zoo_commands.output_of(job))):
            raise refuse(argument, f"the job {text} is not one of `paddlectl train`; give its model's folder")
        if not job.status.is_finished:
            self.after += [] if text in self.after else [text]
        elif job.status.phase is not Phase.SUCCEEDED:
            raise refuse(
                argument,
                f"the job {text} did not succeed ({job.status.phase}), so it wrote no model;"
                f" `paddlectl describe {text}` names its checkpoint folder, which you can give",
            )
        return self.find_input(argument, output)

    def place_output(self, argument: str, text: str, *, overwrite: bool) -> str:
        """A relative path is in the job's own copy of the zoo, from which `download` fetches it."""
        if locations.is_remote(text):
            path = self.place_in_home(argument, text)
            is_taken = self._resolver.is_occupied(path)
        else:
            path = posixpath.normpath(text)
            if path.startswith("/") or path.split("/")[0] in (".", "..", "~"):
                raise refuse(
                    argument, "give a path inside the job's folder, or one in storage, as pfs:models/a"
                )
            is_taken = any(not entry.is_dir for entry in self._match_in_zoo(path))
            text = f"{self._zoo.folder / path}, which {IGNORE_FILE} does not leave out,"
        if is_taken and not overwrite:
            raise refuse(argument, f"{text} already exists; choose another path, or ask to overwrite it")
        return path

    def place_in_home(self, argument: str, text: str) -> str:
        """Spell a path that the job writes to. `pfs:` may be left out."""
        try:
            remote, steps = self._resolver.parse(text)
        except Error as error:
            raise refuse(argument, error.message) from None
        if remote.namespace != self._resolver.namespace or not steps:
            raise refuse(argument, f"must be a path inside the home of {self._resolver.namespace}")
        return remote.mount_path(steps)

    def _find_stored(self, argument: str, text: str, *, must_exist: bool) -> str:
        if PurePosixPath(text.removeprefix("pfs:")).parts[:4:3] == ("/", "datasets"):
            # Only pods see the admin's datasets.
            return text.removeprefix("pfs:")
        try:
            remote, steps = self._resolver.parse(text)
        except Error as error:
            raise refuse(argument, error.message) from None
        if remote.namespace not in (None, self._resolver.namespace, *(self._job.mounts or ())):
            raise refuse(argument, f"is in the home of {remote.namespace}, which the job does not mount")
        try:
            if must_exist and not _has_content(self._list_stored(text)):
                raise refuse(argument, f"{text} holds no data")
        except NotFound as error:
            raise refuse(argument, error.message) from None
        except Refused as refusal:
            # A job may read a mounted home that its user may not list.
            if refusal.code != 403:
                raise
        return remote.mount_path(steps)

    def _list_stored(self, text: str) -> Iterable[Entry]:
        for remote, steps, entry in self._resolver.expand(_cut_at_recursion(text), follow=True):
            yield from remote.walk(steps) if entry.is_dir else [entry]

    def _list_readings(self, text: str) -> Iterable[str]:
        """The path may lead from the zoo, or from the current folder, as a shell completes it."""
        top = self._zoo.folder.resolve()
        for path in (top / text, Path(text).absolute()):
            for reading in (Path(os.path.normpath(path)), path.parent.resolve() / path.name):
                if reading.is_relative_to(top) and ".." not in reading.parts:
                    yield reading.relative_to(top).as_posix()

    def _match_in_zoo(self, path: str) -> list[Entry]:
        """List what the upload holds at or under a path, which may be a pattern."""
        patterns = PurePosixPath(_cut_at_recursion(path)).parts
        return [
            item.entry
            for item in self._zoo.items
            if (len(item.target) >= len(patterns) or item.entry.kind == "link")
            and all(
                step == pattern or fnmatch.fnmatchcase(step, pattern)
                for step, pattern in zip(item.target, patterns, strict=False)
            )
        ]


def _cut_at_recursion(pattern: str) -> str:
    """Return the folders above `**`. Only the runner looks for matches at any depth."""
    return re.split(r"(?:^|(?<=[/:]))\*\*(?:/|$)", pattern)[0]


def _has_content(entries: Iterable[Entry]) -> bool:
    """Only a pod can be sure of what a link leads to."""
    return any(entry.kind == "link" or (entry.kind == "file" and entry.size) for entry in entries)
