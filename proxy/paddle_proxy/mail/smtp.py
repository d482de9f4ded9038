"""Mail, by SMTP. A message may hold a key, so neither it nor the server's words about it are logged."""

import asyncio
import logging
import re
import smtplib
import ssl
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from pathlib import Path
from typing import Any

from paddle_core.kube.api import ApiError, UnreachableError
from paddle_core.problems import quote
from paddle_proxy.base.refusals import Refusal

logger = logging.getLogger(__name__)

# By scheme: STARTTLS, TLS from the start, and no TLS at all.
PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 25}
SECONDS = 15
MAX_WAITING = 100

# Narrower than the standard. `%` and `!` would route a message on to another domain.
_ADDRESS = re.compile(r"[\w'+][-\w.'+]{0,63}@[A-Za-z0-9][-A-Za-z0-9]*(\.[A-Za-z0-9][-A-Za-z0-9]*)+", re.ASCII)


def address(text: str) -> str:
    """One plain address, with its domain in lower case."""
    if len(text := text.strip()) > 254 or not _ADDRESS.fullmatch(text) or re.search(r"\.[.@]", text):
        raise Refusal(422, f"{quote(text)} is not an e-mail address such as ada@example.com")
    local, _, domain = text.partition("@")
    return f"{local}@{domain.lower()}"


@dataclass(frozen=True)
class Server:
    scheme: str
    host: str
    port: int
    tls: ssl.SSLContext
    user: str = ""
    # Read for each message, so that it can be rotated.
    password_file: Path | None = None


@dataclass(frozen=True)
class Mailer:
    server: Server
    sender: str
    _threads: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(2, "mail"))
    _errands: set[asyncio.Task[None]] = field(default_factory=set)

    async def send(self, to: str, subject: str, text: str) -> str:
        """Why the message was not sent; empty if the server took it."""
        message = EmailMessage()
        message["From"], message["To"], message["Subject"] = f"PaddleCloud <{self.sender}>", to, subject
        message["Date"], message["Auto-Submitted"] = formatdate(), "auto-generated"
        message["Message-ID"] = make_msgid(domain=self.sender.partition("@")[2])
        # A link must not be folded.
        message.set_content(text, cte="7bit")
        try:
            await asyncio.get_running_loop().run_in_executor(self._threads, self._deliver, message)
        except (OSError, ValueError) as error:
            fault = f"the mail server {self.server.host} {_reason(error)}"
            logger.error("cannot send mail: %s", fault)
            return fault
        return ""

    def later(self, errand: Coroutine[Any, Any, None]) -> None:
        """Runs it after the answer, whose timing would otherwise tell a stranger who has an account."""
        if len(self._errands) >= MAX_WAITING:
            errand.close()
            raise Refusal(503, "too much mail is waiting to be sent; try again later", retry_after=60)
        self._errands.add(task := asyncio.create_task(_logging_failure(errand)))
        task.add_done_callback(self._errands.discard)

    def _deliver(self, message: EmailMessage) -> None:
        server = self.server
        with (
            smtplib.SMTP_SSL(server.host, server.port, timeout=SECONDS, context=server.tls)
            if server.scheme == "smtps"
            else smtplib.SMTP(server.host, server.port, timeout=SECONDS)
        ) as connection:
            if server.scheme == "smtp":
                connection.starttls(context=server.tls)
            if server.password_file:
                connection.login(server.user, server.password_file.read_text("utf-8-sig").rstrip("\r\n"))
            connection.send_message(message)


async def _logging_failure(errand: Coroutine[Any, Any, None]) -> None:
    try:
        await errand
    except (ApiError, UnreachableError, Refusal) as error:
        logger.error("cannot prepare mail: %s", error)


def _reason(error: Exception) -> str:
    match error:
        case smtplib.SMTPAuthenticationError():
            return "does not accept the proxy's name and password"
        case smtplib.SMTPNotSupportedError():
            return "does not offer STARTTLS, or signing in"
        case smtplib.SMTPRecipientsRefused():
            return "refused the address"
        case smtplib.SMTPResponseException():
            return f"answered {error.smtp_code}"
        case ssl.SSLCertVerificationError():
            return f"has a certificate that is not trusted ({error.verify_message})"
    return f"cannot be used ({type(error).__name__})"
