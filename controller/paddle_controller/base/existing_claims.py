"""Reads the PersistentVolume behind an existing claim, so that other namespaces can be given copies of it."""

import dataclasses

import click

from paddle_controller.base.volumes import Volume
from paddle_core.kube.api import Api, Object

# The other sources are block devices, which two nodes must not mount at once, or have left Kubernetes.
_SOURCES = ("csi", "nfs", "hostPath")


class ClaimError(click.ClickException):
    """The claim cannot be used, for the reason in the message."""


async def resolve(api: Api, volume: Volume, *, read_only: bool = False) -> Volume:
    """Return the volume with its `origin`, if it is a claim. Any other volume is returned as it is."""
    if volume.kind != "claim":
        return volume
    subject = f"the claim {volume.host}/{volume.claim}"
    claim = await _find(api, f"/api/v1/namespaces/{volume.host}/persistentvolumeclaims", volume.claim)
    if claim is None:
        raise ClaimError(f"{subject} does not exist")
    is_bound = claim["status"].get("phase") == "Bound"
    bound = await _find(api, "/api/v1/persistentvolumes", claim["spec"]["volumeName"]) if is_bound else None
    if bound is None:
        raise ClaimError(f"{subject} is not bound to a volume")
    try:
        origin = _copy_spec(bound, read_only)
        # This checks the admin's mount options against the source.
        return dataclasses.replace(volume, origin=origin).with_mount_options(volume.mount_options)
    except ValueError as error:
        raise ClaimError(f"{subject} cannot be used: {error}") from None


async def _find(api: Api, path: str, name: str) -> Object | None:
    """Find by listing, which the controller's role allows already."""
    listing = await api.call("GET", path, query={"fieldSelector": f"metadata.name={name}"})
    return next(iter(listing["items"]), None)


def _copy_spec(bound: Object, read_only: bool) -> Object:
    name, spec = bound["metadata"]["name"], bound["spec"]
    source = next((key for key in _SOURCES if key in spec), None)
    if source is None or spec.get("volumeMode") == "Block":
        raise ValueError(f"its volume {name} is not a CSI, NFS or host path file system")
    usable = ("ReadWriteMany", "ReadOnlyMany") if read_only else ("ReadWriteMany",)
    mode = next((mode for mode in usable if mode in spec["accessModes"]), None)
    if mode is None:
        raise ValueError(f"its volume {name} is not {' or '.join(usable)}, so nodes cannot share it")
    if not read_only and spec[source].get("readOnly"):
        raise ValueError(f"its volume {name} is read-only")
    if not read_only and spec["persistentVolumeReclaimPolicy"] != "Retain":
        patch = '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'
        raise ValueError(f"deleting it would delete every home; run kubectl patch pv {name} -p '{patch}'")
    copied = {key: spec[key] for key in (source, "mountOptions", "nodeAffinity") if key in spec}
    return copied | {"accessModes": [mode]}
