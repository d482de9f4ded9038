"""What the admin chose on the controller's command line. No I/O."""

from dataclasses import dataclass, field
from pathlib import Path

from paddle_controller.base import address_ranges
from paddle_controller.base.datasets import Dataset
from paddle_controller.base.dns_settings import DnsSettings
from paddle_controller.base.pod_settings import PodSettings
from paddle_controller.base.volumes import Volume

Network = address_ranges.Network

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
    dns: DnsSettings = field(default_factory=DnsSettings)
    topology_label: str = ""
    pods: PodSettings = field(default_factory=PodSettings)
    datasets: tuple[Dataset, ...] = ()
    autoscale: bool = False
    min_run_seconds: int = 600
    half_life_seconds: int = 0
    namespace_metrics: bool = False
    # This may hold a password.
    package_index: str = field(default="", repr=False)
