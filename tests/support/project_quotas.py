"""Makes folders act as quotas of CephFS or XFS do: nothing is renamed or linked from one into another."""

import errno
import os
from pathlib import Path


def separate_quotas(monkeypatch, *roots):
    def quota_of(name, parent):
        folder = Path(name).parent if parent is None else Path(f"/proc/self/fd/{parent}").readlink()
        return max((root for root in roots if folder.is_relative_to(root)), default=None)

    def guard(real):
        def call(source, target, *, src_dir_fd=None, dst_dir_fd=None, **options):
            if quota_of(source, src_dir_fd) != quota_of(target, dst_dir_fd):
                os.stat(source, dir_fd=src_dir_fd, follow_symlinks=False)
                raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
            real(source, target, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd, **options)

        return call

    for name in ("rename", "link"):
        monkeypatch.setattr(os, name, guard(getattr(os, name)))
