"""The format of a backup: what paddle-system stores, less what belongs to one cluster. No I/O."""

import hashlib
import json
from collections.abc import Iterable

from paddle_core import __version__, accounts, names
from paddlectl.http_client import Object

FORMAT = 1
MAX_BYTES = 2**28

_KIND = "PaddleCloudBackup"
# The cluster makes the first again. The second is a private key that has its own source.
_LEFT_OUT_TYPES = ("kubernetes.io/service-account-token", "kubernetes.io/tls")
# The controller's report is about the old cluster. kubectl's would be a stale second copy of the data.
_LEFT_OUT_ANNOTATIONS = (accounts.REPORT, "kubectl.kubernetes.io/last-applied-configuration")


def key_of(item: Object) -> str:
    return f"{item['kind'].lower()}/{item['metadata']['name']}"


def is_kept(item: Object) -> bool:
    """By exclusion, so that a record which a later feature stores there is not forgotten."""
    label, value = names.PART_OF
    return (
        item["kind"] in ("Secret", "ConfigMap")
        and item.get("type") not in _LEFT_OUT_TYPES
        and key_of(item) != "configmap/kube-root-ca.crt"
        and item["metadata"].get("labels", {}).get(label) != value
    )


def portable(item: Object) -> Object:
    """An owner is kept by name alone: in another cluster it has another UID."""
    given = item["metadata"]
    notes = given.get("annotations", {})
    metadata = {
        "name": given["name"],
        "namespace": names.SYSTEM_NAMESPACE,
        "labels": given.get("labels"),
        "annotations": {key: value for key, value in notes.items() if key not in _LEFT_OUT_ANNOTATIONS},
        "ownerReferences": [
            {key: owner[key] for key in ("apiVersion", "kind", "name")}
            for owner in given.get("ownerReferences", ())
        ],
    }
    parts = {key: item[key] for key in ("kind", "type", "immutable", "data", "binaryData") if item.get(key)}
    return {"apiVersion": "v1", **parts, "metadata": {key: value for key, value in metadata.items() if value}}


def encode(items: Iterable[Object], server: str, now: int) -> bytes:
    objects = sorted(map(portable, items), key=key_of)
    head = {"kind": _KIND, "format": FORMAT, "release": __version__, "server": server, "created": now}
    return json.dumps(head | {"sha256": _digest(objects), "objects": objects}, indent=1).encode() + b"\n"


def decode(data: bytes) -> list[Object]:
    """The ValueError that it raises quotes nothing from the file."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB")
    try:
        whole = json.loads(data)
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON, or it was cut short") from None
    if not isinstance(whole, dict) or whole.get("kind") != _KIND:
        raise ValueError("`paddlectl admin backup` did not write it")
    if whole.get("format") != FORMAT:
        raise ValueError(f"its format is not {FORMAT}; a later release may have written it")
    if whole.get("sha256") != _digest(whole.get("objects")):
        raise ValueError("its checksum is wrong, so it was damaged or edited")
    try:
        objects = list(whole["objects"])
        sound = all(is_kept(one) and portable(one) == one for one in objects)
    except (KeyError, TypeError, AttributeError):
        sound = False
    if not sound:
        raise ValueError("it holds an object that no backup holds")
    return objects


def _digest(objects: object) -> str:
    return hashlib.sha256(json.dumps(objects, sort_keys=True).encode()).hexdigest()
