"""Sends a large file in pieces, each streamed and followed by its checksum."""

import contextlib
import dataclasses
import hashlib
import json
import queue
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from paddlecloud.connection import Connection
from paddlecloud.storage.sides import Chunks, CopyItem, OnPosition, Side, SourceChanged, TransferError

BYTES = "application/octet-stream"
PARTIAL_UPLOAD_FIELDS = (("offset", int), ("sha256", str), ("version", str))
# Small pieces lose time waiting for answers. Large ones delay a refusal, which comes only at a piece's end.
PIECE_BYTES = 64 * 2**20
_CHUNKS_AHEAD = 4


@dataclass(frozen=True)
class PartialUpload:
    """What the server holds from earlier tries."""

    offset: int
    sha256: str
    version: str


class _Body:
    """A request's body, which reports its progress. It is a stream, so it cannot be sent a second time."""

    def __init__(self, chunks: Chunks, start: int, end: int, on_position: OnPosition) -> None:
        self._chunks, self._position, self._end, self._on_position = chunks, start, end, on_position
        self._is_consumed = False

    def __iter__(self) -> Iterator[bytes]:
        if self._is_consumed:
            raise TransferError("the server is too busy to take the upload")
        self._is_consumed = True
        for chunk in self._chunks:
            yield chunk
            self._position = min(self._position + len(chunk), self._end)
            self._on_position(self._position)


def send(
    connection: Connection,
    target: str,
    query: dict[str, str],
    partial: PartialUpload,
    item: CopyItem,
    source: Side,
    on_position: OnPosition,
) -> None:
    size, version = item.entry.size, partial.version
    offset = partial.offset if _can_resume(partial, item, source) else 0
    while version:
        end = min(offset + PIECE_BYTES, size)
        place = {"offset": str(offset), "version": version, "executable": str(item.entry.executable).lower()}
        headers = {"Content-Type": BYTES, "Content-Length": str(end - offset + hashlib.sha256().digest_size)}
        with contextlib.closing(read_ahead(_with_checksum(item, source, offset, end))) as chunks:
            body = _Body(chunks, offset, end, on_position)
            # Across quotas, the proxy copies the whole file before it answers the last piece. It gives up on
            # a silent disk by itself.
            is_slow = end == size > PIECE_BYTES
            with connection.open(
                "PUT", target, body, query=query | place, headers=headers, slow_answer=is_slow
            ) as reply:
                version = _parse_version(reply.read(), last=end == size)
        offset = end


def _with_checksum(item: CopyItem, source: Side, start: int, end: int) -> Chunks:
    """Yield a piece of the file, and then its SHA-256."""
    digest = hashlib.sha256()
    for chunk in source.read(item.source, start, end):
        digest.update(chunk)
        yield chunk
    # The last checksum puts the file in place, so it is withheld if the pieces mix two versions.
    if end == item.entry.size:
        latest = source.find(item.source)
        if latest is None or dataclasses.replace(latest, name=item.entry.name) != item.entry:
            raise SourceChanged(source.show(item.source))
    yield digest.digest()


def _can_resume(partial: PartialUpload, item: CopyItem, source: Side) -> bool:
    """Say whether what the server holds is the start of this file."""
    if not 0 < partial.offset <= item.entry.size:
        return False
    digest = hashlib.sha256()
    for chunk in source.read(item.source, 0, partial.offset):
        digest.update(chunk)
    return digest.hexdigest() == partial.sha256


def _parse_version(answer: bytes, *, last: bool) -> str:
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        version = json.loads(answer)["version"]
        if isinstance(version, str) and last != bool(version):
            return version
    raise TransferError("the server did not confirm the upload")


def read_ahead(chunks: Chunks) -> Chunks:
    """Yield the same chunks, produced by another thread a few steps before they are wanted.

    This lets the disk, the checksum and the network work at once, since each of them releases the GIL.
    """
    ready: queue.Queue[bytes | Exception | None] = queue.Queue(_CHUNKS_AHEAD)
    abandoned = threading.Event()

    def produce() -> None:
        try:
            with contextlib.closing(chunks):
                for chunk in chunks:
                    ready.put(chunk)
                    if abandoned.is_set():
                        return
            ready.put(None)
        except Exception as error:
            ready.put(error)

    threading.Thread(target=produce, daemon=True).start()
    try:
        while (item := ready.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        abandoned.set()
        while not ready.empty():
            ready.get()
