"""A home or the public folder, through the proxy. Nothing that the server says is taken on trust."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from paddle_core import file_paths
from paddle_core.file_paths import Steps
from paddlectl import connecting, printing
from paddlectl.connecting import Connection, Object, Reply
from paddlectl.errors import Failure, Refused
from paddlectl.storage import overlapping, uploading
from paddlectl.storage.entries import CHUNK, Changed, Chunks, Entry, Item, Spoiled, Sum, Usage
from paddlectl.storage.sides import Ignore, Reached, Side

_MAX_LINE = 2**18


class Remote:
    def __init__(self, connection: Connection, namespace: str | None, prefix: str = "pfs:") -> None:
        """A `namespace` of None is the public folder. `prefix` is how the user wrote the top folder."""
        self.connection, self.namespace, self._prefix = connection, namespace, prefix
        self._top = connecting.path(*(("namespaces", namespace) if namespace else ("public",)), "files")

    def show(self, steps: Steps) -> str:
        return self._prefix + "/".join(steps)

    def fault(self, steps: Steps) -> str | None:
        return file_paths.fault(steps)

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
                data = b"".join(chunk for chunk in self._checked(reply, steps, length) if fits)
                found.append(data if fits else Spoiled(f"{self.show(steps)} grew while it was copied"))
            _record(reply)
        return found

    def read(self, steps: Steps, offset: int = 0, end: int | None = None) -> Chunks:
        wanted = {"path": self._path(steps), "offset": offset} | ({} if end is None else {"size": end})
        with self._ask("read", [wanted]) as reply:
            size = _field(_record(reply) or {}, "size", int)
            if size < (end or offset):
                raise Changed(f"{self.show(steps)} shrank while it was copied; copy it again")
            yield from self._checked(reply, steps, (size if end is None else end) - offset)
            _record(reply)

    def write_small(self, items: Sequence[tuple[Item, bytes]]) -> None:
        listed: list[Object] = []
        for item, data in items:
            listed.append({"path": self._path(item.target)})
            if not item.entry.is_dir:
                sha256 = hashlib.sha256(data).hexdigest()
                listed[-1] |= {"size": len(data), "sha256": sha256, "executable": item.entry.executable}
        body = b"".join([json.dumps(listed).encode(), b"\n", *(data for _, data in items)])
        self.connection.call("POST", f"{self._top}/batch", body, content_type=uploading.BYTES)

    def write(self, item: Item, source: Side, reached: Reached) -> None:
        target, query = f"{self._top}/upload", {"path": self._path(item.target), "size": str(item.entry.size)}
        with self.connection.open("POST", target, b"", query=query, patient=True) as reply:
            left = _record(reply) or {}
            _record(reply)
        draft = uploading.Draft(*(_field(left, *field) for field in uploading.DRAFT_FIELDS))
        uploading.send(self.connection, target, query, draft, item, source, reached)

    def _checked(self, reply: Reply, steps: Steps, length: int) -> Chunks:
        digest, chunks = hashlib.sha256(), _exactly(reply, length)
        with contextlib.closing(overlapping.ahead(chunks) if length > 4 * CHUNK else chunks) as arriving:
            for chunk in arriving:
                digest.update(chunk)
                yield chunk
        ending = _record(reply) or {}
        if ending.get("sha256") != digest.hexdigest():
            raise Spoiled(f"{self.show(steps)}: what arrived does not match its checksum")
        if ending.get("changed"):
            printing.warn(f"{self.show(steps)} was being written while it was read")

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
    return Entry(name, kind, size, modified, executable, str(record.get("closed", "")))


def _garbled() -> Failure:
    return Failure("the server's answer about files is not in the form that PaddleCloud's proxy uses")
