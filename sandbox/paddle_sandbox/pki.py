"""Creates CAs and certificates, with the extensions that strict X.509 verification requires."""

import ipaddress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# This is longer than anyone keeps a sandbox, so certificates never need rotating.
LIFETIME = timedelta(days=3650)
LOOPBACK = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("localhost")]


@dataclass(frozen=True)
class Pair:
    """A certificate and its private key, as PEM text."""

    certificate: str
    key: str


@dataclass(frozen=True)
class Subject:
    """Kubernetes reads `name` as the user and `group` as a group."""

    name: str
    group: str | None = None
    server: bool = False
    client: bool = False


def new_key() -> str:
    return (
        ec.generate_private_key(ec.SECP256R1())
        .private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        .decode()
    )


def new_authority(name: str) -> Pair:
    key = new_key()
    subject = _x509_name(Subject(name))
    return Pair(_sign(_builder(subject, key, authority=True).issuer_name(subject), key), key)


def issue(authority: Pair, subject: Subject) -> Pair:
    key = new_key()
    issuer = x509.load_pem_x509_certificate(authority.certificate.encode()).subject
    builder = _builder(_x509_name(subject), key, authority=False).issuer_name(issuer)
    usages = [ExtendedKeyUsageOID.CLIENT_AUTH] if subject.client else []
    if subject.server:
        usages.append(ExtendedKeyUsageOID.SERVER_AUTH)
        builder = builder.add_extension(x509.SubjectAlternativeName(LOOPBACK), critical=False)
    return Pair(
        _sign(builder.add_extension(x509.ExtendedKeyUsage(usages), critical=False), authority.key), key
    )


def _x509_name(subject: Subject) -> x509.Name:
    group = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, subject.group)] if subject.group else []
    return x509.Name([*group, x509.NameAttribute(NameOID.COMMON_NAME, subject.name)])


def _load_key(key: str) -> ec.EllipticCurvePrivateKey:
    loaded = serialization.load_pem_private_key(key.encode(), password=None)
    assert isinstance(loaded, ec.EllipticCurvePrivateKey)
    return loaded


def _builder(subject: x509.Name, key: str, *, authority: bool) -> x509.CertificateBuilder:
    public_key = _load_key(key).public_key()
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=authority,
        crl_sign=authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(public_key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))  # This allows for the clock being set back.
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.BasicConstraints(ca=authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), critical=False)
    )


def _sign(builder: x509.CertificateBuilder, issuer_key: str) -> str:
    key = _load_key(issuer_key)
    identifier = x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())
    certificate = builder.add_extension(identifier, critical=False).sign(key, hashes.SHA256())
    return certificate.public_bytes(serialization.Encoding.PEM).decode()
