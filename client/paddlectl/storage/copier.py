"""Copies between any two sides: small files in batches, a few at once, and large ones as streams."""

import dataclasses
import json
import posixpath
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from paddle_core import file_paths
from paddle_core.file_paths import Steps
from paddlectl.errors import Failure, Refused, Unreachable
from paddlectl.storage import copy_report
from paddlectl.storage.copy_report import CopyReport
from paddlectl.storage.entries import Changed, Entry, Item, TransferError
from paddlectl.storage.sides import Ignore, Side, is_ignored

SMALL = 2 * 2**20
_BATCH_BYTES = 4 * 2**20
_BATCH_NAME_BYTES = 2**19
_AT_ONCE = 3
# Longer than the proxy holds a draft for a connection that has fallen silent.
_RETRY_SECONDS = 45
_TRANSFER_TRIES = 3


def plan(
    source: Side,
    start: Steps,
    top: Entry,
    target: Side,
    end: Steps,
    report: CopyReport,
    ignore: Ignore | None = None,
    beside: Sequence[Steps] = (),
) -> list[Item]:
    """What copying `start` to `end` takes. Whatever cannot be copied is named in the report.

    If `start` is itself a link, it may lead to one of the sources `beside` it.
    """
    items = []
    for entry in (top, *(source.walk(start, ignore) if top.is_dir else ())):
        steps = () if entry is top else entry.steps
        item = Item((*start, *steps), (*end, *steps), entry)
        shown = file_paths.show(source.show(item.source))
        if fault := source.fault(item.source) or target.fault(item.target) or entry.closed:
            report.failed.append(f"{shown}: {fault}")
        elif entry.kind in ("file", "folder"):
            items.append(item)
        elif entry.kind != "link":
            report.left_out.append(f"{shown} is not a plain file, and was left out")
        elif link := _link_within(source, beside if entry is top else [start], item, ignore):
            items.append(dataclasses.replace(item, entry=dataclasses.replace(entry, link=link)))
        else:
            report.left_out.append(
                f"{shown} is a symbolic link to {file_paths.show(entry.link)},"
                " which is not part of this copy, and was left out"
            )
    return items


def _link_within(source: Side, tops: Sequence[Steps], item: Item, ignore: Ignore | None) -> str:
    """The link's text as a relative path, or empty if it leads to nothing under `tops`."""
    destination = source.destination(item.source, item.entry.link)
    if destination is None or not any(
        destination[: len(top)] == top and not is_ignored(destination[len(top) :], ignore) for top in tops
    ):
        return ""
    return posixpath.relpath("/" + "/".join(destination), "/" + "/".join(item.source[:-1]))


def batches(items: Iterable[Item], *, with_contents: bool = True) -> Iterator[list[Item]]:
    batch: list[Item] = []
    size = names = 0
    for item in items:
        name = len(json.dumps([item.source, item.target, item.entry.link]))
        full = (with_contents and size + item.entry.size > _BATCH_BYTES) or names + name > _BATCH_NAME_BYTES
        if batch and (full or len(batch) == file_paths.MAX_BATCH_FILES):
            yield batch
            batch, size, names = [], 0, 0
        batch.append(item)
        size, names = size + item.entry.size, names + name
    if batch:
        yield batch


def run(source: Side, target: Side, items: Sequence[Item], report: CopyReport, label: str) -> None:
    with copy_report.bar(label, sum(item.entry.size for item in items)) as advance:
        copy = _Copy(source, target, report, advance)
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            list(pool.map(copy.small, batches(item for item in items if item.entry.size <= SMALL)))
        finally:
            copy.stopped.set()
            pool.shutdown(cancel_futures=True)
        copy.stopped.clear()
        for item in items:
            if item.entry.size > SMALL:
                copy.large(item)


@dataclass
class _Copy:
    source: Side
    target: Side
    report: CopyReport
    advance: Callable[[int], None]
    stopped: threading.Event = field(default_factory=threading.Event)

    def small(self, batch: list[Item]) -> None:
        self._retry(lambda: self._small(batch))
        self.advance(sum(item.entry.size for item in batch))

    def large(self, item: Item) -> None:
        shown = 0

        def reached(size: int) -> None:
            nonlocal shown
            self.advance(size - shown)
            shown = size

        def attempt() -> None:
            if not (present := self.source.find(item.source)) or present.kind != "file":
                raise Changed(self.source.show(item.source))
            latest = dataclasses.replace(item, entry=present)
            same = self._unchanged([latest])
            self._count(item, None if same else self.target.write(latest, self.source, reached))

        try:
            self._retry(attempt, lambda: shown)
        except Changed as failure:
            self.report.failed.append(failure.message)
        reached(item.entry.size)

    def _small(self, batch: list[Item]) -> None:
        files = [item for item in batch if item.entry.kind == "file"]
        same = self._unchanged(files)
        files = [item for item in files if item not in same]
        read = self.source.read_small([(item.source, item.entry.size) for item in files]) if files else []
        contents = list(zip(files, read, strict=True))
        ready = [(item, data) for item, data in contents if isinstance(data, bytes)]
        if everything := [(item, b"") for item in batch if item.entry.kind != "file"] + ready:
            self.target.write_small(everything)
        for item in same:
            self._count(item, None)
        for item, data in contents:
            if isinstance(data, bytes):
                self._count(item, len(data))
            elif isinstance(data, Changed):
                self.large(item)
            else:
                self.report.failed.append(data.message)

    def _unchanged(self, files: list[Item]) -> set[Item]:
        """By checksum: equal sizes and times are no proof, least of all between two machines.

        A link at the target is no copy. It may lead to the source itself, on a mounted volume.
        """
        held = self.target.sums([(item.target, item.entry.size) for item in files]) if files else []
        alike = [(item, found) for item, found in zip(files, held, strict=True) if found and not found.linked]
        wanted = self.source.sums([(item.source, item.entry.size) for item, _ in alike]) if alike else []
        return {
            item
            for (item, found), own in zip(alike, wanted, strict=True)
            if own and found == dataclasses.replace(own, linked=False)
        }

    def _count(self, item: Item, size: int | None) -> None:
        names = (
            (self.source.show(item.source), self.target.show(item.target))
            if self.report.verbose
            else ("", "")
        )
        self.report.count(*names, size)

    def _retry(self, attempt: Callable[[], None], position: Callable[[], int] = lambda: 0) -> None:
        """Tries again after a cut, for as long as the tries get somewhere, and a few times after a change."""
        best, pause, spoiled, deadline = -1, 0.0, 0, 0.0
        while True:
            try:
                attempt()
                return
            except Failure as failure:
                if position() > best or isinstance(failure, Changed):
                    best, pause, deadline = position(), 0.1, time.monotonic() + _RETRY_SECONDS
                again = isinstance(failure, Refused) and failure.reason == "Restart"
                spoiled += isinstance(failure, TransferError | Changed) or (
                    isinstance(failure, Refused) and failure.code == 422
                )
                if (
                    not (again or isinstance(failure, Unreachable | TransferError | Changed))
                    or spoiled == _TRANSFER_TRIES
                    or time.monotonic() > deadline
                    or self.stopped.wait(pause)
                ):
                    raise
                pause = min(2 * pause, 3)
