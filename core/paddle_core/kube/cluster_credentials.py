"""Credentials for the cluster, from a kubeconfig or the pod's ServiceAccount.

They are reread as they rotate.
"""

import asyncio
import logging
import os
import re
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path

from kubernetes.aio import config
from kubernetes.aio.client import Configuration

logger = logging.getLogger(__name__)

# client-go reads a token file again every minute.
REFRESH_SECONDS = 60
# After a 401 the credentials are read again, but no more often than this, since an exec plugin may be slow.
RETRY_SECONDS = 1


class CredentialsError(Exception):
    """The credentials cannot be read. The message never holds them."""


@dataclass(frozen=True)
class Access:
    """The API server's address, and all that is needed to authenticate to it."""

    server: str
    tls: ssl.SSLContext
    server_name: str | None
    authorization: str = field(repr=False)


class Credentials:
    def __init__(self, kubeconfig: Path | None) -> None:
        """With no `kubeconfig`, use $KUBECONFIG, else the pod's ServiceAccount, else ~/.kube/config."""
        self._kubeconfig = str(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
        if not self._kubeconfig and "KUBERNETES_SERVICE_HOST" not in os.environ:
            self._kubeconfig = str(Path.home() / ".kube" / "config")
        self._access: Access | None = None
        self._tls_inputs: object = None
        self._had_identity = False
        self._read_at = 0.0
        self._lock = asyncio.Lock()

    async def get(self, max_age: float = REFRESH_SECONDS) -> Access:
        if self._access and time.monotonic() - self._read_at < max_age:
            return self._access
        async with self._lock:
            if self._access and time.monotonic() - self._read_at < max_age:
                return self._access
            return await self._refresh()

    async def renew(self, refused: Access) -> Access:
        """Read the credentials again after a 401.

        They may have rotated just after the last read, so this waits until another read is allowed.
        """
        asked_at = time.monotonic()
        async with self._lock:
            if self._access and (self._access != refused or self._read_at > asked_at):
                return self._access
            await asyncio.sleep(max(0, self._read_at + RETRY_SECONDS - time.monotonic()))
            return await self._refresh()

    async def _refresh(self) -> Access:
        try:
            self._access = await self._read()
        except CredentialsError as error:
            # A file caught half written must not take a running server down.
            if not self._access:
                raise
            logger.warning("keeping the credentials in use: %s", error)
        self._read_at = time.monotonic()
        return self._access

    async def _read(self) -> Access:
        settings = Configuration()
        # The default host is http://localhost, and a kubeconfig with no server would send the token there.
        settings.host = ""
        source = self._kubeconfig or "the pod's ServiceAccount"
        try:
            if self._kubeconfig:
                if not any(Path(path).expanduser().is_file() for path in self._kubeconfig.split(os.pathsep)):
                    raise FileNotFoundError("there is no such file")
                await config.load_kube_config(
                    self._kubeconfig, client_configuration=settings, persist_config=False
                )
            else:
                config.load_incluster_config(settings, try_refresh_token=False)
            authorization = settings.api_key.get("BearerToken", "").strip()
            has_identity = bool(authorization or settings.cert_file)
            if not settings.host.startswith(("https://", "http://")):
                raise config.ConfigException("it names no server that starts with https://")
            if authorization and not re.fullmatch(r"[!-~]+ [!-~]+", authorization):
                raise config.ConfigException("the token is empty or is not one word")
            # Without an identity the answers would be 403, and only a 401 makes us read the file again.
            if self._had_identity and not has_identity:
                raise config.ConfigException("it no longer gives a token or a certificate")
            tls = self._build_tls_context(settings)
        except (config.ConfigException, OSError) as error:
            # The loader names an entry of the file by printing all of it, token included.
            reason = re.sub(r" in [^{]*\{.*", "", str(error), flags=re.DOTALL).partition("{")[0]
            raise CredentialsError(f"cannot read cluster credentials from {source}: {reason}") from None
        except Exception as error:
            # The text of a parser's error would quote the file, and so perhaps the token.
            raise CredentialsError(f"{source} is not a valid kubeconfig ({type(error).__name__})") from None
        self._had_identity = has_identity
        return Access(settings.host, tls, settings.tls_server_name, authorization)

    def _build_tls_context(self, settings: Configuration) -> ssl.SSLContext:
        """Return the context in use if its inputs are unchanged, since connections are pooled by context."""
        files = (settings.ssl_ca_cert, settings.cert_file, settings.key_file)
        inputs = (settings.verify_ssl, *(file and Path(file).read_bytes() for file in files))
        if self._access and inputs == self._tls_inputs:
            return self._access.tls
        context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        # Python 3.13 turned this on, and the CAs of many running clusters do not meet it.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not settings.verify_ssl:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file)
        self._tls_inputs = inputs
        return context
