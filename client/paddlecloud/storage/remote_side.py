"""A home or the public folder, on_position through the proxy. Every answer of the server is checked."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from paddle_core import file_paths, names
from paddle_core.file_paths import Steps
from paddlecloud import errors
from paddlecloud.connection import Connection, Object, Reply, route
from paddlecloud.errors import Error, NotFound, Refused
from paddlecloud.storage import chunked_upload, copier
from paddlecloud.storage.sides import (
    CHUNK_BYTES,
    Checksum,
    Chunks,
    CopyItem,
    Entry,
    Ignore,
    OnPosition,
    Side,
    SourceChanged,
    TransferError,
)

_MAX_LINE = 2**18
# Linux has the same limit.
_MAX_LINK_HOPS = 40


@dataclass(frozen=True)
class StorageUsage:
    """A home's size and its quota, in bytes. `allowed` is 0 where there is no quota."""

    used: int
    allowed: int


class RemoteSide:
    def __init__(self, connection: Connection, namespace: str | None, prefix: str = "pfs:") -> None:
        """A `namespace` of None is the public folder. `prefix` is how the user wrote the top folder."""
        self.connection, self.namespace, self._prefix = connection, namespace, prefix
        self._base_path = route(*(("namespaces", namespace) if namespace else ("public",)), "files")

    def show(self, steps: Steps) -> str:
        return self._prefix + "/".join(steps)

    def fault(self, steps: Steps) -> str | None:
        return file_paths.fault(steps)

    def mount_path(self, steps: Steps) -> str:
        """Return the path as a job's pods see it."""
        datacenter = self.connection.me["datacenter"]
        top = names.home_path(datacenter, self.namespace) if self.namespace else names.public_path(datacenter)
        return "/".join((top, *steps))

    def destination(self, steps: Steps, link: str) -> Steps | None:
        if not link.startswith("/"):
            return file_paths.link_destination(steps, link)
        top = self.mount_path(("",))
        return (
            file_paths.link_destination(("",), f"./{link[len(top) :]}")
            if f"{link}/".startswith(top)
            else None
        )

    def resolve(self, steps: Steps) -> tuple[Steps, Entry] | None:
        """Find where a path leads through its links. The proxy follows none, so they are followed here."""
        typed, destination = steps, None
        for _ in range(_MAX_LINK_HOPS):
            depth, entry = self._find_or_first_link(steps)
            if not entry or entry.kind != "link":
                if not entry and steps == destination:
                    raise Error(f"{self.show(typed)} links to {self.show(steps)}, which does not exist")
                return (steps, entry) if entry else None
            if (destination := self.destination(steps[:depth], entry.link)) is None:
                raise Error(
                    f"{self.show(steps[:depth])} is a symbolic link to {file_paths.show(entry.link)},"
                    f" and no link is followed out of {self.mount_path(())}"
                )
            steps = (*destination, *steps[depth:])
        raise Error(f"{self.show(typed)}: its symbolic links form a loop")

    def _find_or_first_link(self, steps: Steps) -> tuple[int, Entry | None]:
        """Return the entry at `steps`, or the first link on the way there, with the length of its path."""
        try:
            return len(steps), self.find(steps)
        except Refused as refusal:
            for depth in range(1, len(steps) if refusal.code == 409 else 0):
                if (entry := self.find(steps[:depth])) and entry.kind == "link":
                    return depth, entry
            raise

    def entries(self, steps: Steps, depth: str) -> Iterator[Entry]:
        """Yield a listing. The path itself comes first, with an empty name."""
        query = {"path": self._path(steps), "depth": depth}
        with self.connection.open("GET", self._base_path, query=query) as reply:
            yield _parse_entry(_read_record(reply) or {})
            while (record := _read_record(reply)) is not None:
                yield _parse_entry(record)

    def find(self, steps: Steps) -> Entry | None:
        try:
            top, *_ = self.entries(steps, "0")
        except NotFound:
            return None
        return top

    def children(self, steps: Steps) -> list[Entry]:
        return sorted([*self.entries(steps, "1")][1:], key=lambda entry: entry.name)

    def walk(self, steps: Steps, ignore: Ignore | None = None) -> Iterator[Entry]:
        entries = (entry for entry in self.entries(steps, "all") if entry.name)
        return (entry for entry in entries if not (ignore and ignore(entry.name, entry.is_dir)))

    def usage(self) -> StorageUsage:
        answer = self._call_without_timeout("GET", "/usage")
        return StorageUsage(_field(answer, "used", int), answer.get("allowed") or 0)

    def make_folder(self, steps: Steps) -> None:
        self._call_without_timeout("POST", "/folder", path=self._path(steps))

    def move(self, source: Steps, target: Steps) -> None:
        """Across quotas the proxy has to copy, which may take long."""
        body = {"path": self._path(source), "to": self._path(target)}
        self.connection.call("POST", f"{self._base_path}/move", body, slow_answer=True)

    def copy_folder(self, source: Steps, target: Steps) -> None:
        """Have the proxy copy a folder to a new one, so that no byte passes through this machine."""
        body = {"path": self._path(source), "to": self._path(target)}
        self.connection.call("POST", f"{self._base_path}/copy", body, slow_answer=True)

    def remove(self, steps: Steps, *, recursive: bool) -> None:
        self._call_without_timeout("DELETE", "", path=self._path(steps), recursive=str(recursive).lower())

    def remove_unchanged(self, items: Sequence[CopyItem]) -> list[CopyItem]:
        kept = []
        for batch_items in copier.batches(items, with_contents=False):
            batch = {self._path(item.source): item for item in batch_items}
            files = [
                {"path": path} | ({} if item.entry.is_dir else {"version": item.entry.version})
                for path, item in batch.items()
            ]
            paths = _field(
                self.connection.call("POST", f"{self._base_path}/remove", {"files": files}), "kept", list
            )
            kept += [item for path, item in batch.items() if path in paths]
        return kept

    def checksums(self, files: Sequence[tuple[Steps, int]]) -> list[Checksum | None]:
        with self._post_files(
            "checksums", [{"path": self._path(steps), "size": size} for steps, size in files]
        ) as reply:
            records = [_read_record(reply) for _ in files]
            _read_record(reply)
        return [
            Checksum(_field(record, "sha256", str), record.get("executable") is True) if record else None
            for record in records
        ]

    def read_small(self, files: Sequence[tuple[Steps, int]]) -> list[bytes | Error]:
        contents: list[bytes | Error] = []
        with self._post_files("read", [{"path": self._path(steps)} for steps, _ in files]) as reply:
            for steps, size in files:
                try:
                    length = _field(_read_record(reply) or {}, "size", int)
                except Refused as refusal:
                    contents.append(refusal)
                    continue
                # A file that has grown much since it was listed must not fill the memory.
                fits = length <= 2 * size + 2**16
                try:
                    data = b"".join(chunk for chunk in self._read_verified(reply, steps, length) if fits)
                    contents.append(data if fits else SourceChanged(self.show(steps)))
                except SourceChanged as changed:
                    contents.append(changed)
            _read_record(reply)
        return contents

    def read(self, steps: Steps, offset: int = 0, end: int | None = None, *, growing: bool = False) -> Chunks:
        """With `growing`, a file that is only appended to meanwhile is read up to its first length."""
        wanted = {"path": self._path(steps), "offset": offset} | ({} if end is None else {"size": end})
        with self._post_files("read", [wanted]) as reply:
            size = _field(_read_record(reply) or {}, "size", int)
            if size < (end or offset):
                raise SourceChanged(self.show(steps))
            yield from self._read_verified(reply, steps, (size if end is None else end) - offset, growing)
            _read_record(reply)

    def write_small(self, items: Sequence[tuple[CopyItem, bytes]]) -> None:
        listed: list[Object] = []
        for item, data in items:
            listed.append({"path": self._path(item.target)})
            if item.entry.kind == "link":
                listed[-1]["link"] = item.entry.link
            elif not item.entry.is_dir:
                sha256 = hashlib.sha256(data).hexdigest()
                listed[-1] |= {"size": len(data), "sha256": sha256, "executable": item.entry.executable}
        body = b"".join([json.dumps(listed).encode(), b"\n", *(data for _, data in items)])
        self.connection.call("POST", f"{self._base_path}/batch", body, content_type=chunked_upload.BYTES)

    def write(self, item: CopyItem, source: Side, on_position: OnPosition) -> int:
        target, query = (
            f"{self._base_path}/upload",
            {"path": self._path(item.target), "size": str(item.entry.size)},
        )
        with self.connection.open("POST", target, b"", query=query, no_timeout=True) as reply:
            record = _read_record(reply) or {}
            _read_record(reply)
        partial = chunked_upload.PartialUpload(
            *(_field(record, *field) for field in chunked_upload.PARTIAL_UPLOAD_FIELDS)
        )
        chunked_upload.send(self.connection, target, query, partial, item, source, on_position)
        return item.entry.size

    def _read_verified(self, reply: Reply, steps: Steps, length: int, growing: bool = False) -> Chunks:
        digest, chunks = hashlib.sha256(), _read_exactly(reply, length)
        with contextlib.closing(
            chunked_upload.read_ahead(chunks) if length > 4 * CHUNK_BYTES else chunks
        ) as arriving:
            for chunk in arriving:
                digest.update(chunk)
                yield chunk
        ending = _read_record(reply) or {}
        if ending.get("sha256") != digest.hexdigest():
            raise TransferError(f"{self.show(steps)}: what arrived does not match its checksum")
        if ending.get("changed") and not (growing and ending.get("appended")):
            raise SourceChanged(self.show(steps))

    def _post_files(self, action: str, files: list[Any]) -> contextlib.AbstractContextManager[Reply]:
        body, headers = json.dumps({"files": files}).encode(), {"Content-Type": "application/json"}
        return self.connection.open("POST", f"{self._base_path}/{action}", body, headers=headers)

    def _call_without_timeout(self, method: str, suffix: str, **query: str) -> Object:
        """Make a call that takes long on a large tree. The proxy itself gives up on a silent disk."""
        with self.connection.open(method, self._base_path + suffix, query=query, no_timeout=True) as reply:
            answer = _read_record(reply) or {}
            _read_record(reply)
        return answer

    def _path(self, steps: Steps) -> str:
        if fault := self.fault(steps):
            raise Error(f"{file_paths.show(self.show(steps))}: {fault}")
        return "/".join(steps)


def _read_exactly(reply: Reply, length: int) -> Chunks:
    while length > 0:
        if not (chunk := reply.read(min(length, CHUNK_BYTES))):
            raise _malformed_answer()
        length -= len(chunk)
        yield chunk


def _read_record(reply: Reply) -> Object | None:
    """Read the next line of JSON, or return None at the end of the answer."""
    while (line := reply.line(_MAX_LINE)) == b"\n":
        pass
    if not line:
        return None
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        raise _malformed_answer() from None
    if not isinstance(record, dict):
        raise _malformed_answer()
    if "error" in record:
        status = _field(record, "error", dict)
        raise errors.from_status(_field(status, "code", int), {"message": status.get("message")})
    return record


def _field(record: Object, name: str, kind: type) -> Any:
    value = record.get(name)
    if type(value) is not kind or (name != "modified" and isinstance(value, int) and not 0 <= value < 2**63):
        raise _malformed_answer()
    return value


def _parse_entry(record: Object) -> Entry:
    fields = (("path", str), ("kind", str), ("size", int), ("modified", int), ("executable", bool))
    name, kind, size, modified, executable = (_field(record, *field) for field in fields)
    list_error, version, link = (str(record.get(field, "")) for field in ("closed", "version", "link"))
    return Entry(name, kind, size, modified, executable, list_error, version, link)


def _malformed_answer() -> Error:
    return Error("the server's answer about files is not in the form that PaddleCloud's proxy uses")
