"""Keeps `rm` and `mv` from taking away the folder of a job that has not ended."""

import functools
from collections.abc import Iterable

from paddle_core import job_folders, names
from paddle_core.file_paths import Steps
from paddlectl import prompts, terminal
from paddlectl.errors import Failure, Refused
from paddlectl.http_client import Connection, Object
from paddlectl.storage.entries import Entry
from paddlectl.storage.remote_side import Remote


def confirm_unused(found: Iterable[tuple[Remote, Steps, Entry]], verb: str) -> None:
    """Asks on a terminal, and refuses elsewhere. `verb` is "remove" or "move"."""
    jobs_in, needed = functools.cache(_jobs_in), []
    for remote, steps, entry in found:
        if entry.kind != "file" and steps:
            jobs = jobs_in(remote.connection, remote.namespace or "")
            if users := job_folders.in_use(remote.mounted(steps), jobs, remote.connection.me["datacenter"]):
                needed.append(f"{remote.show(steps)} is needed by {users}")
    if not needed:
        return
    if not prompts.on_terminal():
        raise Failure("\n".join([*needed, f"Nothing was {verb}d. Add -f to {verb} it all the same."]))
    for sentence in needed:
        terminal.warn(sentence)
    if not prompts.confirm(f"{verb.capitalize()} it all the same?"):
        raise Failure(f"nothing was {verb}d")


def _jobs_in(connection: Connection, namespace: str) -> list[Object]:
    """An empty `namespace` is all of them, for the public folder."""
    try:
        return list(connection.items(names.jobs_path(namespace)))
    except Refused as refusal:
        # A role may manage files, and yet not see jobs.
        if refusal.code == 403:
            return []
        raise
