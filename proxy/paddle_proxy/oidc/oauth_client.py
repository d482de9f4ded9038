"""The proxy as one registered client of the issuer: its requests to the issuer's endpoints."""

import asyncio
import base64
import dataclasses
import logging
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote_plus

import aiohttp
from yarl import URL

from paddle_proxy.base.identities import Identity
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.oidc import claims, jwks
from paddle_proxy.oidc.id_tokens import Verifier
from paddle_proxy.oidc.provider_options import Provider, Registration

logger = logging.getLogger(__name__)

# The status and reason for each OAuth error code that is about the person's sign-in. Any other code is about
# how the client is set up.
_REFUSALS = {
    "authorization_pending": (400, "AuthorizationPending"),
    "slow_down": (400, "SlowDown"),
    "access_denied": (401, "AccessDenied"),
    "expired_token": (401, "ExpiredToken"),
    "invalid_grant": (401, "InvalidGrant"),
    # Entra ID has codes of its own.
    "authorization_declined": (401, "AccessDenied"),
    "bad_verification_code": (401, "InvalidGrant"),
    "consent_required": (401, "InvalidGrant"),
    "interaction_required": (401, "InvalidGrant"),
}


@dataclass(frozen=True)
class Grant:
    """Who signed in. `refresh_token` is empty if the issuer gave none."""

    identity: Identity
    refresh_token: str = dataclasses.field(repr=False)


def error_code(text: object) -> str:
    """Return the provider's error code if it is a plain one.

    Any other text is dropped. It might repeat the authorization code, and anyone can put text into a link.
    """
    return text if isinstance(text, str) and re.fullmatch(r"[a-z_]{1,40}", text) else "no reason given"


def is_https_url(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(r"https://[!-~]+", value) is not None


def misconfigured(fault: str) -> Refusal:
    return Refusal(502, f"your organisation's provider {fault}; tell an admin")


class OAuthClient:
    def __init__(self, provider: Provider, registration: Registration) -> None:
        self._provider = provider
        self._registration = registration
        self._verifier = Verifier(dataclasses.replace(provider, audiences=(registration.client_id,)))

    async def metadata(self) -> dict[str, Any]:
        """Return the issuer's discovery document."""
        try:
            await self._verifier.keys.current()
        except Refusal:
            raise _no_answer() from None
        return self._verifier.keys.metadata

    async def authorization_url(self, **parameters: str) -> str:
        """Return the URL at which a browser begins the code flow with PKCE."""
        query = {
            "response_type": "code",
            "client_id": self._registration.client_id,
            "code_challenge_method": "S256",
        }
        return str(URL(await self._endpoint("authorization_endpoint")).update_query(query | parameters))

    async def redeem(self, grant_type: str, nonce: str | None = None, **form: str) -> Grant:
        """Exchange a code or a refresh token at the token endpoint, and verify whose it is."""
        answer = await self.post("token_endpoint", grant_type=grant_type, **form)
        if isinstance(id_token := answer.get("id_token"), str):
            found = await self._verifier.verified_claims(id_token, nonce)
            if claims.are_incomplete(self._provider, found) and "userinfo_endpoint" in await self.metadata():
                found = claims.merge(found, await self._fetch_userinfo(answer))
        elif grant_type == "refresh_token":
            # OIDC Core 12.2 lets the answer to a refresh leave out the ID token.
            found = claims.only_userinfo(await self._fetch_userinfo(answer))
        else:
            raise misconfigured("sent no ID token")
        refresh_token = answer.get("refresh_token")
        return Grant(
            claims.read_identity(self._provider, found),
            refresh_token if isinstance(refresh_token, str) else "",
        )

    async def post(self, endpoint: str, **form: str) -> dict[str, Any]:
        """Post a form as this client to an endpoint of the discovery document, and return the answer."""
        fields, headers = await self._credentials()
        status, answer = await self._send("POST", endpoint, headers, form | fields)
        if status == 200:
            return answer
        code = error_code(answer.get("error"))
        if code not in _REFUSALS:
            client = self._registration.client_id
            logger.warning("the issuer's %s refused the client %s: %d, %s", endpoint, client, status, code)
            raise misconfigured(f'refused the client "{client}": {code}')
        status, reason = _REFUSALS[code]
        raise Refusal(status, f"your organisation did not confirm the sign-in: {code}", reason=reason)

    async def _fetch_userinfo(self, tokens: dict[str, Any]) -> dict[str, Any]:
        access_token = tokens.get("access_token")
        if not (isinstance(access_token, str) and re.fullmatch(r"[ -~]+", access_token)):
            raise misconfigured("sent no access token with which to read UserInfo")
        status, answer = await self._send(
            "GET", "userinfo_endpoint", {"Authorization": f"Bearer {access_token}"}
        )
        if status != 200:
            raise misconfigured(f"refused to give your UserInfo, with status {status}")
        if "sub" not in answer:
            raise misconfigured('sent UserInfo that is not plain JSON with a "sub"')
        return answer

    async def _send(
        self, method: str, endpoint: str, headers: dict[str, str], form: dict[str, str] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Return the status, and the JSON object if the body is one."""
        url = await self._endpoint(endpoint)
        try:
            async with (
                asyncio.timeout(jwks.FETCH_SECONDS),
                aiohttp.ClientSession() as session,
                session.request(
                    method, url, data=form, headers=headers, ssl=self._provider.tls, allow_redirects=False
                ) as response,
            ):
                if response.status == 429 or response.status >= 500:
                    logger.warning("the issuer's %s answered %d", endpoint, response.status)
                    raise _no_answer()
                try:
                    return response.status, await jwks.read_object(response)
                except (jwks.IssuerError, ValueError):
                    return response.status, {}
        except (aiohttp.ClientError, OSError, ValueError) as error:
            logger.warning("cannot reach the issuer's %s (%s)", endpoint, type(error).__name__)
            raise _no_answer() from None

    async def _credentials(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return the form fields and the headers that authenticate this client.

        The secret is read each time, so that it can be rotated.
        """
        client_id, secret_file = self._registration.client_id, self._registration.secret_file
        if secret_file is None:
            return {"client_id": client_id}, {}
        try:
            secret = secret_file.read_text("utf-8-sig").strip()
        except (OSError, ValueError) as error:
            logger.error("cannot read %s (%s)", secret_file, type(error).__name__)
            raise Refusal(503, "the proxy cannot read its client secret; tell an admin") from None
        methods = (await self.metadata()).get("token_endpoint_auth_methods_supported")
        if isinstance(methods, list) and "client_secret_post" in methods:
            return {"client_id": client_id, "client_secret": secret}, {}
        pair = f"{quote_plus(client_id)}:{quote_plus(secret)}"
        return {}, {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}

    async def _endpoint(self, name: str) -> str:
        url = (await self.metadata()).get(name)
        if not is_https_url(url):
            raise misconfigured(f"names no https:// {name}")
        return str(url)


def _no_answer() -> Refusal:
    return Refusal(
        503, "your organisation's sign-in does not answer; try again shortly", retry_after=jwks.PAUSE_SECONDS
    )
