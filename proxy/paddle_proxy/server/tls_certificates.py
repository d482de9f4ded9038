"""The TLS context for new connections, which is rebuilt whenever its files change."""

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
    """`files` lists what `build` reads, the certificate first. `build` raises if they are unusable."""

    def __init__(self, build: Callable[[], ssl.SSLContext], files: Sequence[Path]) -> None:
        self._build = build
        self._files = files
        self._last_contents = self._read_files()
        self.current = self._load(self._last_contents)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await asyncio.to_thread(self.refresh)

    def refresh(self) -> None:
        """Reload the files if their contents changed.

        Their times would not show it: Kubernetes swaps a link above the files, and a copy may keep them.
        """
        if (contents := self._read_files()) == self._last_contents:
            return
        self._last_contents = contents
        try:
            self.current = self._load(contents)
        except click.ClickException as error:
            logger.warning("keeping the certificate in use: %s", error.message)
        else:
            logger.info("loaded the new certificate in %s", self._files[0])

    def _load(self, contents: Sequence[bytes]) -> ssl.SSLContext:
        # The context is a new one, because a load that fails half-way would spoil the one in use.
        context = self._build()
        try:
            if contents[0].count(b"-----BEGIN") != contents[0].count(b"-----END"):
                raise ValueError
            leaf = x509.load_pem_x509_certificates(contents[0])[0]
        except ValueError:
            raise click.ClickException(f"{self._files[0]} is not a whole PEM certificate chain") from None
        metrics.CERTIFICATE.set(leaf.not_valid_after_utc.timestamp())
        return context

    def _read_files(self) -> list[bytes]:
        try:
            return [file.read_bytes() for file in self._files]
        except OSError:
            return [b""]
