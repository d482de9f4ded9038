"""Reads a job's samples from the shared storage. This blocks, so a server runs it on a thread."""

import contextlib
import itertools
import os
import stat
from pathlib import Path

from paddle_core import homes, pod_samples
from paddle_core.pod_samples import Sample

_MAX_ENTRIES = 4 * pod_samples.MAX_WORKERS
_FILE_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY | os.O_CLOEXEC


def read_all(storage_dir: Path, namespace: str, folder: str) -> dict[str, tuple[Sample, int]]:
    """Return each worker's sample, with the time when it was written. What is not a sample is passed over."""
    samples = {}
    steps = (homes.HOMES, namespace, *folder.split("/"))
    with contextlib.suppress(FileNotFoundError), homes.folder(storage_dir, steps) as parent:
        with os.scandir(parent) as entries:
            names = [entry.name for entry in itertools.islice(entries, _MAX_ENTRIES)]
        for worker in pod_samples.select_workers(names):
            with contextlib.suppress(OSError):
                descriptor = os.open(worker, _FILE_FLAGS, dir_fd=parent)
                try:
                    status = os.fstat(descriptor)
                    if stat.S_ISREG(status.st_mode) and (
                        sample := pod_samples.parse(os.read(descriptor, pod_samples.MAX_BYTES + 1))
                    ):
                        samples[worker] = sample, int(status.st_mtime)
                finally:
                    os.close(descriptor)
    return samples
