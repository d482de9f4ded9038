"""Deciding whether a server is the one that the user means, before any secret goes to it."""

import dataclasses
import hashlib
import re
import ssl
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from paddlectl import local_files, prompts, terminal, transport
from paddlectl.errors import Failure, Unreachable
from paddlectl.http_client import failures
from paddlectl.settings import Settings

# OpenSSL's codes for a chain that leads to no CA of ours. Trusting more mends no other fault.
_UNKNOWN_ISSUER = (2, 7, 18, 19, 20, 21)
_PEM = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def establish(settings: Settings, ca_file: Path | None, fingerprint: str | None) -> Settings:
    """The settings, with a CA under which a handshake has just succeeded."""
    if ca_file:
        # Only the certificates: a bundle may hold a private key as well.
        ca = "".join(f"{block}\n" for block in _PEM.findall(local_files.read(ca_file).text))
        if not ca:
            raise Failure(f"{ca_file} holds no PEM certificate")
    elif fingerprint is not None:
        ca = _pinned(settings, fingerprint)
    elif _is_trusted(settings):
        return settings
    else:
        ca = _confirmed(settings)
    settings = dataclasses.replace(settings, ca=ca)
    with failures(settings.server):
        _handshake(settings, transport.tls_context(settings))
    return settings


def fingerprint_of(der: bytes) -> str:
    """As `openssl x509 -fingerprint -sha256` prints it."""
    return hashlib.sha256(der).digest().hex(":").upper()


def _is_trusted(settings: Settings) -> bool:
    with failures(settings.server):
        try:
            _handshake(settings, transport.tls_context(settings))
        except ssl.SSLCertVerificationError as error:
            if error.verify_code in _UNKNOWN_ISSUER:
                return False
            raise
    return True


def _pinned(settings: Settings, fingerprint: str) -> str:
    digits = re.sub(r"^sha-?256( fingerprint)?|[:=\s]", "", fingerprint.strip().lower())
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise click.BadParameter("give all 64 hex digits of a SHA-256", param_hint="--fingerprint")
    for der in _presented(settings):
        if hashlib.sha256(der).hexdigest() == digits:
            return ssl.DER_cert_to_PEM_cert(der)
    raise Unreachable(
        f"{settings.server} presents no certificate with that fingerprint, so nothing was sent to it;"
        " if it is your CA's, and the server leaves the CA out of its chain, use --ca-file"
    )


def _confirmed(settings: Settings) -> str:
    der = _presented(settings)[-1]
    if settings.ca:
        terminal.warn(
            "this is not the certificate that you trusted before; someone may be posing as the server"
        )
    terminal.note(f"No CA that this machine trusts has signed the certificate of {settings.server}.")
    terminal.note(f"SHA-256 fingerprint: {fingerprint_of(der)}")
    if not prompts.on_terminal():
        raise Unreachable("nothing was sent; ask your admin for a --ca-file or a --fingerprint")
    if prompts.ask("Is that the fingerprint that your admin gave you? [y/N]").lower() not in ("y", "yes"):
        raise Failure("nothing was sent")
    return ssl.DER_cert_to_PEM_cert(der)


def _presented(settings: Settings) -> list[bytes]:
    """The server's chain, its own certificate first. It is unchecked, so only a handshake is sent."""
    context = transport.tls_context(settings)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with failures(settings.server):
        return _handshake(settings, context)


def _handshake(settings: Settings, context: ssl.SSLContext) -> list[bytes]:
    url = urlsplit(settings.server)
    with closing(transport.dial(url.hostname or "", url.port or 443, context, settings)) as connection:
        tls: Any = connection.sock
        if hasattr(tls, "get_unverified_chain"):
            return list(tls.get_unverified_chain())
        # Python 3.11 and 3.12 have it only here.
        return [ssl.PEM_cert_to_DER_cert(one.public_bytes()) for one in tls._sslobj.get_unverified_chain()]
