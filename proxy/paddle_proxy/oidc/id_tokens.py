"""Verifies an OIDC ID token, whether it came as a bearer token or at the end of the code flow."""

import dataclasses
import hmac
import time
from collections.abc import Callable
from typing import Any

import jwt

from paddle_core.accounts import LAST_TIME
from paddle_proxy.base.identities import Identity, identity
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.oidc import jwks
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
        header = self._check_header(text)
        claims = self._verify_claims(text, header, await self.keys.current())
        if claims is None:
            claims = self._verify_claims(text, header, await self.keys.refreshed())
        if claims is None:
            raise jwks.unreachable() if self.keys.failing else _invalid("is signed by no key of its issuer")
        if nonce is not None and not hmac.compare_digest(ascii(claims.get("nonce")), ascii(nonce)):
            raise _invalid("belongs to another sign-in")
        return _read_identity(self.provider, claims)

    def _check_header(self, text: str) -> dict[str, Any]:
        """Return the header, after the checks that need no key and so cost the issuer nothing."""
        try:
            unchecked = jwt.decode_complete(text, options={"verify_signature": False})
        except (jwt.PyJWTError, ValueError, RecursionError):
            raise _invalid("is not a well-formed JWT") from None
        header: dict[str, Any] = unchecked["header"]
        if header.get("alg") not in jwks.ALGORITHMS:
            raise _invalid(f"must be signed with one of {', '.join(jwks.ALGORITHMS)}")
        if str(header.get("typ", "")).lower().endswith("+jwt"):
            raise _invalid("is another kind of token, such as an access token; send the id_token")
        if unchecked["payload"].get("iss") != self.provider.issuer:
            raise _invalid("is from an issuer that this proxy does not trust")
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
                raise _invalid(_EXPIRED) from None
            except jwt.ImmatureSignatureError:
                raise _invalid("is not valid yet; the issuer's clock or the proxy's is wrong") from None
            except jwt.InvalidAudienceError:
                raise _invalid("is for another audience; ask an admin which client ID to use") from None
            except jwt.MissingRequiredClaimError as error:
                raise _invalid(f'has no claim "{error.claim}"') from None
            except (jwt.PyJWTError, TypeError, ValueError, OverflowError):
                raise _invalid("has a claim of the wrong type") from None
        return None


def _read_identity(provider: Provider, claims: dict[str, Any]) -> Identity:
    name, groups = claims.get(provider.username_claim), claims.get(provider.groups_claim)
    if type(claims["exp"]) not in (int, float):
        raise _invalid("has a claim of the wrong type")
    if claims["exp"] <= time.time():
        raise _invalid(_EXPIRED)
    if not isinstance(name, str):
        raise _invalid(f'has no claim "{provider.username_claim}" to name you by; ask for its scope')
    if provider.username_claim == "email" and claims.get("email_verified") is not True:
        raise _invalid("does not say that your e-mail address is verified")
    # Distributed or malformed groups are refused. Reading them as "no groups" would bypass a deny rule.
    if (
        groups is None
        and isinstance(distributed := claims.get("_claim_names"), dict)
        and provider.groups_claim in distributed
    ):
        raise _invalid("points elsewhere for your groups; ask an admin to have them put in the token")
    groups = [] if groups is None else [groups] if isinstance(groups, str) else groups
    if not isinstance(groups, list) or not all(isinstance(group, str) for group in groups):
        raise _invalid(f'has a claim "{provider.groups_claim}" that is not a list of names')
    if not claims["sub"]:
        raise _invalid('has an empty claim "sub"')
    return dataclasses.replace(
        identity("oidc", name, groups, claims["exp"]),
        issuer=provider.issuer,
        subject=claims["sub"],
        issued=min(max(int(claims.get("iat", 0)), 0), LAST_TIME - 1),
        domain=domain.lower() if isinstance(domain := claims.get("hd"), str) else "",
    )


def _invalid(reason: str) -> Refusal:
    return Refusal(401, f"the ID token {reason}")
