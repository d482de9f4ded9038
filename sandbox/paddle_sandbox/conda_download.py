"""`python -m paddle_sandbox.conda_download PREFIX SPEC...` downloads packages for `packages.fetch`."""

import asyncio
import os
import shutil
import sys
import time
from pathlib import Path

import rattler
from rattler.install import InstallerReporter
from rattler.networking import Client, RetryMiddleware

# Progress is printed as plain lines, which suit a CI log too. This interval limits how many there are.
SECONDS_BETWEEN_LINES = 2


class Progress(InstallerReporter):
    def __init__(self, total: int) -> None:
        self.total = total
        self.received: dict[int, int] = {}
        self.shown_at = time.monotonic()

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.received[download_idx] = progress
        if time.monotonic() - self.shown_at >= SECONDS_BETWEEN_LINES:
            self.show(sum(self.received.values()))

    def show(self, received: int) -> None:
        self.shown_at = time.monotonic()
        print(f"progress: {received / 1e6:.0f} of {self.total / 1e6:.0f} MB", flush=True)


async def download(prefix: Path, specs: list[str]) -> None:
    # rattler's caches go inside the prefix and are deleted afterwards, so a partial cache is never reused.
    scratch = prefix / ".download"
    client = Client([RetryMiddleware(max_retries=2)])
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=scratch / "index", client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    # mypy mistakes the base class's empty callbacks for abstract methods.
    progress = Progress(sum(record.size or 0 for record in records))  # type: ignore[abstract]
    progress.show(0)
    await rattler.install(records, prefix, cache_dir=scratch / "packages", client=client, reporter=progress)
    progress.show(progress.total)
    shutil.rmtree(scratch)


def main() -> None:
    status = 0
    try:
        asyncio.run(download(Path(sys.argv[1]), sys.argv[2:]))
    except Exception as error:  # rattler's errors share no base class.
        print(error, flush=True)
        status = 1
    # rattler's threads may still call into Python, which aborts an interpreter that is shutting down.
    os._exit(status)


if __name__ == "__main__":
    main()
