"""The operations on files in storage."""

import builtins
import dataclasses
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from paddle_core import job_folders, names
from paddle_core.file_paths import Steps
from paddle_core.training_job import TrainingJob
from paddlecloud import argument_types, records
from paddlecloud.connection import Connection, route
from paddlecloud.errors import Error, Refused
from paddlecloud.progress import Hint, Progress
from paddlecloud.storage import locations, transfers
from paddlecloud.storage.locations import Resolver, StoredEntry
from paddlecloud.storage.remote_side import RemoteSide, StorageUsage

AnyPath = str | os.PathLike[str]
Paths = AnyPath | Sequence[AnyPath]
# An OnInUse gets a sentence for each folder that an unfinished job needs, and the verb "remove" or "move".
# It raises an error to stop the operation.
OnInUse = Callable[[Sequence[str], str], None]

LINK_ID = re.compile("[0-9a-f]{10}")
_WEEK = 7 * 86_400


@dataclass(frozen=True)
class FileInfo:
    """An entry in storage. `kind` is file, folder, link or special, and `link` is a symbolic link's text."""

    name: str
    kind: str
    size: int
    modified: int
    executable: bool
    link: str


@dataclass(frozen=True)
class CopyResult:
    """How many files were copied, their size in bytes, and how many were already there."""

    copied: int
    size: int
    unchanged: int


@dataclass(frozen=True)
class Link:
    """A published file. `url` holds the link's key, so it is known only when the link is made."""

    id: str
    path: str
    maker: str
    created: int
    expires: int
    # A link stops working while its maker has no right to read the file.
    active: bool
    url: str | None = field(default=None, repr=False)


def _refuse_in_use(sentences: Sequence[str], verb: str) -> None:
    raise Error("\n".join([*sentences, f"Nothing was {verb}d. Give force=True to {verb} it all the same."]))


@argument_types.checked
class Files:
    """The files in a namespace's home, in other homes, and in the public folder.

    A path in storage is `pfs:PATH`, relative to the home, or starts with /pfs/. It may be a glob. Where a
    path can only be in storage, `pfs:` may be left out.
    """

    def __init__(
        self, connection: Connection, namespace: str | None, on_in_use: OnInUse = _refuse_in_use
    ) -> None:
        self._connection, self._on_in_use = connection, on_in_use
        self._resolver = Resolver(connection, namespace)

    def list(self, paths: Paths = "", *, recursive: bool = False) -> builtins.list[FileInfo]:
        """List folders and files, by default the home. Names are relative only if one folder is listed."""
        found, entries = _find_as_shell_does(self._resolver, _as_texts(paths)), []
        for remote, steps, top in found:
            if not top.is_dir:
                entries.append(dataclasses.replace(top, name=remote.show(steps)))
                continue
            children = remote.walk(steps) if recursive else remote.children(steps)
            for entry in sorted(children, key=lambda entry: entry.steps):
                name = remote.show((*steps, entry.name)) if len(found) > 1 else entry.name
                entries.append(dataclasses.replace(entry, name=name))
        for entry in entries:
            if entry.list_error:
                self._connection.reporter.warn(f"{entry.name} cannot be listed: {entry.list_error}")
        return [
            FileInfo(entry.name, entry.kind, entry.size, entry.modified, entry.executable, entry.link)
            for entry in entries
        ]

    def read(self, path: AnyPath) -> bytes:
        """Return a file's contents. A file that is only appended to is read up to its length at the start."""
        return b"".join(read_chunks(self._resolver, [os.fspath(path)]))

    def upload(self, local: Paths, remote: AnyPath = "") -> CopyResult:
        """Copy files or folders from this machine into storage, by default into the home."""
        return self.copy([*map(_as_local, _as_texts(local))], locations.as_remote(os.fspath(remote)))

    def download(self, remote: Paths, local: AnyPath = ".") -> CopyResult:
        """Copy files or folders from storage to this machine."""
        return self.copy([*map(locations.as_remote, _as_texts(remote))], _as_local(os.fspath(local)))

    def copy(self, sources: Paths, target: AnyPath, *, exact: bool = False) -> CopyResult:
        """Copy as `paddlectl cp -r` does. With `exact`, the target is the copy even if it is a folder."""
        planned = transfers.plan_copy(
            self._resolver, _as_texts(sources), os.fspath(target), recursive=True, exact=exact
        )
        report = transfers.copy(planned, self._connection.reporter)
        report.raise_if_partial()
        return CopyResult(report.copied, report.size, report.unchanged)

    def move(self, sources: Paths, target: AnyPath, *, exact: bool = False, force: bool = False) -> None:
        """Move as `paddlectl mv` does. Moving the folder of a job that has not ended needs `force`."""
        texts = _as_texts(sources)
        planned = transfers.plan_move(self._resolver, texts, os.fspath(target), exact=exact)
        if not force:
            stored = [
                StoredEntry(transfer.source.side, transfer.source.steps, transfer.entry)
                for transfer in planned
                if isinstance(transfer.source.side, RemoteSide)
            ]
            self._check_unused(
                [*stored, *self._resolver.emptied_folders(filter(locations.is_remote, texts))], "move"
            )
        transfers.move(planned, self._connection.reporter)

    def remove(self, paths: Paths, *, recursive: bool = False, force: bool = False) -> None:
        """Remove files, or with `recursive` also folders. Nothing is removed unless every path is found.

        `force` passes over a missing path, and allows removing the folder of a job that has not ended.
        """
        texts = _as_texts(paths)
        for text in texts:
            if text.endswith("/.") and self._resolver.parse(text)[1]:
                raise Error(
                    f"{text} is not removed; write {text[:-2]} for the folder,"
                    f" or {text[:-1]}* for what it holds"
                )
        found = [match for text in texts for match in self._resolver.expand(text, required=not force)]
        for remote, steps, entry in found:
            if entry.is_dir and not recursive:
                raise Error(f"{remote.show(steps)} is a folder", reason=Hint.FOLDER_NOT_REMOVED)
        if not force:
            self._check_unused([*found, *self._resolver.emptied_folders(texts)], "remove")
        removed: set[tuple[str | None, Steps]] = set()
        for remote, steps, _ in found:
            if not any((remote.namespace, steps[:depth]) in removed for depth in range(len(steps) + 1)):
                remote.remove(steps, recursive=recursive)
                removed.add((remote.namespace, steps))
                self._connection.reporter.send(Progress("file", f"removed {remote.show(steps)}"))

    def mkdir(self, paths: Paths) -> None:
        """Make folders, with any that are missing above them."""
        for remote, steps in [self._resolver.parse(text) for text in _as_texts(paths)]:
            remote.make_folder(steps)

    def usage(self) -> StorageUsage:
        """Return the size of the home and its quota."""
        return RemoteSide(self._connection, self._resolver.namespace).usage()

    def publish(self, path: AnyPath, *, seconds: int = _WEEK) -> Link:
        """Make a link from which anyone can download one file for `seconds`."""
        if (namespace := self._resolver.parse(os.fspath(path))[0].namespace) is None:
            raise Error("only a file in a home can be published; every user can read the public folder")
        match, *others = self._resolver.expand(os.fspath(path), follow=True)
        if others:
            raise Error(f"a link is to one file, and that pattern matches {len(others) + 1}")
        body = {"path": "/".join(match.steps), "seconds": seconds}
        answer = self._connection.call("POST", route("namespaces", namespace, "links"), body)
        return records.from_json(Link, answer | {"url": self._connection.settings.server + answer["target"]})

    def links(self) -> builtins.list[Link]:
        """List the namespace's published links."""
        answer = self._connection.call("GET", route("namespaces", self._resolver.namespace, "links"))
        return [records.from_json(Link, item) for item in answer["items"]]

    def revoke_link(self, link_id: str) -> None:
        # Any other text may be the link itself, whose key must not go into a URL's path or an error.
        if not LINK_ID.fullmatch(link_id):
            raise Error("a link's ID is ten hexadecimal digits")
        self._connection.call("DELETE", route("namespaces", self._resolver.namespace, "links", link_id))

    def _check_unused(self, found: Iterable[StoredEntry], verb: str) -> None:
        """Keep a removal or a move from taking away the folder of a job that has not ended."""
        jobs_in, sentences = functools.cache(self._visible_jobs), []
        for remote, steps, entry in found:
            if entry.kind != "file" and steps:
                # The public folder has no namespace, and the jobs of every namespace may use it.
                jobs, datacenter = jobs_in(remote.namespace or ""), self._connection.me["datacenter"]
                if users := job_folders.describe_jobs_using(remote.mount_path(steps), jobs, datacenter):
                    sentences.append(f"{remote.show(steps)} is needed by {users}")
        if sentences:
            self._on_in_use(sentences, verb)

    def _visible_jobs(self, namespace: str) -> builtins.list[TrainingJob]:
        try:
            return [TrainingJob.read(item) for item in self._connection.items(names.jobs_path(namespace))]
        except Refused as refusal:
            # A role may manage files, and yet not see jobs.
            if refusal.code == 403:
                return []
            raise


@dataclass(frozen=True)
class TreeSize:
    path: str
    size: int
    files: int


def measure(resolver: Resolver, paths: Sequence[str]) -> Iterator[TreeSize]:
    """Add up the files under each path."""
    for remote, steps, top in _find_as_shell_does(resolver, paths):
        size = files = 0
        for entry in remote.walk(steps) if top.is_dir else [top]:
            size, files = size + entry.size, files + (entry.kind == "file")
            if entry.list_error:
                resolver.connection.reporter.warn(f"{entry.name} is not counted: {entry.list_error}")
        yield TreeSize(remote.show(steps), size, files)


def read_chunks(resolver: Resolver, paths: Sequence[str]) -> Iterator[bytes]:
    """Yield the contents of files, one after another. All are found before the first is read."""
    found = [match for text in paths for match in resolver.sources(locations.as_remote(text), follow=True)]
    for location, _ in found:
        assert isinstance(location.side, RemoteSide)
        yield from location.side.read(location.steps, growing=True)


def _find_as_shell_does(resolver: Resolver, paths: Sequence[str]) -> list[StoredEntry]:
    """Find paths. One that names a link gives the link itself, unless it ends with a slash."""
    found = []
    for text in paths:
        remote, steps = resolver.parse(text)
        if steps and not text.endswith("/") and (parent := remote.resolve(steps[:-1])):
            named = (*parent[0], steps[-1])
            if entry := remote.find(named):
                found.append(StoredEntry(remote, named, entry))
                continue
        found += resolver.expand(text, follow=True)
    return found


def _as_texts(paths: Paths) -> list[str]:
    return [os.fspath(paths)] if isinstance(paths, str | os.PathLike) else [os.fspath(path) for path in paths]


def _as_local(text: str) -> str:
    """Respell a path on this machine that looks like one in storage, as it does where /pfs is mounted."""
    if not locations.is_remote(text):
        return text
    return f"/.{text}" if text.startswith("/") else f"./{text}"
