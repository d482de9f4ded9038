"""What the admin chose on the proxy's command line."""

from dataclasses import dataclass
from pathlib import Path

from paddle_proxy.outside.providers import Provider
from paddle_proxy.sources import Network


@dataclass(frozen=True)
class Settings:
    datacenter: str
    storage_dir: Path
    rate: float
    # At once: the first two for each user, and the third for each address.
    max_requests: int = 64
    max_streams: int = 200
    max_connections: int = 1024
    trusted_proxies: tuple[Network, ...] = ()
    stale_seconds: int = 30
    drain_seconds: int = 0
    oidc: Provider | None = None
