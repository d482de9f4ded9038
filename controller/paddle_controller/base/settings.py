"""What the admin chose on the controller's command line. No I/O."""

import contextlib
import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import parse_qsl, unquote, urlsplit

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

# The query that the controller sends with each server-side apply.
APPLY_QUERY = {"fieldManager": "paddle-controller", "force": "true"}
VOLUME_FORMS = "hostpath:///PATH, nfs://SERVER/PATH or cephfs://CLUSTER-ID/PATH?fs=NAME&secret=NAMESPACE/NAME"


@dataclass(frozen=True)
class Volume:
    """How the nodes reach the shared volume."""

    kind: str
    host: str
    path: str
    filesystem: str = ""
    secret: str = ""

    @classmethod
    def read(cls, text: str) -> Self:
        """Parse the URL that --volume gives, or raise ValueError."""
        url = urlsplit(text)
        query = dict(parse_qsl(url.query))
        volume = cls(
            url.scheme, url.netloc, unquote(url.path) or "/", query.get("fs", ""), query.get("secret", "")
        )
        has_ceph_query = query.keys() == {"fs", "secret"} and re.fullmatch("[^/]+/[^/]+", volume.secret)
        is_valid_for_kind = {
            "hostpath": not volume.host and not url.query and volume.path != "/",
            "nfs": volume.host and not url.query and url.port is None and url.username is None,
            "cephfs": volume.host and has_ceph_query,
        }
        is_absolute = volume.path.startswith("/") and ".." not in volume.path.split("/")
        if not is_valid_for_kind.get(volume.kind) or not is_absolute or "#" in text:
            raise ValueError(f"must be {VOLUME_FORMS}")
        return volume

    @property
    def server_addresses(self) -> list[Network]:
        """The server's address, if the URL gives an address rather than a name."""
        with contextlib.suppress(ValueError):
            return [ipaddress.ip_network(self.host.strip("[]"))]
        return []


@dataclass(frozen=True)
class Settings:
    """`paddle-controller --help` describes each of these."""

    datacenter: str
    # Where this process has the shared volume mounted.
    storage_dir: Path
    volume: Volume
    uid: int
    egress: tuple[Network, ...]
    egress_except: tuple[Network, ...]
    bind_seconds: int
    patience_seconds: int
    cooldown_seconds: int = 300
