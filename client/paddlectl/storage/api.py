"""Storage for other commands. A remote path is relative to the namespace's home.

A path that is missing raises `Refused` with the code 404.
"""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

from paddle_core import file_paths
from paddlectl import printing
from paddlectl.connecting import Connection
from paddlectl.errors import Failure
from paddlectl.storage import copying
from paddlectl.storage.entries import Entry, Usage
from paddlectl.storage.locals import Local
from paddlectl.storage.remotes import Remote
from paddlectl.storage.reporting import Tally

__all__ = ["Entry", "Usage", "listing", "read", "remove", "upload_tree", "usage"]


def upload_tree(
    connection: Connection,
    namespace: str,
    local: Path,
    remote: str,
    *,
    ignore: Callable[[str, bool], bool] | None = None,
) -> None:
    """Makes `remote` hold what `local` does. `ignore` gets a relative POSIX path, and whether it is a folder.

    Links to folders and special files are left out with a warning.
    """
    source, target, tally = Local(local), Remote(connection, namespace), Tally()
    if (top := source.find(())) is None:
        raise Failure(f"{local}: no such file or folder")
    items = copying.plan(source, (), top, target, _steps(remote), tally, ignore)
    for sentence in tally.left_out:
        printing.warn(sentence)
    if not tally.failed:
        # A server that was never there is reported at once, not tried again as after a cut.
        target.find(())
        copying.run(source, target, items, tally, f"Uploading {local.resolve().name}")
    if tally.failed:
        raise Failure("\n".join(tally.failed))


def listing(connection: Connection, namespace: str, remote: str) -> list[Entry]:
    """What a folder holds, by name; or a file by itself."""
    steps = _steps(remote)
    top, *held = Remote(connection, namespace).entries(steps, "1")
    if not top.is_dir:
        return [dataclasses.replace(top, name="".join(steps[-1:]))]
    return sorted(held, key=lambda entry: entry.name)


def read(connection: Connection, namespace: str, remote: str) -> Iterator[bytes]:
    return Remote(connection, namespace).read(_steps(remote))


def remove(connection: Connection, namespace: str, remote: str) -> None:
    Remote(connection, namespace).remove(_steps(remote), recursive=True)


def usage(connection: Connection, namespace: str) -> Usage:
    return Remote(connection, namespace).usage()


def _steps(remote: str) -> file_paths.Steps:
    try:
        return file_paths.split(remote)
    except ValueError as error:
        raise Failure(str(error)) from None
