"""Enters Linux namespaces through libc, because `os.unshare` needs Python 3.12."""

import ctypes
import os
import select
import signal
import sys
from pathlib import Path

from paddle_sandbox.die_with_parent import PR_SET_PDEATHSIG

# From <linux/sched.h> and <linux/mount.h>.
NEW_MOUNTS, NEW_USERS, NEW_PIDS, NEW_NETWORK = 0x20000, 0x10000000, 0x20000000, 0x40000000
_NO_SUID_DEV_EXEC = 0xE

_libc = ctypes.CDLL(None, use_errno=True)


def unshare(flags: int) -> None:
    _check(_libc.unshare(flags), "unshare")


def become_init() -> None:
    """Forks, and returns in a child that is root of a new user namespace and PID 1 of a new PID namespace.

    As root there, the child can create networks. Because it is PID 1, the kernel kills every pod when it
    ends for any reason. The child stays on the host's network. The caller must not have started a thread.
    """
    user, group = os.geteuid(), os.getegid()
    unshare(NEW_USERS | NEW_PIDS | NEW_MOUNTS)
    for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
        Path("/proc/self", name).write_text(text)
    parent_gone, parent_lives = os.pipe()
    if child := os.fork():
        for number in (signal.SIGTERM, signal.SIGINT):
            # The child gets SIGKILL: PID 1 ignores a signal that it has no handler for, and it has no
            # state to save.
            signal.signal(number, lambda *_: os.kill(child, signal.SIGKILL))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os._exit(status if status >= 0 else 128 - status)
    os.close(parent_lives)
    _libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if select.select([parent_gone], [], [], 0)[0]:
        sys.exit("the parent process has already ended")
    os.close(parent_gone)
    _check(_libc.mount(b"proc", b"/proc", b"proc", ctypes.c_ulong(_NO_SUID_DEV_EXEC), None), "mount /proc")


def _check(result: int, call: str) -> None:
    if result != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{call}: {os.strerror(number)}")
