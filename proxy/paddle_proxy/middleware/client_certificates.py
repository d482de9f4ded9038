"""Client certificates. TLS has checked the chain; as in Kubernetes, CN is the name and each O a group."""

import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from paddle_proxy.base.identities import Identity, identity
from paddle_proxy.base.refusals import Refusal


def trust(context: ssl.SSLContext, authorities: Path) -> None:
    """Asks each client for a certificate, and accepts one from these CAs only. Sending none is fine."""
    try:
        context.load_verify_locations(authorities)
    except OSError:
        raise click.ClickException(f"{authorities} holds no PEM certificate of a CA") from None
    context.verify_mode = ssl.CERT_OPTIONAL
    # Naming an intermediate CA must not need its root, which would let in all of the root's other CAs.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN


def read(certificate: Mapping[str, Any]) -> Identity:
    """Takes what `getpeercert` gives."""
    fields = [field for part in certificate["subject"] for field in part]
    common = [value for key, value in fields if key == "commonName"]
    if len(common) != 1:
        raise Refusal(401, "the client certificate's subject must hold exactly one common name (CN)")
    groups = (value for key, value in fields if key == "organizationName")
    return identity("cert", common[0], groups, ssl.cert_time_to_seconds(certificate["notAfter"]))
