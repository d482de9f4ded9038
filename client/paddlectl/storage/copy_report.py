"""What a copy has done so far: a bar on a terminal, and nothing in a pipe."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import click

from paddlectl import terminal


@dataclass
class CopyReport:
    """`left_out` are links and special files. Both lists hold sentences that name a path."""

    copied: int = 0
    size: int = 0
    unchanged: int = 0
    left_out: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    verbose: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def count(self, source: str, target: str, size: int | None) -> None:
        """A `size` of None is a file that was already there."""
        with self._lock:
            self.unchanged += size is None
            self.copied += size is not None
            self.size += size or 0
            if self.verbose:
                line = f"{source} -> {target}" + (" (unchanged)" if size is None else "")
                # Named here, since the bar replaces the stream to print above itself.
                click.echo(terminal.plain(line), sys.stdout)


@contextlib.contextmanager
def bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives the function that moves the bar on by some bytes."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=5,
        redirect_stdout=sys.stdout.isatty(),
    ) as shown:
        task = shown.add_task(terminal.plain(label)[-40:], total=total)
        yield lambda size: shown.advance(task, size)
