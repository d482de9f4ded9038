"""Locks a file in a way that the system undoes when the process ends, however it ends."""

import sys


def acquire(descriptor: int) -> None:
    """Lock an open file until it is closed. Raise OSError at once if it is locked already."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
