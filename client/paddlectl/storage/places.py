"""Turns what the user typed into paths on a side, with globs expanded."""

import fnmatch
import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from paddle_core import file_paths, names
from paddle_core.file_paths import Steps
from paddlectl.errors import Failure
from paddlectl.http_client import Connection
from paddlectl.storage.entries import Entry
from paddlectl.storage.local_side import Local
from paddlectl.storage.remote_side import Remote
from paddlectl.storage.sides import Side

_MAGIC = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Location:
    """`name` is what it is called inside a folder that it is copied to; empty to give only its contents."""

    side: Side
    steps: Steps
    name: str

    def __str__(self) -> str:
        return self.side.show(self.steps)


def is_remote(text: str) -> bool:
    return text.startswith(("pfs:", "/pfs/")) or text == "/pfs"


def marked(text: str) -> str:
    """For a path that is known to be in storage, whether or not the user wrote `pfs:`."""
    return text if is_remote(text) else f"pfs:{text}"


def is_pattern(text: str) -> bool:
    return bool(_MAGIC.search(text))


class Resolver:
    def __init__(self, connection: Connection, namespace: str | None) -> None:
        self.connection = connection
        self._namespace = namespace
        self._remotes: dict[str, Remote] = {}

    @property
    def namespace(self) -> str:
        return str(self._namespace or self.connection.home)

    def remote(self, text: str) -> tuple[Remote, Steps]:
        """For commands that know only storage, where `pfs:` may be left out."""
        # No shell expands the ~ in pfs:~/data, and a folder of that name is a hazard to remove.
        path = re.sub(r"^~(/+|\Z)", "", text.removeprefix("pfs:"))
        try:
            namespace, prefix, rest = (
                self._absolute(path) if path[:1] == "/" else (self.namespace, "pfs:", path)
            )
            steps = file_paths.split(rest)
        except ValueError as error:
            raise Failure(str(error)) from None
        return self._remotes.setdefault(prefix, Remote(self.connection, namespace, prefix)), steps

    def remotes(
        self, text: str, *, required: bool = True, follow: bool = False
    ) -> list[tuple[Remote, Steps, Entry]]:
        """A file that has the very name wins over a pattern. With `follow`, a named link is followed.

        As in a shell, a path that ends with a slash means only folders.
        """
        remote, steps = self.remote(text)
        if named := remote.resolve(steps) if follow else (entry := remote.find(steps)) and (steps, entry):
            if text.endswith(("/", "/.")) and not named[1].is_dir:
                raise Failure(f"{remote.show(steps)} is not a folder")
            return [(remote, *named)]
        found = []
        if is_pattern(text):
            plain = tuple(itertools.takewhile(lambda step: not is_pattern(step), steps[:-1]))
            top = remote.resolve(plain) if follow else None
            matches = _matches(remote, top[0], steps[len(plain) :]) if top else _matches(remote, (), steps)
            found = [(remote, *one) for one in matches if one[1].is_dir or not text.endswith(("/", "/."))]
        if required and not found:
            raise _missing(text)
        return found

    def emptied(self, texts: Iterable[str]) -> list[tuple[Remote, Steps, Entry]]:
        """The folders in storage of which a pattern such as FOLDER/* takes everything."""
        folders = (text.removesuffix("*") for text in texts if text.endswith("/*"))
        return [one for text in folders for one in self.remotes(text, required=False)]

    def target(self, text: str) -> Location:
        if not is_remote(text):
            return Location(Local(Path(text)), (), Path(text).name)
        remote, steps = self.remote(text)
        return Location(remote, steps, "".join(steps[-1:]))

    def sources(self, text: str, *, follow: bool) -> list[tuple[Location, Entry]]:
        """With `follow`, a link in storage stands for what it leads to, under the link's own name."""
        inside = text.endswith(("/.", f"{os.sep}.")) or text in (".", "pfs:.")
        if is_remote(text):
            typed, stored = "".join(self.remote(text)[1][-1:]), []
            for remote, steps, entry in self.remotes(text, follow=follow):
                name = "".join(steps[-1:]) if is_pattern(typed) else typed
                reached = (follow and entry.kind == "link" and remote.resolve(steps)) or (steps, entry)
                stored.append((Location(remote, reached[0], "" if inside else name), reached[1]))
            return stored
        found = []
        # pathlib's own glob takes no absolute pattern, and matches hidden files.
        for path in map(Path, [text] if os.path.lexists(text) else sorted(glob.glob(text))):  # noqa: PTH207
            name = "" if inside or path.name == ".." else path.name
            found.append((Location(Local(path), (), name), Local(path).find(()) or Entry("", "link")))
        if not found:
            raise _missing(text)
        return found

    def _absolute(self, path: str) -> tuple[str | None, str, str]:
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


def _matches(remote: Remote, above: Steps, patterns: Steps) -> Iterator[tuple[Steps, Entry]]:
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


def _missing(text: str) -> Failure:
    return Failure(f"{file_paths.show(text)}: no such file or folder")
