"""Lets the disk, the checksum and the network work at once. Each of them releases the GIL."""

import contextlib
import queue
import threading

from paddlectl.storage.entries import Chunks

_DEPTH = 4


def ahead(chunks: Chunks) -> Chunks:
    """The same chunks, made by another thread a few steps before they are wanted."""
    ready: queue.Queue[bytes | Exception | None] = queue.Queue(_DEPTH)
    unwanted = threading.Event()

    def produce() -> None:
        try:
            with contextlib.closing(chunks):
                for chunk in chunks:
                    ready.put(chunk)
                    if unwanted.is_set():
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
        unwanted.set()
        while not ready.empty():
            ready.get()
