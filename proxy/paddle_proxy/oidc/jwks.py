"""The issuer's signing keys, which are found by discovery and fetched again as they rotate."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
import jwt
import orjson

from paddle_proxy.base.refusals import Refusal
from paddle_proxy.oidc.provider_options import Provider

logger = logging.getLogger(__name__)

# Keys are fetched again after this long, so a key that the issuer withdraws is trusted until then.
FRESH_SECONDS = 300
# While the issuer is down, the last keys that were fetched are used for this long.
STALE_SECONDS = 3600
# Anyone can send a token with an unknown key, so fetches are rate limited to a burst, then one per pause.
BURST, PAUSE_SECONDS = 3, 10
FETCH_SECONDS = 5
MAX_BYTES = 256 * 1024
MAX_KEYS = 64

_MIN_RSA_BITS = 2048
# The algorithms for each key type and curve. None of them is symmetric, because with HS256 the public key
# would serve as the secret.
_ALGORITHMS = {
    ("RSA", None): ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    ("EC", "P-256"): ("ES256",),
    ("EC", "P-384"): ("ES384",),
    ("EC", "P-521"): ("ES512",),
    ("OKP", "Ed25519"): ("EdDSA",),
}
ALGORITHMS = tuple(name for names in _ALGORITHMS.values() for name in names)


@dataclass(frozen=True)
class Key:
    id: object
    algorithms: tuple[str, ...]
    public: Any


class IssuerError(Exception):
    """The issuer's answer cannot be used."""


class KeySet:
    def __init__(self, provider: Provider, clock: Callable[[], float] = time.monotonic) -> None:
        # The discovery document, which also names the endpoints of the code flow.
        self.metadata: dict[str, Any] = {}
        self.failing = False
        self._provider = provider
        self._clock = clock
        self._keys: list[Key] = []
        self._fetched_at = self._next_fetch_due = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    async def current(self) -> list[Key]:
        age = self._clock() - self._fetched_at
        if self.failing and FRESH_SECONDS <= age < STALE_SECONDS:
            # The issuer is known to be down, so the request does not wait for the fetch.
            self._start_fetch()
        elif age >= FRESH_SECONDS:
            return await self.refreshed()
        return self._keys

    async def refreshed(self) -> list[Key]:
        """Fetch the keys if the rate limit allows, and return them.

        Callers share one fetch, which goes on if a caller is cancelled.
        """
        if fetching := self._start_fetch():
            await asyncio.shield(fetching)
        if self._clock() - self._fetched_at >= STALE_SECONDS:
            raise unreachable()
        return self._keys

    def _start_fetch(self) -> asyncio.Task[None] | None:
        if self._fetching and not self._fetching.done():
            return self._fetching
        now = self._clock()
        if self._next_fetch_due - now > (BURST - 1) * PAUSE_SECONDS:
            return None
        self._next_fetch_due = max(self._next_fetch_due, now) + PAUSE_SECONDS
        self._fetching = asyncio.create_task(self._fetch())
        return self._fetching

    async def _fetch(self) -> None:
        issuer = self._provider.issuer
        try:
            async with asyncio.timeout(FETCH_SECONDS), aiohttp.ClientSession() as session:
                metadata = await self._get(session, f"{issuer.rstrip('/')}/.well-known/openid-configuration")
                if metadata.get("issuer") != issuer:
                    raise IssuerError(f"it calls itself {metadata.get('issuer')!r:.200}")
                if not str(metadata.get("jwks_uri")).startswith("https://"):
                    raise IssuerError("its jwks_uri does not start with https://")
                listed = (await self._get(session, metadata["jwks_uri"])).get("keys")
            if not isinstance(listed, list) or len(listed) > MAX_KEYS:
                raise IssuerError(f"its key set is not a list of at most {MAX_KEYS} keys")
        except (IssuerError, aiohttp.ClientError, OSError, ValueError) as error:
            logger.warning("cannot fetch the keys of %s: %s", issuer, str(error) or "it took too long")
            self.failing = True
            return
        self._keys = list(_read_usable_keys(listed))
        self.metadata, self._fetched_at, self.failing = metadata, self._clock(), False
        if not self._keys:
            logger.warning("%s lists no usable signing key, so all of its tokens are refused", issuer)

    async def _get(self, session: aiohttp.ClientSession, url: str) -> dict[str, Any]:
        async with session.get(url, ssl=self._provider.tls, allow_redirects=False) as response:
            if response.status != 200:
                raise IssuerError(f"{url!r:.200} answered {response.status}")
            return await read_object(response)


async def read_object(response: aiohttp.ClientResponse) -> dict[str, Any]:
    data, url = bytearray(), str(response.url)
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > MAX_BYTES:
            raise IssuerError(f"{url!r:.200} is larger than {MAX_BYTES // 1024} KiB")
    if not isinstance(value := orjson.loads(data), dict):
        raise IssuerError(f"{url!r:.200} is not a JSON object")
    return value


def unreachable() -> Refusal:
    return Refusal(
        503,
        "the ID token cannot be checked, as its issuer's keys cannot be fetched; try again shortly",
        retry_after=PAUSE_SECONDS,
    )


def _read_usable_keys(listed: list[Any]) -> Iterator[Key]:
    """Yield the signing keys. Skip any that is broken, weak, private or meant for encryption."""
    for entry in listed:
        with suppress(jwt.PyJWTError, LookupError, TypeError, ValueError, AttributeError):
            family = _ALGORITHMS[entry["kty"], entry.get("crv")]
            algorithms = tuple(name for name in family if entry.get("alg", name) == name)
            public = jwt.PyJWK(entry, algorithms[0]).key
            weak = entry["kty"] == "RSA" and public.key_size < _MIN_RSA_BITS
            if entry.get("use", "sig") == "sig" and "d" not in entry and not weak:
                yield Key(entry.get("kid"), algorithms, public)
