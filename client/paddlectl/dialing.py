"""Opening a TLS connection: which certificates to trust and to present, and which web proxy to go through."""

import base64
import contextlib
import http.client
import ipaddress
import os
import ssl
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from paddlectl.errors import Failure
from paddlectl.settings import Settings

_CONNECT_SECONDS = 10


def tls_context(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cadata=settings.ca)
    except (ssl.SSLError, TypeError, ValueError):
        raise Failure("the CA in your settings is not a PEM certificate") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # As in kubectl, what the user chose to trust need not be a root: it may be the server's own certificate.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if settings.certificate:
        certificate, key = settings.certificate
        try:
            context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            why = "give a PEM certificate and its unencrypted key" if isinstance(error, ssl.SSLError) else ""
            raise Failure(
                f"cannot use usercert {certificate} with userkey {key}: {why or error.strerror}"
            ) from None
    if settings.identity:
        _present(context, settings.identity)
    return context


def _present(context: ssl.SSLContext, identity: bytes) -> None:
    """Python loads a key only from a file. This one's folder is private, and is gone at once."""
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "identity.pem")).write_bytes(identity)
        try:
            context.load_cert_chain(file, password="")
        except OSError:
            raise Failure(
                "your client certificate and key are not a matching, unencrypted PEM pair"
            ) from None


def dial(host: str, port: int, context: ssl.SSLContext) -> http.client.HTTPSConnection:
    proxy = web_proxy(host, port, os.environ)
    first = (proxy.hostname or "", proxy.port or 80) if proxy else (host, port)
    connection = http.client.HTTPSConnection(*first, context=context, timeout=_CONNECT_SECONDS)
    if proxy:
        headers = {"Host": f"[{host}]:{port}" if ":" in host else f"{host}:{port}"}
        if proxy.username:
            pair = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
            headers["Proxy-Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        connection.set_tunnel(host, port, headers)
    try:
        connection.connect()
    except OSError as error:
        connection.close()
        if proxy and not isinstance(error, ssl.SSLError):
            raise OSError(0, f"{error.strerror or error} (through $HTTPS_PROXY, {first[0]})") from None
        raise
    return connection


def web_proxy(host: str, port: int, environment: Mapping[str, str]) -> SplitResult | None:
    """As kubectl chooses, so that both take one road. urllib would miss CIDR ranges, and proxy loopback."""
    chosen = (environment.get("HTTPS_PROXY") or environment.get("https_proxy") or "").strip()
    exempt = environment.get("NO_PROXY") or environment.get("no_proxy") or ""
    rules = ["localhost", "127.0.0.0/8", "::1", *exempt.lower().replace(",", " ").split()]
    if not chosen or any(_covers(rule, host, port) for rule in rules):
        return None
    with contextlib.suppress(ValueError):
        url = urlsplit(chosen if "://" in chosen else f"http://{chosen}")
        if url.scheme == "http" and url.hostname and url.port != 0:
            return url
    raise Failure("$HTTPS_PROXY must be of the form http://[USER:PASSWORD@]HOST[:PORT]")


def _covers(rule: str, host: str, port: int) -> bool:
    if rule.count(":") == 1 or "]:" in rule:
        rule = rule.removesuffix(f":{port}")
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(rule.strip("[]"), strict=False)
    if rule.startswith((".", "*.")):
        return host.endswith(rule.removeprefix("*"))
    return rule in ("*", host) or host.endswith(f".{rule}")
