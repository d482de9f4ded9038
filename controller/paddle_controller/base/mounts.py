"""The folders that a tenant's pods see, and the PersistentVolumes and pod volumes that give them. No I/O."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from paddle_controller.base.datasets import Dataset
from paddle_controller.base.settings import Settings
from paddle_controller.base.volumes import Object, Volume
from paddle_core import homes, names

# Kubernetes requires a size, but does not enforce it on these kinds of volume.
VOLUME_SIZE = {"storage": "1Ti"}


@dataclass(frozen=True)
class Mount:
    """A folder of a volume, and where a pod sees it."""

    # The name of the pod's volume, and of the claim in the tenant's namespace.
    name: str
    claim: str
    volume: Volume
    folder: str
    mount_path: str
    read_only: bool
    # Another tenant's pods write to the folder.
    has_writers: bool = False


@dataclass(frozen=True)
class MountPlan:
    # By the name of each claim that the tenant needs, the part of its PersistentVolume's spec that says how
    # to reach the files.
    sources: dict[str, Object]
    # A pod's `volumes`, and its container's `volumeMounts`.
    volumes: list[Object]
    volume_mounts: list[Object]


def list_mounts(settings: Settings, namespace: str, other_homes: Iterable[str] = ()) -> list[Mount]:
    """The caller must have checked that each of `other_homes` is a tenant that the namespace may read."""
    home, public = names.home_path(settings.datacenter, namespace), names.public_path(settings.datacenter)
    return [
        Mount("home", names.HOME_CLAIM, settings.volume, f"{homes.HOMES}/{namespace}", home, False),
        Mount("public", names.PUBLIC_CLAIM, settings.volume, homes.PUBLIC, public, True),
        *(_mount_dataset(dataset, settings.datacenter) for dataset in settings.datasets),
        *(_mount_other_home(settings, owner) for owner in other_homes if owner != namespace),
    ]


def _mount_other_home(settings: Settings, owner: str) -> Mount:
    # A volume's name is no longer than a namespace's, so it cannot hold the whole of one.
    name = f"home-{owner[:40]}-{hashlib.sha256(owner.encode()).hexdigest()[:16]}"
    folder, path = f"{homes.HOMES}/{owner}", names.home_path(settings.datacenter, owner)
    return Mount(name, f"paddle-{name}", settings.volume, folder, path, read_only=True, has_writers=True)


def _mount_dataset(dataset: Dataset, datacenter: str) -> Mount:
    path = names.dataset_path(datacenter, dataset.name)
    return Mount(f"dataset-{dataset.name}", dataset.claim, dataset.volume, "", path, True)


def plan(mounts: Iterable[Mount], suffix: str = "") -> MountPlan:
    """Give each mount a claim, whose PersistentVolume is named as the claim plus `suffix`.

    The kubelet never starts a pod that has two volumes with one CSI handle. So mounts with one handle share
    the claim of the first, and a writable mount must come before those that share its handle. Raises
    ValueError if one handle is given for different sources.
    """
    result = MountPlan({}, [], [])
    first_by_handle: dict[tuple[str, str], Mount] = {}
    for mount in mounts:
        # A node stages each handle once, so a source that has the owner's handle must stay writable. The
        # pod's volume and its mount are read-only all the same.
        protects_source = mount.read_only and not (mount.has_writers and mount.volume.repeats_handles)
        location = mount.volume.locate(mount.folder, mount.claim + suffix, read_only=protects_source)
        read_only = {"readOnly": True} if mount.read_only else {}
        first = mount
        if csi := location.spec.get("csi"):
            first = first_by_handle.setdefault((csi["driver"], csi["volumeHandle"]), mount)
        if first is mount:
            result.sources[mount.claim] = location.spec
            claim = {"claimName": mount.claim, **read_only}
            result.volumes.append({"name": mount.name, "persistentVolumeClaim": claim})
        elif csi and csi.get("volumeAttributes") != result.sources[first.claim]["csi"].get(
            "volumeAttributes"
        ):
            raise ValueError(
                f"the volumes {first.name} and {mount.name} have one handle, but different attributes"
            )
        sub_path = {"subPath": location.sub_path} if location.sub_path else {}
        result.volume_mounts.append(
            {"name": first.name, "mountPath": mount.mount_path, **sub_path, **read_only}
        )
    return result


def build_volume_spec(source: Object, namespace: str, claim: str) -> Object:
    """Build the spec of a PersistentVolume that only one claim can bind, and whose files outlive it."""
    return source | {
        "capacity": VOLUME_SIZE,
        "persistentVolumeReclaimPolicy": "Retain",
        "claimRef": {"namespace": namespace, "name": claim},
    }
