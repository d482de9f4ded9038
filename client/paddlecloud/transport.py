"""Opens a TLS connection, and chooses the certificates to trust and to present, and the web proxy to use."""

import base64
import contextlib
import http.client
import ipaddress
import os
import socket
import ssl
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from paddlecloud.config.settings import Settings
from paddlecloud.errors import Error

_CONNECT_SECONDS = 10


def tls_context(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cadata=settings.ca)
    except (ssl.SSLError, TypeError, ValueError):
        raise Error("the CA in your settings is not a PEM certificate") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # As in kubectl, what the user chose to trust need not be a root: it may be the server's own certificate.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if settings.certificate:
        certificate, key = settings.certificate
        try:
            context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            why = "give a PEM certificate and its unencrypted key" if isinstance(error, ssl.SSLError) else ""
            raise Error(
                f"cannot use usercert {certificate} with userkey {key}: {why or error.strerror}"
            ) from None
    if settings.identity:
        _load_identity(context, settings.identity)
    return context


def _load_identity(context: ssl.SSLContext, identity: bytes) -> None:
    """Load an inline certificate and key.

    Python takes a key only from a file, so this writes a private one and removes it at once.
    """
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "identity.pem")).write_bytes(identity)
        try:
            context.load_cert_chain(file, password="")
        except OSError:
            raise Error("your client certificate and key are not a matching, unencrypted PEM pair") from None


class _Connection(http.client.HTTPConnection):
    """A TLS connection that, unlike HTTPSConnection, can verify another name and can go through SOCKS."""

    default_port = 443

    def __init__(self, host: str, port: int, context: ssl.SSLContext, settings: Settings) -> None:
        self._tls, self._server_name = context, settings.server_name or host
        # As in kubectl, a kubeconfig's own proxy is used for every host, whatever $NO_PROXY says.
        self._proxy_source = "the kubeconfig's proxy-url" if settings.proxy_url else "$HTTPS_PROXY"
        self._proxy = proxy = (
            _parse_proxy_address(settings.proxy_url, self._proxy_source)
            if settings.proxy_url
            else web_proxy(host, port, os.environ)
        )
        if not (proxy and proxy.scheme == "http"):
            super().__init__(host, port, timeout=_CONNECT_SECONDS)
            return
        super().__init__(proxy.hostname or "", proxy.port or 80, timeout=_CONNECT_SECONDS)
        headers = {"Host": f"[{host}]:{port}" if ":" in host else f"{host}:{port}"}
        if proxy.username:
            pair = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
            headers["Proxy-Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        self.set_tunnel(host, port, headers)

    def connect(self) -> None:
        try:
            if self._proxy and self._proxy.scheme != "http":
                self.sock = _connect_through_socks(self._proxy, self.host, self.port)
            else:
                super().connect()
            self.sock = self._tls.wrap_socket(self.sock, server_hostname=self._server_name)
        except OSError as error:
            self.close()
            if self._proxy and not isinstance(error, ssl.SSLError):
                way = f"through {self._proxy_source}, {self._proxy.hostname}"
                raise OSError(0, f"{error.strerror or error} ({way})") from None
            raise


def dial(host: str, port: int, context: ssl.SSLContext, settings: Settings) -> http.client.HTTPConnection:
    connection = _Connection(host, port, context, settings)
    connection.connect()
    return connection


def _connect_through_socks(proxy: SplitResult, host: str, port: int) -> socket.socket:
    from python_socks import ProxyError, ProxyType
    from python_socks.sync import Proxy

    user, password = (unquote(part) if part else None for part in (proxy.username, proxy.password))
    try:
        server = Proxy(ProxyType.SOCKS5, proxy.hostname or "", proxy.port or 1080, user, password, rdns=True)
        return server.connect(host, port, _CONNECT_SECONDS)
    except ProxyError as error:
        raise OSError(0, str(error)) from None


def web_proxy(host: str, port: int, environment: Mapping[str, str]) -> SplitResult | None:
    """Choose a web proxy as kubectl does.

    urllib would miss CIDR ranges, and would use a proxy for loopback.
    """
    address = (environment.get("HTTPS_PROXY") or environment.get("https_proxy") or "").strip()
    exempt = environment.get("NO_PROXY") or environment.get("no_proxy") or ""
    rules = ["localhost", "127.0.0.0/8", "::1", *exempt.lower().replace(",", " ").split()]
    if not address or any(_is_exempt(rule, host, port) for rule in rules):
        return None
    return _parse_proxy_address(address, "$HTTPS_PROXY")


def _parse_proxy_address(text: str, source: str) -> SplitResult:
    with contextlib.suppress(ValueError):
        url = urlsplit(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "socks5", "socks5h") and url.hostname and url.port != 0:
            return url
    raise Error(
        f"{source} must be of the form http://[USER:PASSWORD@]HOST[:PORT], or the same with socks5://"
    )


def _is_exempt(rule: str, host: str, port: int) -> bool:
    """Say whether one entry of $NO_PROXY covers this host and port."""
    if rule.count(":") == 1 or "]:" in rule:
        rule = rule.removesuffix(f":{port}")
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(rule.strip("[]"), strict=False)
    if rule.startswith((".", "*.")):
        return host.endswith(rule.removeprefix("*"))
    return rule in ("*", host) or host.endswith(f".{rule}")
