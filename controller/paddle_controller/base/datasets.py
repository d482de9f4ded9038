"""The read-only volumes that the admin gives to every job, and the option that names them. No I/O."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

import click

from paddle_controller.base.volumes import Volume
from paddle_core import homes, names, node_summary, usage_ledger
from paddle_core.problems import quote

# Each dataset costs every tenant a PersistentVolume, and every pod a mount.
_MAX_DATASETS = 32
# With its prefix, the name must fit the 63 characters of a pod volume's name.
_MAX_NAME_LENGTH = 50
# The folders of the shared volume that hold tenants' own files, or what the servers record about them.
_PRIVATE_FOLDERS = (
    homes.HOMES,
    homes.UPLOADS,
    homes.SNAPSHOTS,
    "archive",
    "owners",
    usage_ledger.FOLDER,
    node_summary.FOLDER,
)


@dataclass(frozen=True)
class Dataset:
    name: str
    volume: Volume

    @property
    def claim(self) -> str:
        """The name of its claim. It changes with the source, since that of a PersistentVolume cannot."""
        source = json.dumps(self.volume.locate("", "", read_only=True).spec, sort_keys=True)
        return f"paddle-dataset-{self.name}-{hashlib.sha256(source.encode()).hexdigest()[:8]}"

    def overlaps_homes(self, shared: Volume) -> bool:
        """Whether it holds tenants' files. Below a home, its owner could also swap the folder for a link."""
        (own_system, own), (shared_system, top) = self.volume.identify(), shared.identify()
        private = (top / folder for folder in _PRIVATE_FOLDERS if own_system == shared_system)
        return any(own.is_relative_to(folder) or folder.is_relative_to(own) for folder in private)


def _read(_: click.Context, __: click.Parameter, entries: Sequence[str]) -> tuple[Dataset, ...]:
    if len(entries) > _MAX_DATASETS:
        raise click.BadParameter(f"at most {_MAX_DATASETS} datasets can be given, not {len(entries)}")
    datasets: dict[str, Dataset] = {}
    for entry in entries:
        name, equals, url = entry.partition("=")
        if not equals or "://" in name:
            raise click.BadParameter("each must be NAME=URL, as in imagenet=nfs://192.0.2.10/data/imagenet")
        if not names.is_dns_label(name) or len(name) > _MAX_NAME_LENGTH:
            raise click.BadParameter(
                f"{quote(name)} is not a valid name: use at most {_MAX_NAME_LENGTH} lower-case letters,"
                " digits and '-'"
            )
        if name in datasets:
            raise click.BadParameter(f"{name} is given twice")
        try:
            datasets[name] = Dataset(name, Volume.read(url))
        except ValueError as error:
            raise click.BadParameter(f"the URL of {name}: {error}") from None
    return tuple(datasets.values())


option = click.option(
    "--dataset",
    metavar="NAME=URL",
    multiple=True,
    callback=_read,
    help="A volume that jobs read at /pfs/DATACENTER/datasets/NAME; see --volume for URL. Repeatable.",
)
