"""The check of the proxy's certificate. It is all that the client needs `cryptography` for."""

import base64
import contextlib
import ssl
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from paddle_core import names
from paddlecloud import transport
from paddlecloud.connection import UNTRUSTED, Object, translate_network_errors
from paddlecloud.errors import Unreachable
from paddlectl import terminal
from paddlectl.cluster.findings import Finding, fail, ok, warn
from paddlectl.cluster.survey import PROXY, Survey

_TLS_SECRET = "paddle-proxy-tls"
# This is under the 30 days that cert-manager leaves on a certificate of 90.
_NOTICE_SECONDS = 14 * 86_400
_RENEW = f"put a new certificate and its key in the Secret {_TLS_SECRET} in {names.SYSTEM_NAMESPACE}"


def certificate(survey: Survey) -> Iterator[Finding]:
    if secret := next((item for item in survey.secrets if item["metadata"]["name"] == _TLS_SECRET), None):
        yield stored_certificate(secret, time.time())
    elif survey.parts(PROXY, "Deployment"):
        yield fail(
            f"the Secret {_TLS_SECRET} is missing, so no proxy can start",
            f"`kubectl create secret tls {_TLS_SECRET} -n {names.SYSTEM_NAMESPACE} --cert FILE --key FILE`;"
            f" with cert-manager, see `kubectl describe certificate -n {names.SYSTEM_NAMESPACE}`",
        )
    # The certificate that users are shown may be an Ingress's.
    settings = survey.proxy.settings
    url = urlsplit(settings.server)
    try:
        with translate_network_errors(settings.server):
            connection = transport.dial(
                str(url.hostname), url.port or 443, transport.tls_context(settings), settings
            )
    except Unreachable as error:
        fix_address = "check the name's address, and the ingress or nodeport component"
        fix_trust = f"{_RENEW}; it must name {url.hostname}, and come from the CA in users' kubeconfigs"
        yield fail(error.message, fix_trust if error.reason == UNTRUSTED else fix_address)
        return
    with contextlib.closing(connection):
        assert isinstance(connection.sock, ssl.SSLSocket)
        shown = x509.load_der_x509_certificate(connection.sock.getpeercert(binary_form=True) or b"")
    yield _expiry(f"the one at {settings.server}", [shown], time.time())


def stored_certificate(secret: Object, now: float) -> Finding:
    what = f"the one in {_TLS_SECRET}"
    try:
        chain = x509.load_pem_x509_certificates(base64.b64decode(secret["data"]["tls.crt"]))
        key = serialization.load_pem_private_key(base64.b64decode(secret["data"]["tls.key"]), None)
    except (KeyError, TypeError, ValueError, UnsupportedAlgorithm):
        return fail(f"{_TLS_SECRET} holds no PEM certificate and unencrypted key", _RENEW)
    if key.public_key() != chain[0].public_key():
        return fail(f"{what} does not match the key beside it", _RENEW)
    return _expiry(what, chain, now)


def _expiry(what: str, chain: list[x509.Certificate], now: float) -> Finding:
    end = min(member.not_valid_after_utc for member in chain).timestamp()
    if end < now:
        return fail(f"{what} expired on {terminal.format_time(end)}", _RENEW)
    message = f"{what} expires on {terminal.format_time(end)}"
    return warn(message, _RENEW) if end < now + _NOTICE_SECONDS else ok(message)
