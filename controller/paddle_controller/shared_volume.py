"""The shared volume, and the claims through which a tenant's pods see two folders of it. No I/O."""

import contextlib
import ipaddress
import posixpath
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit

from paddle_controller.egress_rules import Network
from paddle_core import homes, names
from paddle_core.accounts import Account
from paddle_core.kube.api import Object

HOME_CLAIM = "paddle-home"
PUBLIC_CLAIM = "paddle-public"
FORMS = "hostpath:///PATH, nfs://SERVER/PATH or cephfs://CLUSTER-ID/PATH?fs=NAME&secret=NAMESPACE/NAME"

# Kubernetes demands a size, and enforces none on these kinds of volume.
_SIZE = {"storage": "1Ti"}


@dataclass(frozen=True)
class Volume:
    kind: str
    host: str
    path: str
    filesystem: str = ""
    secret: str = ""

    @classmethod
    def read(cls, text: str) -> "Volume":
        url = urlsplit(text)
        query = dict(parse_qsl(url.query))
        volume = cls(
            url.scheme, url.netloc, unquote(url.path) or "/", query.get("fs", ""), query.get("secret", "")
        )
        named = query.keys() == {"fs", "secret"} and re.fullmatch("[^/]+/[^/]+", volume.secret)
        sound = {
            "hostpath": not volume.host and not url.query and volume.path != "/",
            "nfs": volume.host and not url.query and url.port is None and url.username is None,
            "cephfs": volume.host and named,
        }
        rooted = volume.path.startswith("/") and ".." not in volume.path.split("/")
        if not sound.get(volume.kind) or not rooted or "#" in text:
            raise ValueError(f"must be {FORMS}")
        return volume

    @property
    def addresses(self) -> list[Network]:
        """Of its server, where the setting gives one."""
        with contextlib.suppress(ValueError):
            return [ipaddress.ip_network(self.host.strip("[]"))]
        return []

    def source(self, folder: str, handle: str, read_only: bool) -> Object:
        path = posixpath.join(self.path, folder)
        if self.kind == "hostpath":
            return {"hostPath": {"path": path, "type": "Directory"}}
        flag = {"readOnly": True} if read_only else {}
        if self.kind == "nfs":
            return {"nfs": {"server": self.host.strip("[]"), "path": path, **flag}}
        namespace, _, name = self.secret.partition("/")
        attributes = {"clusterID": self.host, "fsName": self.filesystem, "rootPath": path}
        return {
            "csi": {
                "driver": "cephfs.csi.ceph.com",
                "volumeHandle": handle,
                "volumeAttributes": attributes | {"staticVolume": "true"},
                "nodeStageSecretRef": {"namespace": namespace, "name": name},
                **flag,
            }
        }


def pairs(account: Account, namespace_uid: str, volume: Volume) -> list[tuple[Object, Object]]:
    """Each PersistentVolume with its claim. A volume is rooted at its folder, so no pod picks a path."""
    labels = {names.TENANT_LABEL: account.kind}
    # Kubernetes deletes the volume's object with the namespace. Retain keeps it from touching the files.
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": account.name, "uid": namespace_uid}
    found = []
    for claim, folder in ((HOME_CLAIM, f"{homes.HOMES}/{account.name}"), (PUBLIC_CLAIM, homes.PUBLIC)):
        name, read_only = f"{claim}-{account.name}-{namespace_uid[:8]}", claim == PUBLIC_CLAIM
        common = {"accessModes": ["ReadOnlyMany" if read_only else "ReadWriteMany"]}
        persistent = {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name, "labels": labels, "ownerReferences": [owner]},
            "spec": {
                **common,
                **volume.source(folder, name, read_only),
                "capacity": _SIZE,
                "persistentVolumeReclaimPolicy": "Retain",
                "claimRef": {"namespace": account.name, "name": claim},
            },
        }
        claimed = {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": claim, "namespace": account.name, "labels": labels},
            # With no class named, the cluster's default one would be filled in.
            "spec": {**common, "storageClassName": "", "volumeName": name, "resources": {"requests": _SIZE}},
        }
        found.append((persistent, claimed))
    return found
