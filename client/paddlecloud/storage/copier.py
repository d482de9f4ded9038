"""Copies between any two sides: small files in batches, a few at once, and large ones as streams."""

import dataclasses
import json
import posixpath
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from paddle_core import file_paths
from paddle_core.file_paths import Steps
from paddlecloud.errors import Error, Refused, Unreachable
from paddlecloud.progress import Progress, Reporter
from paddlecloud.storage.sides import CopyItem, Entry, Ignore, Side, SourceChanged, TransferError, is_ignored

SMALL_FILE_BYTES = 2 * 2**20
_BATCH_BYTES = 4 * 2**20
_BATCH_NAME_BYTES = 2**19
_PARALLEL_BATCHES = 3
# This is longer than the proxy keeps an upload locked for a connection that has fallen silent.
_RETRY_SECONDS = 45
_TRANSFER_TRIES = 3


@dataclass
class CopyReport:
    """What a copy has done so far. Both lists hold sentences that name a path."""

    copied: int = 0
    size: int = 0
    unchanged: int = 0
    # These are the links and special files that a copy cannot include.
    left_out: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)

    def raise_if_partial(self, headline: str = "Not everything was copied") -> None:
        if problems := self.failed + self.left_out:
            raise Error("\n  ".join([f"{headline}:", *problems]))


def plan(
    source: Side,
    start: Steps,
    top: Entry,
    target: Side,
    end: Steps,
    report: CopyReport,
    ignore: Ignore | None = None,
    beside: Sequence[Steps] = (),
) -> list[CopyItem]:
    """List the items that copying `start` to `end` takes, and name in the report what cannot be copied.

    If `start` is itself a link, it may lead to one of the sources `beside` it.
    """

    def show(item: CopyItem) -> str:
        return file_paths.show(source.show(item.source))

    items = []
    for entry in (top, *(source.walk(start, ignore) if top.is_dir else ())):
        steps = () if entry is top else entry.steps
        item = CopyItem((*start, *steps), (*end, *steps), entry)
        if fault := source.fault(item.source) or target.fault(item.target) or entry.list_error:
            report.failed.append(f"{show(item)}: {fault}")
        elif entry.kind in ("file", "folder"):
            items.append(item)
        elif entry.kind != "link":
            report.left_out.append(f"{show(item)} is not a plain file, and was left out")
        elif link := _link_within(source, beside if entry is top else [start], item, ignore):
            items.append(dataclasses.replace(item, entry=dataclasses.replace(entry, link=link)))
        else:
            report.left_out.append(
                f"{show(item)} is a symbolic link to {file_paths.show(entry.link)},"
                " which is not part of this copy, and was left out"
            )
    return items


def _link_within(source: Side, tops: Sequence[Steps], item: CopyItem, ignore: Ignore | None) -> str:
    """Return the link's text as a relative path, or an empty text if it leads to nothing under `tops`."""
    destination = source.destination(item.source, item.entry.link)
    if destination is None or not any(
        destination[: len(top)] == top and not is_ignored(destination[len(top) :], ignore) for top in tops
    ):
        return ""
    return posixpath.relpath("/" + "/".join(destination), "/" + "/".join(item.source[:-1]))


def batches(items: Iterable[CopyItem], *, with_contents: bool = True) -> Iterator[list[CopyItem]]:
    """Split items into groups that each fit in one request."""
    batch: list[CopyItem] = []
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


def run(
    source: Side, target: Side, items: Sequence[CopyItem], report: CopyReport, reporter: Reporter, label: str
) -> None:
    """Copy the items of a plan. `label` names the transfer in the reports of its progress."""
    # This import loads `logging`, for which commands that copy nothing should not wait.
    from concurrent.futures import ThreadPoolExecutor

    copy = _Copy(source, target, report, reporter, label, sum(item.entry.size for item in items))
    try:
        copy.advance(0)
        pool = ThreadPoolExecutor(_PARALLEL_BATCHES)
        try:
            list(
                pool.map(
                    copy.copy_batch, batches(item for item in items if item.entry.size <= SMALL_FILE_BYTES)
                )
            )
        finally:
            copy.stopped.set()
            pool.shutdown(cancel_futures=True)
        copy.stopped.clear()
        for item in items:
            if item.entry.size > SMALL_FILE_BYTES:
                copy.copy_large(item)
    finally:
        reporter.send(Progress("transfer-end", label, done=copy.done, total=copy.total))


@dataclass
class _Copy:
    source: Side
    target: Side
    report: CopyReport
    reporter: Reporter
    label: str
    total: int
    done: int = 0
    stopped: threading.Event = field(default_factory=threading.Event)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def advance(self, size: int) -> None:
        with self._lock:
            self.done += size
            self.reporter.send(Progress("transfer", self.label, done=self.done, total=self.total))

    def copy_batch(self, batch: list[CopyItem]) -> None:
        self._retry(lambda: self._try_batch(batch))
        self.advance(sum(item.entry.size for item in batch))

    def copy_large(self, item: CopyItem) -> None:
        reported = 0

        def on_position(size: int) -> None:
            nonlocal reported
            self.advance(size - reported)
            reported = size

        def attempt() -> None:
            if not (present := self.source.find(item.source)) or present.kind != "file":
                raise SourceChanged(self.source.show(item.source))
            latest = dataclasses.replace(item, entry=present)
            same = self._find_unchanged([latest])
            self._count(item, None if same else self.target.write(latest, self.source, on_position))

        try:
            self._retry(attempt, lambda: reported)
        except SourceChanged as failure:
            self.report.failed.append(failure.message)
        on_position(item.entry.size)

    def _try_batch(self, batch: list[CopyItem]) -> None:
        files = [item for item in batch if item.entry.kind == "file"]
        same = self._find_unchanged(files)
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
            elif isinstance(data, SourceChanged):
                self.copy_large(item)
            else:
                self.report.failed.append(data.message)

    def _find_unchanged(self, files: list[CopyItem]) -> set[CopyItem]:
        """Find the files that the target already has, by checksum, since equal sizes and times prove nothing.

        A link at the target does not count as a copy. On a mounted volume it may lead to the source itself.
        """
        at_target = self.target.checksums([(item.target, item.entry.size) for item in files]) if files else []
        candidates = [
            (item, theirs)
            for item, theirs in zip(files, at_target, strict=True)
            if theirs and not theirs.linked
        ]
        at_source = (
            self.source.checksums([(item.source, item.entry.size) for item, _ in candidates])
            if candidates
            else []
        )
        return {
            item
            for (item, theirs), ours in zip(candidates, at_source, strict=True)
            if ours and theirs == dataclasses.replace(ours, linked=False)
        }

    def _count(self, item: CopyItem, size: int | None) -> None:
        """Record one file. A `size` of None means that the file was already there."""
        line = f"{self.source.show(item.source)} -> {self.target.show(item.target)}"
        with self._lock:
            self.report.unchanged += size is None
            self.report.copied += size is not None
            self.report.size += size or 0
            self.reporter.send(Progress("file", line + " (unchanged)" * (size is None)))

    def _retry(self, attempt: Callable[[], None], position: Callable[[], int] = lambda: 0) -> None:
        """Retry after a lost connection while the tries make progress, and a few times after a change."""
        furthest, pause, spoiled_tries, deadline = -1, 0.0, 0, 0.0
        while True:
            try:
                attempt()
                return
            except Error as failure:
                if position() > furthest or isinstance(failure, SourceChanged):
                    furthest, pause, deadline = position(), 0.1, time.monotonic() + _RETRY_SECONDS
                # This 401 means that the token expired during the transfer. The next try has a new one.
                must_restart = isinstance(failure, Refused) and (
                    failure.reason == "Restart" or failure.code == 401
                )
                spoiled_tries += isinstance(failure, TransferError | SourceChanged) or (
                    isinstance(failure, Refused) and failure.code == 422
                )
                if (
                    not (must_restart or isinstance(failure, Unreachable | TransferError | SourceChanged))
                    or spoiled_tries == _TRANSFER_TRIES
                    or time.monotonic() > deadline
                    or self.stopped.wait(pause)
                ):
                    raise
                pause = min(2 * pause, 3)
