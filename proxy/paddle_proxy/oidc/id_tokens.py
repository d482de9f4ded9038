"""Verifies an OIDC ID token, whether it came as a bearer token or at the end of the code flow."""

import hmac
import time
from collections.abc import Callable
from typing import Any

import jwt

from paddle_proxy.base.identities import Identity
from paddle_proxy.oidc import jwks
from paddle_proxy.oidc.claims import Claims, invalid, read_identity
from paddle_proxy.oidc.jwks import Key, KeySet
from paddle_proxy.oidc.provider_options import Provider

# The issuer's clock may run this far ahead of ours. A token's expiry gets no such grace.
SKEW_SECONDS = 60

_EXPIRED = "has expired; sign in again with your organisation"


class Verifier:
    def __init__(self, provider: Provider, clock: Callable[[], float] = time.monotonic) -> None:
        self.provider = provider
        self.keys = KeySet(provider, clock)

    async def verify(self, text: str, nonce: str | None = None) -> Identity:
        """Return the identity that the token proves.

        A bad token is refused with a 401, and one that cannot be checked with a 503. Neither quotes the
        token.
        """
        return read_identity(self.provider, await self.verified_claims(text, nonce))

    async def verified_claims(self, text: str, nonce: str | None = None) -> Claims:
        header = self._check_header(text)
        claims = self._verify_claims(text, header, await self.keys.current())
        if claims is None:
            claims = self._verify_claims(text, header, await self.keys.refreshed())
        if claims is None:
            raise jwks.unreachable() if self.keys.failing else invalid("is signed by no key of its issuer")
        if nonce is not None and not hmac.compare_digest(ascii(claims.get("nonce")), ascii(nonce)):
            raise invalid("belongs to another sign-in")
        if type(claims["exp"]) not in (int, float):
            raise invalid("has a claim of the wrong type")
        if claims["exp"] <= time.time():
            raise invalid(_EXPIRED)
        return claims

    def _check_header(self, text: str) -> dict[str, Any]:
        """Return the header, after the checks that need no key and so cost the issuer nothing."""
        try:
            unchecked = jwt.decode_complete(text, options={"verify_signature": False})
        except (jwt.PyJWTError, ValueError, RecursionError):
            raise invalid("is not a well-formed JWT") from None
        header: dict[str, Any] = unchecked["header"]
        if header.get("alg") not in jwks.ALGORITHMS:
            raise invalid(f"must be signed with one of {', '.join(jwks.ALGORITHMS)}")
        if str(header.get("typ", "")).lower().endswith("+jwt"):
            raise invalid("is another kind of token, such as an access token; send the id_token")
        if unchecked["payload"].get("iss") != self.provider.issuer:
            raise invalid("is from an issuer that this proxy does not trust")
        return header

    def _verify_claims(self, text: str, header: dict[str, Any], keys: list[Key]) -> dict[str, Any] | None:
        """Return the verified claims, or None if none of the keys signed the token."""
        for key in keys:
            if header["alg"] not in key.algorithms or header.get("kid", key.id) != key.id:
                continue
            try:
                return jwt.decode(
                    text,
                    key.public,
                    key.algorithms,
                    {"require": ["exp", "sub", "aud"]},
                    audience=self.provider.audiences,
                    issuer=self.provider.issuer,
                    leeway=SKEW_SECONDS,
                )
            except jwt.InvalidSignatureError:
                continue
            except jwt.ExpiredSignatureError:
                raise invalid(_EXPIRED) from None
            except jwt.ImmatureSignatureError:
                raise invalid("is not valid yet; the issuer's clock or the proxy's is wrong") from None
            except jwt.InvalidAudienceError:
                raise invalid("is for another audience; ask an admin which client ID to use") from None
            except jwt.MissingRequiredClaimError as error:
                raise invalid(f'has no claim "{error.claim}"') from None
            except (jwt.PyJWTError, TypeError, ValueError, OverflowError):
                raise invalid("has a claim of the wrong type") from None
        return None
