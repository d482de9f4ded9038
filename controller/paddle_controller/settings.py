"""What the admin chose on the controller's command line."""

from dataclasses import dataclass
from pathlib import Path

from paddle_controller.egress_rules import Network
from paddle_controller.shared_volume import Volume

# The query of the controller's server-side applies.
APPLY = {"fieldManager": "paddle-controller", "force": "true"}


@dataclass(frozen=True)
class Settings:
    datacenter: str
    # The shared volume as this process sees it, and as the nodes reach it.
    storage_dir: Path
    volume: Volume
    uid: int
    egress: tuple[Network, ...]
    closed: tuple[Network, ...]
    bind_seconds: int
    patience_seconds: int
    cooldown_seconds: int = 300
