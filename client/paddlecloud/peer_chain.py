"""Reads the certificate chain that a server presented, for which Python has no public method before 3.13.

The user may pin any certificate of the chain, and `getpeercert` gives only the first. This is the client's
one use of a private attribute. It runs only on Python 3.11 and 3.12, whose `ssl` modules get no new features.
"""

import ssl
from typing import Any


def read(connection: Any) -> list[bytes]:
    """Return the unverified chain of an `ssl.SSLSocket` as DER, with the server's own certificate first."""
    if hasattr(connection, "get_unverified_chain"):
        return list(connection.get_unverified_chain())
    chain = connection._sslobj.get_unverified_chain()
    return [ssl.PEM_cert_to_DER_cert(certificate.public_bytes()) for certificate in chain]
