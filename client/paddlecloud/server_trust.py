"""Decides whether a server is the one that the user means, before any secret is sent to it."""

import dataclasses
import hashlib
import re
import ssl
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from paddlecloud import peer_chain, text_files, transport
from paddlecloud.config.settings import Settings
from paddlecloud.connection import translate_network_errors
from paddlecloud.errors import Error, Unreachable

# These are OpenSSL's codes for a chain that leads to no trusted CA. Trusting more fixes no other fault.
_UNKNOWN_ISSUER = (2, 7, 18, 19, 20, 21)
_PEM = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def is_trusted(settings: Settings) -> bool:
    """Try a handshake. An unknown issuer gives False, and any other fault raises Unreachable."""
    with translate_network_errors(settings.server):
        try:
            _handshake(settings, transport.tls_context(settings))
        except ssl.SSLCertVerificationError as error:
            if error.verify_code in _UNKNOWN_ISSUER:
                return False
            raise
    return True


def trust(settings: Settings, ca: str) -> Settings:
    """Return the settings with this CA, once a handshake has succeeded under it."""
    settings = dataclasses.replace(settings, ca=ca)
    with translate_network_errors(settings.server):
        _handshake(settings, transport.tls_context(settings))
    return settings


def read_ca_file(file: Path) -> str:
    """Return only the certificates in a file, since a bundle may hold a private key as well."""
    if not (ca := "".join(f"{block}\n" for block in _PEM.findall(text_files.read(file).text))):
        raise Error(f"{file} holds no PEM certificate")
    return ca


def fingerprint_of(der: bytes) -> str:
    """Format a certificate's fingerprint as `openssl x509 -fingerprint -sha256` does."""
    return hashlib.sha256(der).digest().hex(":").upper()


def parse_fingerprint(text: str) -> bytes | None:
    """Accept the usual spellings of a SHA-256 fingerprint, and return None for any other text."""
    digits = re.sub(r"^sha-?256( fingerprint)?|[:=\s]", "", text.strip().lower())
    return bytes.fromhex(digits) if re.fullmatch("[0-9a-f]{64}", digits) else None


def find_pinned_certificate(settings: Settings, fingerprint: bytes) -> str:
    """Return the certificate in the server's chain that has this fingerprint, as PEM."""
    for der in fetch_chain(settings):
        if hashlib.sha256(der).digest() == fingerprint:
            return ssl.DER_cert_to_PEM_cert(der)
    raise Unreachable(
        f"{settings.server} presents no certificate with that fingerprint, so nothing was sent to it;"
        " if it is your CA's, and the server leaves the CA out of its chain, use --ca-file"
    )


def fetch_chain(settings: Settings) -> list[bytes]:
    """Return the server's chain, its own certificate first. It is unverified, so only a handshake is sent."""
    context = transport.tls_context(settings)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with translate_network_errors(settings.server):
        return _handshake(settings, context)


def _handshake(settings: Settings, context: ssl.SSLContext) -> list[bytes]:
    url = urlsplit(settings.server)
    with closing(transport.dial(url.hostname or "", url.port or 443, context, settings)) as connection:
        return peer_chain.read(connection.sock)
