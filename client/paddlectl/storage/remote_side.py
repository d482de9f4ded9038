"""A home or the public folder, through the proxy. Nothing that the server says is taken on trust."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from paddle_core import file_paths, names
from paddle_core.file_paths import Steps
from paddlectl import http_client
from paddlectl.errors import Failure, Refused
from paddlectl.http_client import Connection, Object, Reply
from paddlectl.storage import chunked_upload, copier, read_ahead
from paddlectl.storage.entries import CHUNK, Changed, Chunks, Entry, Item, Sum, TransferError, Usage
from paddlectl.storage.sides import Ignore, Reached, Side

_MAX_LINE = 2**18
# As in Linux.
_MAX_LINK_HOPS = 40


class Remote:
    def __init__(self, connection: Connection, namespace: str | None, prefix: str = "pfs:") -> None:
        """A `namespace` of None is the public folder. `prefix` is how the user wrote the top folder."""
        self.connection, self.namespace, self._prefix = connection, namespace, prefix
        self._top = http_client.path(*(("namespaces", namespace) if namespace else ("public",)), "files")

    def show(self, steps: Steps) -> str:
        return self._prefix + "/".join(steps)

    def fault(self, steps: Steps) -> str | None:
        return file_paths.fault(steps)

    def mounted(self, steps: Steps) -> str:
        """The path as a job's pods see it."""
        datacenter = self.connection.me["datacenter"]
        top = names.home_path(datacenter, self.namespace) if self.namespace else names.public_path(datacenter)
        return "/".join((top, *steps))

    def destination(self, steps: Steps, link: str) -> Steps | None:
        if not link.startswith("/"):
            return file_paths.link_destination(steps, link)
        top = self.mounted(("",))
        return (
            file_paths.link_destination(("",), f"./{link[len(top) :]}")
            if f"{link}/".startswith(top)
            else None
        )

    def resolve(self, steps: Steps) -> tuple[Steps, Entry] | None:
        """Where a path leads through its links. The proxy follows none, so each is read and followed here."""
        typed, destination = steps, None
        for _ in range(_MAX_LINK_HOPS):
            depth, entry = self._find_or_first_link(steps)
            if not entry or entry.kind != "link":
                if not entry and steps == destination:
                    raise Failure(f"{self.show(typed)} links to {self.show(steps)}, which does not exist")
                return (steps, entry) if entry else None
            if (destination := self.destination(steps[:depth], entry.link)) is None:
                raise Failure(
                    f"{self.show(steps[:depth])} is a symbolic link to {file_paths.show(entry.link)},"
                    f" and no link is followed out of {self.mounted(())}"
                )
            steps = (*destination, *steps[depth:])
        raise Failure(f"{self.show(typed)}: its symbolic links form a loop")

    def _find_or_first_link(self, steps: Steps) -> tuple[int, Entry | None]:
        """The entry at `steps`, or the link that stands on the way there, with the length of its path."""
        try:
            return len(steps), self.find(steps)
        except Refused as refusal:
            for depth in range(1, len(steps) if refusal.code == 409 else 0):
                if (entry := self.find(steps[:depth])) and entry.kind == "link":
                    return depth, entry
            raise

    def entries(self, steps: Steps, depth: str) -> Iterator[Entry]:
        """The path itself comes first, with an empty name."""
        query = {"path": self._path(steps), "depth": depth}
        with self.connection.open("GET", self._top, query=query) as reply:
            yield _entry(_record(reply) or {})
            while (record := _record(reply)) is not None:
                yield _entry(record)

    def find(self, steps: Steps) -> Entry | None:
        try:
            top, *_ = self.entries(steps, "0")
        except Refused as refusal:
            if refusal.code != 404:
                raise
            return None
        return top

    def children(self, steps: Steps) -> list[Entry]:
        return sorted([*self.entries(steps, "1")][1:], key=lambda entry: entry.name)

    def walk(self, steps: Steps, ignore: Ignore | None = None) -> Iterator[Entry]:
        found = (entry for entry in self.entries(steps, "all") if entry.name)
        return (entry for entry in found if not (ignore and ignore(entry.name, entry.is_dir)))

    def usage(self) -> Usage:
        answer = self._change("GET", "/usage")
        return Usage(_field(answer, "used", int), answer.get("allowed") or 0)

    def make_folder(self, steps: Steps) -> None:
        self._change("POST", "/folder", path=self._path(steps))

    def move(self, source: Steps, target: Steps) -> None:
        self.connection.call(
            "POST", f"{self._top}/move", {"path": self._path(source), "to": self._path(target)}
        )

    def remove(self, steps: Steps, *, recursive: bool) -> None:
        self._change("DELETE", "", path=self._path(steps), recursive=str(recursive).lower())

    def remove_unchanged(self, items: Sequence[Item]) -> list[Item]:
        kept = []
        for some in copier.batches(items, with_contents=False):
            batch = {self._path(item.source): item for item in some}
            files = [
                {"path": path} | ({} if item.entry.is_dir else {"version": item.entry.version})
                for path, item in batch.items()
            ]
            paths = _field(
                self.connection.call("POST", f"{self._top}/remove", {"files": files}), "kept", list
            )
            kept += [item for path, item in batch.items() if path in paths]
        return kept

    def sums(self, files: Sequence[tuple[Steps, int]]) -> list[Sum | None]:
        with self._ask("checksums", [{"path": self._path(at), "size": size} for at, size in files]) as reply:
            records = [_record(reply) for _ in files]
            _record(reply)
        return [
            Sum(_field(one, "sha256", str), one.get("executable") is True) if one else None for one in records
        ]

    def read_small(self, files: Sequence[tuple[Steps, int]]) -> list[bytes | Failure]:
        found: list[bytes | Failure] = []
        with self._ask("read", [{"path": self._path(steps)} for steps, _ in files]) as reply:
            for steps, size in files:
                try:
                    length = _field(_record(reply) or {}, "size", int)
                except Refused as refusal:
                    found.append(refusal)
                    continue
                # One that has grown much since it was listed must not fill the memory.
                fits = length <= 2 * size + 2**16
                try:
                    data = b"".join(chunk for chunk in self._checked(reply, steps, length) if fits)
                    found.append(data if fits else Changed(self.show(steps)))
                except Changed as changed:
                    found.append(changed)
            _record(reply)
        return found

    def read(self, steps: Steps, offset: int = 0, end: int | None = None, *, growing: bool = False) -> Chunks:
        """With `growing`, a file that is only appended to meanwhile is read up to its first length."""
        wanted = {"path": self._path(steps), "offset": offset} | ({} if end is None else {"size": end})
        with self._ask("read", [wanted]) as reply:
            size = _field(_record(reply) or {}, "size", int)
            if size < (end or offset):
                raise Changed(self.show(steps))
            yield from self._checked(reply, steps, (size if end is None else end) - offset, growing)
            _record(reply)

    def write_small(self, items: Sequence[tuple[Item, bytes]]) -> None:
        listed: list[Object] = []
        for item, data in items:
            listed.append({"path": self._path(item.target)})
            if item.entry.kind == "link":
                listed[-1]["link"] = item.entry.link
            elif not item.entry.is_dir:
                sha256 = hashlib.sha256(data).hexdigest()
                listed[-1] |= {"size": len(data), "sha256": sha256, "executable": item.entry.executable}
        body = b"".join([json.dumps(listed).encode(), b"\n", *(data for _, data in items)])
        self.connection.call("POST", f"{self._top}/batch", body, content_type=chunked_upload.BYTES)

    def write(self, item: Item, source: Side, reached: Reached) -> int:
        target, query = f"{self._top}/upload", {"path": self._path(item.target), "size": str(item.entry.size)}
        with self.connection.open("POST", target, b"", query=query, patient=True) as reply:
            left = _record(reply) or {}
            _record(reply)
        draft = chunked_upload.Draft(*(_field(left, *field) for field in chunked_upload.DRAFT_FIELDS))
        chunked_upload.send(self.connection, target, query, draft, item, source, reached)
        return item.entry.size

    def _checked(self, reply: Reply, steps: Steps, length: int, growing: bool = False) -> Chunks:
        digest, chunks = hashlib.sha256(), _exactly(reply, length)
        with contextlib.closing(read_ahead.ahead(chunks) if length > 4 * CHUNK else chunks) as arriving:
            for chunk in arriving:
                digest.update(chunk)
                yield chunk
        ending = _record(reply) or {}
        if ending.get("sha256") != digest.hexdigest():
            raise TransferError(f"{self.show(steps)}: what arrived does not match its checksum")
        if ending.get("changed") and not (growing and ending.get("appended")):
            raise Changed(self.show(steps))

    def _ask(self, route: str, files: list[Any]) -> contextlib.AbstractContextManager[Reply]:
        body, headers = json.dumps({"files": files}).encode(), {"Content-Type": "application/json"}
        return self.connection.open("POST", f"{self._top}/{route}", body, headers=headers)

    def _change(self, method: str, route: str, **query: str) -> Object:
        """Patient, since a large tree takes long. The proxy itself gives up on a silent disk."""
        with self.connection.open(method, self._top + route, query=query, patient=True) as reply:
            answer = _record(reply) or {}
            _record(reply)
        return answer

    def _path(self, steps: Steps) -> str:
        if fault := self.fault(steps):
            raise Failure(f"{file_paths.show(self.show(steps))}: {fault}")
        return "/".join(steps)


def _exactly(reply: Reply, length: int) -> Chunks:
    while length > 0:
        if not (chunk := reply.read(min(length, CHUNK))):
            raise _garbled()
        length -= len(chunk)
        yield chunk


def _record(reply: Reply) -> Object | None:
    """The next line of JSON, or None at the answer's end."""
    while (line := reply.line(_MAX_LINE)) == b"\n":
        pass
    if not line:
        return None
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        raise _garbled() from None
    if not isinstance(record, dict):
        raise _garbled()
    if "error" in record:
        status = _field(record, "error", dict)
        raise Refused(_field(status, "code", int), {"message": status.get("message")})
    return record


def _field(record: Object, name: str, kind: type) -> Any:
    value = record.get(name)
    if type(value) is not kind or (name != "modified" and isinstance(value, int) and not 0 <= value < 2**63):
        raise _garbled()
    return value


def _entry(record: Object) -> Entry:
    fields = (("path", str), ("kind", str), ("size", int), ("modified", int), ("executable", bool))
    name, kind, size, modified, executable = (_field(record, *field) for field in fields)
    closed, version, link = (str(record.get(field, "")) for field in ("closed", "version", "link"))
    return Entry(name, kind, size, modified, executable, closed, version, link)


def _garbled() -> Failure:
    return Failure("the server's answer about files is not in the form that PaddleCloud's proxy uses")
