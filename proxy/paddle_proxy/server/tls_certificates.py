"""The TLS context for new connections, built anew whenever its files change."""

import asyncio
import logging
import ssl
from collections.abc import Callable, Sequence
from pathlib import Path

import click
from cryptography import x509

from paddle_proxy.base import metrics

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1


class Certificates:
    """`files` are all that `build` reads, the certificate first. `build` raises if they do not fit."""

    def __init__(self, build: Callable[[], ssl.SSLContext], files: Sequence[Path]) -> None:
        self._build = build
        self._files = files
        self._seen = self._contents()
        self.current = self._load(self._seen)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await asyncio.to_thread(self.refresh)

    def refresh(self) -> None:
        """Compares contents: Kubernetes swaps a link above the files, and a copy may keep their times."""
        if (contents := self._contents()) == self._seen:
            return
        self._seen = contents
        try:
            self.current = self._load(contents)
        except click.ClickException as error:
            logger.warning("keeping the certificate in use: %s", error.message)
        else:
            logger.info("loaded the new certificate in %s", self._files[0])

    def _load(self, contents: Sequence[bytes]) -> ssl.SSLContext:
        # A new context, since a load that fails half-way spoils the one that it was made on.
        context = self._build()
        try:
            if contents[0].count(b"-----BEGIN") != contents[0].count(b"-----END"):
                raise ValueError
            leaf = x509.load_pem_x509_certificates(contents[0])[0]
        except ValueError:
            raise click.ClickException(f"{self._files[0]} is not a whole PEM certificate chain") from None
        metrics.CERTIFICATE.set(leaf.not_valid_after_utc.timestamp())
        return context

    def _contents(self) -> list[bytes]:
        try:
            return [file.read_bytes() for file in self._files]
        except OSError:
            return [b""]
