"""What the admin chose on the proxy's command line."""

from dataclasses import dataclass, field
from pathlib import Path

from paddle_proxy.base.client_addresses import Network
from paddle_proxy.mail.smtp import Mailer
from paddle_proxy.oidc.code_flow import Client
from paddle_proxy.oidc.provider_options import Provider


@dataclass(frozen=True)
class Console:
    public_url: str = ""
    # PEM text for kubeconfigs; empty for a public CA.
    ca: str = ""
    client: Client | None = None
    mailer: Mailer | None = None
    sign_up: str = "off"
    domains: tuple[str, ...] = ()

    def welcomes(self, email: str) -> bool:
        return not self.domains or email.rpartition("@")[2] in self.domains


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
    console: Console = field(default_factory=Console)
