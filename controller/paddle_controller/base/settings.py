"""What the admin chose on the controller's command line. No I/O."""

import ipaddress
from dataclasses import dataclass
from pathlib import Path

from paddle_controller.base.volumes import Volume

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

# The query that the controller sends with each server-side apply.
APPLY_QUERY = {"fieldManager": "paddle-controller", "force": "true"}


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
