"""Storage for other commands. A remote path is relative to the namespace's home.

A path that is missing raises `Refused` with the code 404.
"""

import dataclasses
from collections.abc import Iterator, Sequence

from paddle_core import file_paths
from paddlectl.errors import Failure
from paddlectl.http_client import Connection
from paddlectl.storage import copier
from paddlectl.storage.copy_report import CopyReport
from paddlectl.storage.entries import Entry, Item, Usage
from paddlectl.storage.local_side import Local
from paddlectl.storage.remote_side import Remote

__all__ = ["Entry", "Usage", "listing", "read", "remove", "upload", "usage"]


def upload(
    connection: Connection,
    namespace: str,
    source: Local,
    items: Sequence[Item],
    remote: str,
    substitutes: Sequence[tuple[Item, bytes]] = (),
) -> None:
    """Copies the items of a plan into the folder `remote`. A substitute is sent in place of its file."""
    target, top, report = Remote(connection, namespace), _steps(remote), CopyReport()

    def placed(item: Item) -> Item:
        return dataclasses.replace(item, target=(*top, *item.target))

    # A server that was never there is reported at once, not tried again as after a cut.
    target.find(())
    replaced = dict(substitutes)
    rest = [placed(item) for item in items if item not in replaced]
    copier.run(source, target, rest, report, f"Uploading {source.root.resolve().name}")
    if report.failed:
        raise Failure("\n".join(report.failed))
    for batch in copier.batches(replaced):
        target.write_small([(placed(item), replaced[item]) for item in batch])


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
