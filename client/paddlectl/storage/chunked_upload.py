"""Sends a large file in pieces, each streamed and followed by its checksum."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass

from paddlectl.http_client import Connection
from paddlectl.storage import read_ahead
from paddlectl.storage.entries import Changed, Chunks, Item, TransferError
from paddlectl.storage.sides import Reached, Side

BYTES = "application/octet-stream"
DRAFT_FIELDS = (("offset", int), ("sha256", str), ("version", str))
# The wait for an answer between pieces is lost time, and a refusal is heard only at a piece's end.
PIECE = 64 * 2**20


@dataclass(frozen=True)
class Draft:
    """What the server holds from earlier tries."""

    offset: int
    sha256: str
    version: str


class _Body:
    def __init__(self, chunks: Chunks, start: int, end: int, reached: Reached) -> None:
        self._chunks, self._at, self._end, self._reached = chunks, start, end, reached
        self._taken = False

    def __iter__(self) -> Iterator[bytes]:
        if self._taken:
            raise TransferError("the server is too busy to take the upload")
        self._taken = True
        for chunk in self._chunks:
            yield chunk
            self._at = min(self._at + len(chunk), self._end)
            self._reached(self._at)


def send(
    connection: Connection,
    target: str,
    query: dict[str, str],
    draft: Draft,
    item: Item,
    source: Side,
    reached: Reached,
) -> None:
    size, version = item.entry.size, draft.version
    offset = draft.offset if _is_start_of(draft, item, source) else 0
    while version:
        end = min(offset + PIECE, size)
        place = {"offset": str(offset), "version": version, "executable": str(item.entry.executable).lower()}
        headers = {"Content-Type": BYTES, "Content-Length": str(end - offset + hashlib.sha256().digest_size)}
        with contextlib.closing(read_ahead.ahead(_signed(item, source, offset, end))) as chunks:
            body = _Body(chunks, offset, end, reached)
            with connection.open("PUT", target, body, query=query | place, headers=headers) as reply:
                version = _version(reply.read(), last=end == size)
        offset = end


def _signed(item: Item, source: Side, start: int, end: int) -> Chunks:
    digest = hashlib.sha256()
    for chunk in source.read(item.source, start, end):
        digest.update(chunk)
        yield chunk
    # The last checksum is what puts the file in place, so a mix of two versions stops here.
    if end == item.entry.size:
        now = source.find(item.source)
        if now is None or dataclasses.replace(now, name=item.entry.name) != item.entry:
            raise Changed(source.show(item.source))
    yield digest.digest()


def _is_start_of(draft: Draft, item: Item, source: Side) -> bool:
    if not 0 < draft.offset <= item.entry.size:
        return False
    digest = hashlib.sha256()
    for chunk in source.read(item.source, 0, draft.offset):
        digest.update(chunk)
    return digest.hexdigest() == draft.sha256


def _version(answer: bytes, *, last: bool) -> str:
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        version = json.loads(answer)["version"]
        if isinstance(version, str) and last != bool(version):
            return version
    raise TransferError("the server did not confirm the upload")
