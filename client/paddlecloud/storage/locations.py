"""Turns the paths that the user wrote into locations on a side of a copy, with globs expanded."""

import fnmatch
import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from paddle_core import file_paths, names
from paddle_core.file_paths import Steps
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, NotFound
from paddlecloud.storage.local_side import LocalSide
from paddlecloud.storage.remote_side import RemoteSide
from paddlecloud.storage.sides import Entry, Side

_MAGIC = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Location:
    """A path on one side of a copy.

    `name` is its name inside a folder that it is copied to. If that is empty, only its contents are copied.
    """

    side: Side
    steps: Steps
    name: str

    def __str__(self) -> str:
        return self.side.show(self.steps)


class StoredEntry(NamedTuple):
    """A file or folder that exists in storage."""

    remote: RemoteSide
    steps: Steps
    entry: Entry


def is_remote(text: str) -> bool:
    return text.startswith(("pfs:", "/pfs/")) or text == "/pfs"


def as_remote(text: str) -> str:
    """Add `pfs:` to a path that is known to be in storage, unless the user wrote it."""
    return text if is_remote(text) else f"pfs:{text}"


def is_pattern(text: str) -> bool:
    return bool(_MAGIC.search(text))


class Resolver:
    """Resolves paths for one connection. A relative path in storage starts at the namespace's home."""

    def __init__(self, connection: Connection, namespace: str | None) -> None:
        self.connection = connection
        self._namespace = namespace
        self._remotes: dict[str, RemoteSide] = {}

    @property
    def namespace(self) -> str:
        return str(self._namespace or self.connection.default_namespace())

    def parse(self, text: str) -> tuple[RemoteSide, Steps]:
        """Parse a path that can only be in storage, so that `pfs:` may be left out."""
        # No shell expands the ~ in pfs:~/data, and a folder of that name is a hazard to remove.
        path = re.sub(r"^~(/+|\Z)", "", text.removeprefix("pfs:"))
        try:
            namespace, prefix, rest = (
                self._parse_absolute(path) if path[:1] == "/" else (self.namespace, "pfs:", path)
            )
            steps = file_paths.split(rest)
        except ValueError as error:
            raise Error(str(error)) from None
        return self._remotes.setdefault(prefix, RemoteSide(self.connection, namespace, prefix)), steps

    def expand(self, text: str, *, required: bool = True, follow: bool = False) -> list[StoredEntry]:
        """Find what a path or a pattern names in storage. A file with exactly that name wins over a pattern.

        With `follow`, a link that is named is followed. As in a shell, a final slash means only folders.
        """
        remote, steps = self.parse(text)
        only_folders = text.endswith(("/", "/."))
        if named := remote.resolve(steps) if follow else (entry := remote.find(steps)) and (steps, entry):
            if only_folders and not named[1].is_dir:
                raise Error(f"{remote.show(steps)} is not a folder")
            return [StoredEntry(remote, *named)]
        found = []
        if is_pattern(text):
            literal_steps = tuple(itertools.takewhile(lambda step: not is_pattern(step), steps[:-1]))
            top = remote.resolve(literal_steps) if follow else None
            matches = (
                _matches(remote, top[0], steps[len(literal_steps) :]) if top else _matches(remote, (), steps)
            )
            found = [
                StoredEntry(remote, at, entry) for at, entry in matches if entry.is_dir or not only_folders
            ]
        if required and not found:
            raise _missing(text)
        return found

    def is_occupied(self, text: str) -> bool:
        """Whether there is anything but an empty folder at a path in storage."""
        remote, steps = self.parse(text)
        found = remote.resolve(steps)
        return found is not None and (not found[1].is_dir or bool(remote.children(found[0])))

    def emptied_folders(self, texts: Iterable[str]) -> list[StoredEntry]:
        """Find the folders in storage of which a pattern such as FOLDER/* takes everything."""
        folders = (text.removesuffix("*") for text in texts if text.endswith("/*"))
        return [folder for text in folders for folder in self.expand(text, required=False)]

    def target(self, text: str) -> Location:
        if not is_remote(text):
            return Location(LocalSide(Path(text)), (), Path(text).name)
        remote, steps = self.parse(text)
        return Location(remote, steps, "".join(steps[-1:]))

    def sources(self, text: str, *, follow: bool) -> list[tuple[Location, Entry]]:
        """Find the sources of a copy.

        With `follow`, a link in storage gives what it leads to, under the link's own name.
        """
        only_contents = text.endswith(("/.", f"{os.sep}.")) or text in (".", "pfs:.")
        if is_remote(text):
            typed, stored = "".join(self.parse(text)[1][-1:]), []
            for remote, steps, entry in self.expand(text, follow=follow):
                name = "".join(steps[-1:]) if is_pattern(typed) else typed
                resolved = (follow and entry.kind == "link" and remote.resolve(steps)) or (steps, entry)
                stored.append((Location(remote, resolved[0], "" if only_contents else name), resolved[1]))
            return stored
        found = []
        # pathlib's own glob takes no absolute pattern, and matches hidden files.
        for path in map(Path, [text] if os.path.lexists(text) else sorted(glob.glob(text))):  # noqa: PTH207
            name = "" if only_contents or path.name == ".." else path.name
            found.append((Location(LocalSide(path), (), name), LocalSide(path).find(()) or Entry("", "link")))
        if not found:
            raise _missing(text)
        return found

    def _parse_absolute(self, path: str) -> tuple[str | None, str, str]:
        datacenter = self.connection.me["datacenter"]
        home, public = names.home_path(datacenter, self.namespace), names.public_path(datacenter)
        match [step for step in path.split("/") if step]:
            case ["pfs", other, *_] if other != datacenter:
                raise ValueError(
                    f'{file_paths.show(path)}: you are signed in to the datacenter "{datacenter}"'
                )
            case ["pfs", _, "public", *rest]:
                return None, f"{public}/", "/".join(rest)
            case ["pfs", _, "home", namespace, *rest] if names.is_dns_label(namespace):
                return namespace, f"{names.home_path(datacenter, namespace)}/", "/".join(rest)
        raise ValueError(f"{file_paths.show(path)} is in no home; try {home} (or pfs:), or {public}")


def _matches(remote: RemoteSide, above: Steps, patterns: Steps) -> Iterator[tuple[Steps, Entry]]:
    """As in a shell, a pattern matches a leading dot only by having one."""
    pattern, rest = patterns[0], patterns[1:]
    if is_pattern(pattern):
        found = [
            (entry.name, entry)
            for entry in remote.children(above)
            if entry.name == pattern
            or (fnmatch.fnmatchcase(entry.name, pattern) and (pattern[0] == "." or entry.name[:1] != "."))
        ]
    else:
        found = [(pattern, entry) for entry in [remote.find((*above, pattern))] if entry]
    for name, entry in found:
        if not rest:
            yield (*above, name), entry
        elif entry.is_dir:
            yield from _matches(remote, (*above, name), rest)


def _missing(text: str) -> NotFound:
    return NotFound(f"{file_paths.show(text)}: no such file or folder")
