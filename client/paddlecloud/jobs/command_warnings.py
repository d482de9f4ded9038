"""Warnings about a job's command that is valid, but will most likely fail once the job has started."""

import os
import re
from collections.abc import Iterator

from paddle_core import frameworks, launchers
from paddle_core.problems import quote
from paddlecloud.jobs.drafts import Draft

_WORD_START = r"""(?<![^\s='"])"""
_REST_OF_PATH = r"""[^\s'";&|]*"""
_STORAGE_PATH = re.compile(rf"{_WORD_START}pfs:{_REST_OF_PATH}")
# The words after `--` are quoted in this way. After `-c`, another shell does expand the word.
_QUOTED_HOME = re.compile(r"(?<!c )(?<!\S)'(?:[\w.-]+=)?((?:\$HOME|\$\{HOME\}|~)/[^'\s]*)'")
_HOME_ADVICE = "give the whole command in single quotes, as in -e 'python train.py $HOME/data'"
# A script with one of these arranges its own process group.
_OWN_RENDEZVOUS = re.compile(rb"MASTER_ADDR|init_method|store\s*=|tcp://|file://")


def check_paths(draft: Draft) -> Iterator[str]:
    """Yield a warning for each kind of path in the command that the job would not find."""
    line = str(draft.get("spec", "trainer", "entrypoint"))
    if (match := _STORAGE_PATH.search(line)) and "paddlectl" not in line:
        path = f"$HOME/{match[0].removeprefix('pfs:').lstrip('/')}"
        yield f"only paddlectl understands {quote(match[0])}; a job sees that path as {quote(path)}"
    if match := _QUOTED_HOME.search(line):
        yield f"{quote(match[1])} is quoted, so it reaches your program unexpanded; {_HOME_ADVICE}"
    if local_path := _find_path_in_local_home(line):
        yield (
            f"{quote(local_path)} is in your home on this machine, which a job does not see."
            f" For your home in storage, {_HOME_ADVICE}"
        )
    after = draft.get("spec", "after")
    for name in after if isinstance(after, list) else ():
        if re.search(rf"""(?:HOME\}}?"?|~|/home/[\w-]+)/jobs/{re.escape(str(name))}(?![^/\s'"])""", line):
            yield f"the name of a job's folder ends in five random characters; write jobs/{name}-*"


def check_process_group(draft: Draft, script: str, source: bytes) -> Iterator[str]:
    """Yield a warning if the script joins a PyTorch process group that the job does not set up."""
    if (
        draft.get("spec", "framework") in (None, frameworks.PADDLE)
        and launchers.is_plain_python(str(draft.get("spec", "trainer", "entrypoint")))
        and b"init_process_group(" in source
        and not _OWN_RENDEZVOUS.search(source)
    ):
        yield (
            f"{script} calls init_process_group, but only a PyTorch job gets RANK and MASTER_ADDR;"
            f" set the framework to pytorch, or run `torchrun {script}`"
        )


def _find_path_in_local_home(line: str) -> str:
    # Unlike Path.home, this raises no error for a user who has no home.
    home = os.path.expanduser("~").rstrip("/")  # noqa: PTH111
    # A job that submits another has its home in storage.
    if not home.startswith("/") or home.startswith("/pfs/"):
        return ""
    match = re.search(rf"{_WORD_START}{re.escape(home)}/{_REST_OF_PATH}", line)
    return match[0] if match else ""
