"""Storage for other commands. A remote path is relative to the namespace's home.

A path that is missing raises `Refused` with the code 404.
"""

import dataclasses
from collections.abc import Iterator, Sequence

from paddle_core import file_paths
from paddlectl.connecting import Connection
from paddlectl.errors import Failure
from paddlectl.storage import copying
from paddlectl.storage.entries import Entry, Item, Usage
from paddlectl.storage.locals import Local
from paddlectl.storage.remotes import Remote
from paddlectl.storage.reporting import Tally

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
    target, top, tally = Remote(connection, namespace), _steps(remote), Tally()

    def placed(item: Item) -> Item:
        return dataclasses.replace(item, target=(*top, *item.target))

    # A server that was never there is reported at once, not tried again as after a cut.
    target.find(())
    replaced = dict(substitutes)
    rest = [placed(item) for item in items if item not in replaced]
    copying.run(source, target, rest, tally, f"Uploading {source.root.resolve().name}")
    if tally.failed:
        raise Failure("\n".join(tally.failed))
    for batch in copying.batches(replaced):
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
