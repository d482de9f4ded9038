"""What verified claims say about a person. They come from an ID token, from UserInfo, or from both."""

import dataclasses
import time
from typing import Any

from paddle_core.accounts import LAST_TIME
from paddle_proxy.base.identities import UNKNOWN_GROUPS, Identity, identity
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.oidc.provider_options import Provider

Claims = dict[str, Any]


def invalid(reason: str) -> Refusal:
    return Refusal(401, f"the ID token {reason}")


def are_incomplete(provider: Provider, claims: Claims) -> bool:
    """Return whether an ID token lacks a claim that the proxy reads, which UserInfo may then have."""
    wanted = [provider.username_claim, provider.groups_claim]
    if provider.username_claim == "email":
        wanted.append("email_verified")
    return any(claims.get(name) is None for name in wanted)


def merge(id_token: Claims, userinfo: Claims) -> Claims:
    """Fill the gaps of an ID token from UserInfo. An address that either calls unverified stays so."""
    if userinfo["sub"] != id_token["sub"]:
        raise Refusal(401, "your organisation's UserInfo is about someone other than the ID token's subject")
    merged = userinfo | {name: value for name, value in id_token.items() if value is not None}
    if _denies_email(id_token) or _denies_email(userinfo):
        return merged | {"email_verified": False}
    if "email_verified" not in id_token and userinfo.get("email") != merged.get("email"):
        # UserInfo vouches only for the address that it names.
        merged.pop("email_verified", None)
    return merged


def only_userinfo(userinfo: Claims) -> Claims:
    """Stand in for an ID token. UserInfo states no times, so it counts as new, and as good for an hour."""
    now = int(time.time())
    return userinfo | {"iat": now, "exp": now + 3600}


def read_identity(provider: Provider, claims: Claims) -> Identity:
    name = claims.get(provider.username_claim)
    if not isinstance(name, str):
        raise invalid(
            f'has no claim "{provider.username_claim}" to name you by; ask an admin to have it sent. '
            "If only UserInfo has it, sign in with `paddlectl login --sso`"
        )
    is_unproven = provider.require_verified_email and "email_verified" not in claims
    if provider.username_claim == "email" and (is_unproven or _denies_email(claims)):
        raise invalid("does not say that your e-mail address is verified")
    if not (claims["sub"] and isinstance(claims["sub"], str)):
        raise invalid('has an empty claim "sub"')
    groups = _read_groups(provider, claims)
    found = identity("oidc", name, groups or (), claims["exp"])
    is_unknown = groups is None and not provider.groups_optional
    return dataclasses.replace(
        found,
        user=dataclasses.replace(found.user, groups=(UNKNOWN_GROUPS,)) if is_unknown else found.user,
        issuer=provider.issuer,
        subject=claims["sub"],
        issued=min(max(int(claims.get("iat", 0)), 0), LAST_TIME - 1),
        domain=domain.lower() if isinstance(domain := claims.get("hd"), str) else "",
    )


def _denies_email(claims: Claims) -> bool:
    """As in Kubernetes, `email_verified` counts only if it is there. Some providers send it as text."""
    verified = claims.get("email_verified", True)
    return verified is not True and verified != "true"


def _read_groups(provider: Provider, claims: Claims) -> list[str] | None:
    """Return None if there is no claim. Groups that cannot be read are refused: one may have a deny."""
    name = provider.groups_claim
    if (groups := claims.get(name)) is None:
        distributed = claims.get("_claim_names")
        # Entra ID sends one or the other for a person whose groups do not fit.
        if (isinstance(distributed, dict) and name in distributed) or (
            name == "groups" and claims.get("hasgroups")
        ):
            raise invalid(
                "points elsewhere for your groups, perhaps because you are in too many; "
                "ask an admin to have them put in the token"
            )
        return None
    groups = [groups] if isinstance(groups, str) else groups
    if not isinstance(groups, list) or not all(isinstance(group, str) for group in groups):
        raise invalid(f'has a claim "{name}" that is not a list of names')
    return groups
