"""A real SMTP server on loopback, which requires TLS and a password."""

import email
import email.policy
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from email.message import EmailMessage
from pathlib import Path
from typing import Any

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from paddle_sandbox import pki, ports
from tests.support.waiting import eventually

USER, PASSWORD, SENDER = "proxy@example.com", "the mail password", "paddle@example.com"
UNKNOWN = "nobody@example.com"


class Mailbox:
    def __init__(self, folder: Path, scheme: str, port: int) -> None:
        self.port, self.ca_file, self.password_file = port, folder / "mail-ca.crt", folder / "mail-password"
        self.letters: list[tuple[list[str], EmailMessage]] = []
        # For `paddle-proxy serve`.
        self.arguments = [
            f"--smtp-url={scheme}://{USER.replace('@', '%40')}@127.0.0.1:{port}",
            f"--smtp-password-file={self.password_file}",
            f"--smtp-ca-file={self.ca_file}",
            f"--mail-from={SENDER}",
        ]

    async def handle_RCPT(self, _: Any, __: Any, envelope: Any, address: str, ___: Any) -> str:
        if address == UNKNOWN:
            return "550 no such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _: Any, __: Any, envelope: Any) -> str:
        self.letters.append(
            (envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default))
        )
        return "250 OK"

    def of(self, address: str) -> list[str]:
        return [letter.get_content() for to, letter in self.letters if to == [address]]

    def link(self, address: str, number: int = 1) -> str:
        """Waits for the `number`th message to that address, and returns the first link in it."""
        return re.search(r"https://\S+", eventually(lambda: self.of(address)[number - 1 :])[0])[0]


@contextmanager
def running(folder: Path, scheme: str = "smtp") -> Iterator[Mailbox]:
    mailbox = Mailbox(folder, scheme, ports.choose(None, ()))
    authority = pki.new_authority("test mail")
    pair = pki.issue(authority, pki.Subject("mail", server=True))
    mailbox.ca_file.write_text(authority.certificate)
    mailbox.password_file.write_text(f"\ufeff{PASSWORD}\r\n", newline="")
    (folder / "mail.pem").write_text(pair.certificate + pair.key)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "mail.pem")

    def check(*given: Any) -> AuthResult:
        return AuthResult(success=tuple(given[-1]) == (USER.encode(), PASSWORD.encode()), handled=False)

    options = {
        "smtp": {"tls_context": tls, "require_starttls": True, "auth_required": True},
        "smtps": {"ssl_context": tls, "auth_require_tls": False},
        "smtp+plain": {},
    }[scheme]
    server = Controller(
        mailbox, "127.0.0.1", mailbox.port, authenticator=check, server_hostname="mail", **options
    )
    server.start()
    try:
        yield mailbox
    finally:
        server.stop()
