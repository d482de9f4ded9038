"""What the admin chose on the proxy's command line."""

from dataclasses import dataclass, field
from pathlib import Path

from paddle_proxy.base.client_addresses import Network
from paddle_proxy.base.identities import SsoAccess
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.mail.smtp import Mailer
from paddle_proxy.oidc.broker import Broker
from paddle_proxy.oidc.code_flow import Client
from paddle_proxy.oidc.provider_options import Provider


@dataclass(frozen=True)
class ConsoleSettings:
    public_url: str = ""
    # PEM text for kubeconfigs; empty for a public CA.
    ca: str = ""
    oidc_client: Client | None = None
    mailer: Mailer | None = None
    sign_up: str = "off"
    domains: tuple[str, ...] = ()
    # The path under which users reach the proxy, or empty. `public_url`, if it is set, ends with it.
    path_prefix: str = ""

    async def send_mail(self, to: str, subject: str, text: str) -> str:
        """Return why the message was not sent, or nothing if the mail server took it."""
        return await self.mailer.send(to, subject, text) if self.mailer else "the proxy has no --smtp-url"

    def require_mailer(self) -> Mailer:
        if self.mailer is None:
            raise Refusal(404, "this site sends no mail; ask an admin for a link to choose a new password")
        return self.mailer

    def require_sign_up(self) -> Mailer:
        if self.sign_up == "off":
            raise Refusal(404, "sign-up is off here; ask an admin for an invitation")
        return self.require_mailer()

    def allows_sign_up(self, email: str) -> bool:
        return not self.domains or email.rpartition("@")[2] in self.domains


@dataclass(frozen=True)
class Settings:
    datacenter: str
    storage_dir: Path
    rate: float
    # These limit what is open at once: requests and streams for each user, and connections for each address.
    max_requests: int = 64
    max_streams: int = 200
    max_connections: int = 1024
    trusted_proxies: tuple[Network, ...] = ()
    stale_seconds: int = 30
    drain_seconds: int = 0
    # The nodes are a sandbox's, which open no tunnels. Clients are told, so that they start no notebook.
    simulated_nodes: bool = False
    oidc: Provider | None = None
    broker: Broker | None = None
    console: ConsoleSettings = field(default_factory=ConsoleSettings)
    sso: SsoAccess = field(default_factory=SsoAccess)
