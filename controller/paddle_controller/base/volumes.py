"""A volume as the admin names it in a URL, and the PersistentVolume that reaches a folder of it. No I/O."""

import contextlib
import dataclasses
import ipaddress
import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

Object = dict[str, Any]

FORMS = {
    "hostpath": "hostpath:///PATH",
    "nfs": "nfs://SERVER/PATH",
    "cephfs": "cephfs://CLUSTER-ID/PATH?fs=NAME&secret=NAMESPACE/NAME[&driver=NAME]",
    "efs": "efs://FILE-SYSTEM-ID/PATH[?access-point=ID]",
    "csi": "csi://DRIVER/PATH?handle=HANDLE[&attribute.KEY=VALUE][&stage-secret=NAMESPACE/NAME]"
    "[&publish-secret=NAMESPACE/NAME]",
    "claim": "claim://NAMESPACE/NAME/PATH",
}

_CEPHFS_DRIVER = "cephfs.csi.ceph.com"
_EFS_DRIVER = "efs.csi.aws.com"
_ATTRIBUTE = "attribute."
_SECRET_FIELDS = {"stage-secret": "nodeStageSecretRef", "publish-secret": "nodePublishSecretRef"}
# In a CSI handle or attribute, these stand for the folder to mount and for the PersistentVolume's name.
_PATH, _NAME = "{path}", "{name}"

_LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_SECRET = f"{_LABEL}/{_SUBDOMAIN}"
_DRIVER = f"(?i:(?=.{{1,63}}$){_SUBDOMAIN})"
# For each kind, the patterns of the URL's host, of its required parameters and of its optional ones.
_GRAMMAR: dict[str, tuple[str, dict[str, str], dict[str, str]]] = {
    "hostpath": ("", {}, {}),
    "nfs": (r"[^:@]+|\[.+\]", {}, {}),
    "cephfs": (".+", {"fs": ".+", "secret": "[^/]+/[^/]+"}, {"driver": _DRIVER}),
    "efs": ("fs-[0-9a-f]{8,40}", {}, {"access-point": "fsap-[0-9a-f]{8,40}"}),
    "csi": (_DRIVER, {"handle": ".+"}, dict.fromkeys(_SECRET_FIELDS, _SECRET)),
    "claim": (_LABEL, {}, {}),
}


@dataclass(frozen=True)
class Location:
    """How a pod reaches one folder of a volume."""

    # The PersistentVolume's source, access modes, mount options and node affinity.
    spec: Object
    # The mount's subPath. It is empty if the PersistentVolume is rooted at the folder.
    sub_path: str = ""


@dataclass(frozen=True)
class Volume:
    """How the nodes reach a volume."""

    kind: str
    host: str
    path: str
    parameters: Mapping[str, str] = field(default_factory=dict, hash=False)
    mount_options: tuple[str, ...] = ()
    # For a claim: its name, and what to copy of its PersistentVolume's spec, once that has been read.
    claim: str = ""
    origin: Object | None = field(default=None, hash=False)

    @classmethod
    def read(cls, text: str) -> Self:
        """Parse a URL of one of the `FORMS`, or raise ValueError."""
        url = urlsplit(text)
        if url.scheme not in FORMS:
            raise ValueError(f"must start with one of {', '.join(f'{kind}://' for kind in FORMS)}")
        path, claim = unquote(url.path) or "/", ""
        if url.scheme == "claim":
            claim, _, path = path.removeprefix("/").partition("/")
            path = f"/{path}"
        # A handle may be in Base64, so a plus sign does not stand for a space there.
        query = url.query.replace("+", "%2B") if url.scheme == "csi" else url.query
        pairs = parse_qsl(query, keep_blank_values=True)
        volume = cls(url.scheme, url.netloc, path, dict(pairs), claim=claim)
        if "#" in text:
            problem = "write # as %23"
        elif len(pairs) > len(volume.parameters):
            problem = "a parameter is given twice"
        else:
            problem = volume._find_url_problem() or volume._find_path_problem()
        if problem:
            raise ValueError(f"{problem}; the form is {FORMS[url.scheme]}")
        return volume

    def _find_url_problem(self) -> str:
        host, required, optional = _GRAMMAR[self.kind]
        if not re.fullmatch(host, self.host):
            return "the part after // is not valid"
        if self.kind == "claim" and not re.fullmatch(_SUBDOMAIN, self.claim):
            return "the claim's name is not valid"
        if missing := sorted(required.keys() - self.parameters.keys()):
            return f'the parameter "{missing[0]}" is missing'
        for key, value in self.parameters.items():
            if self.kind == "csi" and key.startswith(_ATTRIBUTE) and key != _ATTRIBUTE:
                continue
            if key not in required | optional:
                return f'the parameter "{key}" is unknown'
            if not re.fullmatch((required | optional)[key], value):
                return f'the parameter "{key}" is not valid'
        return ""

    def _find_path_problem(self) -> str:
        if not self.path.startswith("/") or ".." in self.path.split("/"):
            return 'the path must be absolute, without ".."'
        if self.kind == "hostpath" and self.path == "/":
            return "the path must not be the node's root"
        if self.kind == "efs" and ":" in self.path:
            return "the EFS driver takes no colon in a path"
        handle = self.parameters.get("handle", "")
        if self.kind == "csi" and self._names_folder and _PATH not in handle and _NAME not in handle:
            return f"the handle must hold {_NAME} or {_PATH}, because the kubelet mounts each handle once"
        return ""

    @property
    def _names_folder(self) -> bool:
        return any(_PATH in value for value in self.parameters.values())

    @property
    def repeats_handles(self) -> bool:
        """Whether two PersistentVolumes of one folder have the same CSI handle."""
        return self.kind == "efs" or (self.kind == "csi" and _NAME not in self.parameters["handle"])

    def with_mount_options(self, options: Iterable[str]) -> Self:
        """Add options, each of which may be a list with commas. Raise ValueError if they cannot apply."""
        # An SELinux context has commas inside its quotes.
        added = [option for text in options for option in re.findall(r'(?:"[^"]*"|[^,])+', text)]
        if added and (self.kind == "hostpath" or "hostPath" in (self.origin or {})):
            raise ValueError("a host path takes no mount options, because the node has mounted it already")
        return dataclasses.replace(self, mount_options=tuple(dict.fromkeys([*self.mount_options, *added])))

    @property
    def server_addresses(self) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        """The server's address, if it is given as an address rather than a name."""
        server = (self.origin or {}).get("nfs", {}).get("server", self.host)
        with contextlib.suppress(ValueError):
            return [ipaddress.ip_network(server.strip("[]"))]
        return []

    def locate(self, folder: str, name: str, *, read_only: bool) -> Location:
        """Say how the PersistentVolume `name` and a mount of it reach `folder`, and nothing above it.

        What this returns for a given URL must never change, because Kubernetes does not let the source of
        an existing PersistentVolume change.
        """
        path = posixpath.join(self.path, folder) if folder else self.path
        read_only_field = {"readOnly": True} if read_only else {}
        # Some CSI drivers, such as EFS's, refuse ReadOnlyMany. The source's readOnly is what protects it.
        is_read_only_many = read_only and self.kind in ("hostpath", "nfs", "cephfs")
        spec: Object = {"accessModes": ["ReadOnlyMany" if is_read_only_many else "ReadWriteMany"]}
        if self.kind == "hostpath":
            spec["hostPath"] = {"path": path, "type": "Directory"}
        elif self.kind == "nfs":
            spec["nfs"] = {"server": self.host.strip("[]"), "path": path, **read_only_field}
        elif self.kind == "claim":
            assert self.origin, "the claim has not been read"
            spec |= self.origin
        else:
            spec["csi"] = self._build_csi_source(path, name)
        is_rooted = self.kind not in ("claim", "csi") or self._names_folder
        # A node stages each handle once for all its pods. So a handle that others may write through stays
        # writable, and only the pod's mount is read-only.
        if "csi" in spec and is_rooted:
            spec["csi"] |= read_only_field
        if options := [*spec.get("mountOptions", ()), *self.mount_options]:
            spec["mountOptions"] = list(dict.fromkeys(options))
        return Location(spec, "" if is_rooted else posixpath.normpath(path).strip("/"))

    def identify(self) -> tuple[object, PurePosixPath]:
        """Name the file system and the folder in it, alike for each secret, driver's name and form of URL."""
        spec = dataclasses.replace(self, path="/").locate("", "", read_only=True).spec
        csi = spec.get("csi", {})
        attributes = csi.get("volumeAttributes", {})
        system: object
        if "hostPath" in spec:
            system, root = "hostpath", spec["hostPath"]["path"]
        elif "nfs" in spec:
            system, root = ("nfs", spec["nfs"]["server"].lower()), spec["nfs"]["path"]
        elif csi["driver"] == _EFS_DRIVER:
            # Only AWS knows an access point's folder, so its id stands in for that.
            system, folder, access_point = f"{csi['volumeHandle']}::".split(":")[:3]
            root = f"{access_point}/{folder}"
        elif attributes.keys() >= {"clusterID", "fsName", "rootPath"}:
            system, root = ("cephfs", attributes["clusterID"], attributes["fsName"]), attributes["rootPath"]
        else:
            # A handle that is made for each PersistentVolume does not tell one file system from another.
            is_made = any(mark in self.parameters.get("handle", "") for mark in (_NAME, _PATH))
            system, root = (csi["driver"], csi["volumeHandle"], attributes if is_made else {}), ""
        return system, PurePosixPath("/", root.lstrip("/"), self.path.lstrip("/"))

    def _build_csi_source(self, path: str, name: str) -> Object:
        if self.kind == "efs":
            parts = (self.host, path, self.parameters.get("access-point"))
            return {"driver": _EFS_DRIVER, "volumeHandle": ":".join(filter(None, parts))}
        if self.kind == "cephfs":
            attributes = {"clusterID": self.host, "fsName": self.parameters["fs"], "rootPath": path}
            return {
                "driver": self.parameters.get("driver", _CEPHFS_DRIVER),
                "volumeHandle": name,
                "volumeAttributes": attributes | {"staticVolume": "true"},
                "nodeStageSecretRef": _build_secret_reference(self.parameters["secret"]),
            }
        values = {
            key: value.replace(_NAME, name).replace(_PATH, path) for key, value in self.parameters.items()
        }
        source: Object = {"driver": self.host, "volumeHandle": values.pop("handle")}
        for key, value in values.items():
            if key in _SECRET_FIELDS:
                source[_SECRET_FIELDS[key]] = _build_secret_reference(value)
            else:
                source.setdefault("volumeAttributes", {})[key.removeprefix(_ATTRIBUTE)] = value
        return source


def _build_secret_reference(text: str) -> Object:
    namespace, _, name = text.partition("/")
    return {"namespace": namespace, "name": name}
