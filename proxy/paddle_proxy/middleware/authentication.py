"""Authentication by bearer token, ID token, client certificate or the console's cookie."""

import hashlib
import ssl
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from paddle_core.accounts import Account, Token
from paddle_proxy.accounts import guests, sso_profiles, tokens
from paddle_proxy.accounts.account_store import AccountStore
from paddle_proxy.accounts.guests import GuestStore
from paddle_proxy.base import cookies
from paddle_proxy.base.identities import (
    Caller,
    ExternalUser,
    Identity,
    SsoAccess,
    groups_are_missing,
    has_unknown_groups,
    identity,
    subject_of,
)
from paddle_proxy.base.rate_limits import SourceThrottle
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.oidc.id_tokens import Verifier
from paddle_proxy.oidc.provider_options import Provider


class Authenticator:
    """Finds out who is calling. Authorization checks later that the credential is still in force."""

    def __init__(
        self, accounts: AccountStore, guest_store: GuestStore, provider: Provider | None, sso: SsoAccess
    ) -> None:
        self._sso = sso
        self._accounts = accounts
        self._guests = guest_store
        self._verifier = Verifier(provider) if provider else None
        # Another replica may have made a token so recently that the watch has not brought it yet. An unknown
        # token is therefore looked up in the API server, at a limited rate for each address.
        self._lookups = SourceThrottle(5, burst=20)

    async def by_token_or_certificate(self, request: web.BaseRequest) -> Caller:
        headers = request.headers.getall("Authorization", [])
        scheme, _, text = headers[0].partition(" ") if len(headers) == 1 else ("", "", "")
        if scheme.lower() != "bearer":
            if not headers and (caller := _by_certificate(request)):
                return caller
            raise Refusal(401, "send one bearer token; an admin gives you a kubeconfig that holds it")
        text = text.strip()
        if name := tokens.owner(text):
            if caller := await self._by_own_token(request, name, text):
                return caller
        elif self._verifier and text.count(".") == 2 and text.isascii() and not text.startswith("paddle."):
            return await self._by_id_token(await self._verifier.verify(text), text)
        raise Refusal(
            401, "the token is not valid, or was revoked; sign in again, or ask an admin for a new one"
        )

    async def by_cookie(self, request: web.BaseRequest) -> Caller:
        """Authenticate a request to the console, which takes no other credential."""
        text = cookies.get(request, cookies.SESSION)
        name = tokens.owner(text)
        if name and (caller := await self._by_own_token(request, name, text, tokens.FOR_CONSOLE)):
            return caller
        raise Refusal(401, "you are not signed in")

    async def _by_id_token(self, holder: Identity, text: str) -> Caller:
        """Find the holder's account, and record their groups in it if the token is the newest seen."""
        token = _describe_credential(holder, text.encode(), "ID token")
        if (account := self._accounts.of_person(holder.key)) is None:
            return Caller(holder.user.name, token, holder.user, person=holder.key)
        # A thin token must neither erase the groups on record nor pass for proof that they still hold.
        if has_unknown_groups(holder.user) and not has_unknown_groups(subject_of(account)):
            raise groups_are_missing()
        if not holder.issued:
            raise Refusal(401, 'the ID token has no claim "iat", so its groups may be out of date')

        def is_news(stored: Account) -> bool:
            return bool(stored.sso and stored.sso.key == holder.key and holder.issued > stored.sso.issued)

        def edit(latest: Account) -> Account:
            if not is_news(latest):
                return latest
            is_name_free = self._accounts.holder_of(holder.user.name) is None
            return sso_profiles.with_identity(latest, holder, self._sso, is_name_free=is_name_free)

        if is_news(account):
            await self._accounts.update(account.name, edit)
        return Caller(account.name, token, person=holder.key)

    async def _by_own_token(
        self, request: web.BaseRequest, name: str, text: str, purpose: str = ""
    ) -> Caller | None:
        if name.startswith(guests.PREFIX):
            guest = self._guests.all.get(name)
            is_known = guest and tokens.find(guest.keys, text, purpose)
            if not is_known and self._may_look_up(request):
                guest = await self._guests.fresh(name)
            if guest and (token := tokens.find(guest.keys, text, purpose)):
                return Caller(guest.who, token, ExternalUser(guest.who, guest.groups), name)
        elif token := await self._find_token(request, name, text, purpose):
            return Caller(name, token)
        return None

    async def _find_token(
        self, request: web.BaseRequest, name: str, text: str, purpose: str = ""
    ) -> Token | None:
        account = self._accounts.all.get(name)
        token = tokens.find(account.tokens, text, purpose) if account else None
        if token is None and self._may_look_up(request) and (account := await self._accounts.fresh(name)):
            token = tokens.find(account.tokens, text, purpose)
        return token

    def _may_look_up(self, request: web.BaseRequest) -> bool:
        return not self._lookups.take(request.remote or "")


def _by_certificate(request: web.BaseRequest) -> Caller | None:
    """TLS has already checked the certificate's chain."""
    tls = request.get_extra_info("ssl_object")
    if tls is None or not (certificate := tls.getpeercert()):
        return None
    # A browser presents its certificate for any site that asks it to call us, WebSockets included.
    if "Origin" in request.headers or request.headers.get("Sec-Fetch-Site", "none") != "none":
        raise Refusal(401, "a client certificate does not sign in a request that a web page made")
    holder = _read_certificate(certificate)
    token = _describe_credential(holder, tls.getpeercert(True), "client certificate")
    return Caller(holder.user.name, token, holder.user)


def _read_certificate(certificate: Mapping[str, Any]) -> Identity:
    """Read what `getpeercert` returns. As in Kubernetes, CN is the user's name and each O is a group."""
    fields = [field for part in certificate["subject"] for field in part]
    common_names = [value for key, value in fields if key == "commonName"]
    if len(common_names) != 1:
        raise Refusal(401, "the client certificate's subject must hold exactly one common name (CN)")
    groups = (value for key, value in fields if key == "organizationName")
    return identity("cert", common_names[0], groups, ssl.cert_time_to_seconds(certificate["notAfter"]))


def _describe_credential(holder: Identity, credential: bytes, kind: str) -> Token:
    return Token(hashlib.sha256(credential).hexdigest(), 0, holder.expires, kind)
