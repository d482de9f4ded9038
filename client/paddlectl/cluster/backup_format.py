"""The format of a backup: what paddle-system stores, less what belongs to one cluster. This module does no
I/O.
"""

import hashlib
import json
from collections.abc import Iterable

from paddle_core import __version__, accounts, names
from paddlecloud.connection import Object

FORMAT = 1
MAX_BYTES = 2**28

_KIND = "PaddleCloudBackup"
# The cluster makes its service accounts' tokens again, and a TLS key has a source of its own.
_LEFT_OUT_TYPES = ("kubernetes.io/service-account-token", "kubernetes.io/tls")
# The controller's report is about the old cluster. kubectl's record would be a stale second copy of the data.
_LEFT_OUT_ANNOTATIONS = (accounts.REPORT, "kubectl.kubernetes.io/last-applied-configuration")


def key_of(item: Object) -> str:
    return f"{item['kind'].lower()}/{item['metadata']['name']}"


def is_kept(item: Object) -> bool:
    """Say whether a backup holds this object.

    The rule lists exclusions, so that a kind of record that is added later is not forgotten.
    """
    label, value = names.PART_OF
    return (
        item["kind"] in ("Secret", "ConfigMap")
        and item.get("type") not in _LEFT_OUT_TYPES
        and key_of(item) != "configmap/kube-root-ca.crt"
        and item["metadata"].get("labels", {}).get(label) != value
    )


def portable(item: Object) -> Object:
    """Strip what belongs to one cluster. An owner is kept by name alone, since its UID differs elsewhere."""
    original = item["metadata"]
    annotations = original.get("annotations", {})
    metadata = {
        "name": original["name"],
        "namespace": names.SYSTEM_NAMESPACE,
        "labels": original.get("labels"),
        "annotations": {key: value for key, value in annotations.items() if key not in _LEFT_OUT_ANNOTATIONS},
        "ownerReferences": [
            {key: owner[key] for key in ("apiVersion", "kind", "name")}
            for owner in original.get("ownerReferences", ())
        ],
    }
    parts = {key: item[key] for key in ("kind", "type", "immutable", "data", "binaryData") if item.get(key)}
    return {"apiVersion": "v1", **parts, "metadata": {key: value for key, value in metadata.items() if value}}


def encode(items: Iterable[Object], server: str, now: int) -> bytes:
    objects = sorted(map(portable, items), key=key_of)
    head = {"kind": _KIND, "format": FORMAT, "release": __version__, "server": server, "created": now}
    return json.dumps(head | {"sha256": _digest(objects), "objects": objects}, indent=1).encode() + b"\n"


def decode(data: bytes) -> list[Object]:
    """Check a backup and return its objects. The ValueError that this raises quotes nothing from the file."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB")
    try:
        backup = json.loads(data)
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON, or it was cut short") from None
    if not isinstance(backup, dict) or backup.get("kind") != _KIND:
        raise ValueError("`paddlectl admin backup` did not write it")
    if backup.get("format") != FORMAT:
        raise ValueError(f"its format is not {FORMAT}; a later release may have written it")
    if backup.get("sha256") != _digest(backup.get("objects")):
        raise ValueError("its checksum is wrong, so it was damaged or edited")
    try:
        objects = list(backup["objects"])
        is_valid = all(is_kept(item) and portable(item) == item for item in objects)
    except (KeyError, TypeError, AttributeError):
        is_valid = False
    if not is_valid:
        raise ValueError("it holds an object that no backup holds")
    return objects


def _digest(objects: object) -> str:
    return hashlib.sha256(json.dumps(objects, sort_keys=True).encode()).hexdigest()
