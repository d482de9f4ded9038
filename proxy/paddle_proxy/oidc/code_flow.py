"""The OIDC code flow, with PKCE: a browser goes to the provider, and comes back with a code."""

import asyncio
import base64
import dataclasses
import hashlib
import logging
import re
from pathlib import Path
from urllib.parse import quote_plus

import aiohttp
from yarl import URL

from paddle_proxy.base.identities import Identity
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.oidc import jwks
from paddle_proxy.oidc.id_tokens import Verifier
from paddle_proxy.oidc.provider_options import Provider

logger = logging.getLogger(__name__)

CALLBACK = "/console/oidc/callback"


def derive(secret: str, use: str) -> str:
    """Derive the state, the nonce or PKCE's verifier from the one secret that the browser's cookie holds."""
    return _digest(f"{use} {secret}")


def error_code(text: object) -> str:
    """Return the provider's error code if it is a plain one.

    Any other text is dropped. It might repeat the authorization code, and anyone can put text into a link.
    """
    return text if isinstance(text, str) and re.fullmatch(r"[a-z_]{1,40}", text) else "no reason given"


class Client:
    def __init__(
        self, provider: Provider, client_id: str, secret_file: Path | None, scope: str, public_url: str
    ) -> None:
        self._verifier = Verifier(dataclasses.replace(provider, audiences=(client_id,)))
        self._client_id = client_id
        self._kubelogin_client_id = provider.audiences[0]
        self._secret_file = secret_file
        self._scope = scope
        self._callback = public_url + CALLBACK

    async def start(self, secret: str) -> str:
        """Return the provider's URL to send the browser to."""
        query = {
            "response_type": "code",
            "client_id": self._client_id,
            "redirect_uri": self._callback,
            "scope": self._scope,
            "state": derive(secret, "state"),
            "nonce": derive(secret, "nonce"),
            "code_challenge": _digest(derive(secret, "verifier")),
            "code_challenge_method": "S256",
        }
        return str(URL(await self._endpoint("authorization_endpoint")).update_query(query))

    async def finish(self, secret: str, code: str) -> Identity:
        """Exchange the code for an ID token, and return the identity that the token proves."""
        endpoint, provider = await self._endpoint("token_endpoint"), self._verifier.provider
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": self._callback,
            "code_verifier": derive(secret, "verifier"),
        }
        try:
            credentials, headers = self._client_credentials()
            async with (
                asyncio.timeout(jwks.FETCH_SECONDS),
                aiohttp.ClientSession() as session,
                session.post(
                    endpoint,
                    data=form | credentials,
                    headers=headers,
                    ssl=provider.tls,
                    allow_redirects=False,
                ) as response,
            ):
                answer = await jwks.read_object(response)
        except (jwks.IssuerError, aiohttp.ClientError, OSError, ValueError) as error:
            logger.warning("cannot exchange a code at %s (%s)", provider.issuer, type(error).__name__)
            raise Refusal(503, "your organisation's sign-in does not answer; try again shortly") from None
        if response.status != 200 or not isinstance(token := answer.get("id_token"), str):
            raise Refusal(
                401, f"your organisation did not confirm the sign-in: {error_code(answer.get('error'))}"
            )
        return await self._verifier.verify(token, derive(secret, "nonce"))

    def plugin(self) -> dict[str, object]:
        """Return a kubeconfig's `exec` entry, which gets ID tokens with kubelogin. It holds no secret."""
        provider = self._verifier.provider
        flags = [f"--oidc-issuer-url={provider.issuer}", f"--oidc-client-id={self._kubelogin_client_id}"]
        flags += [f"--oidc-extra-scope={scope}" for scope in self._scope.split() if scope != "openid"]
        return {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": "kubectl",
            "args": ["oidc-login", "get-token", *flags],
            "interactiveMode": "IfAvailable",
        }

    def _client_credentials(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return the form fields and the headers that authenticate this client.

        The secret is read each time, so that it can be rotated.
        """
        if self._secret_file is None:
            return {"client_id": self._client_id}, {}
        secret = self._secret_file.read_text("utf-8-sig").strip()
        methods = self._verifier.keys.metadata.get("token_endpoint_auth_methods_supported")
        if isinstance(methods, list) and "client_secret_post" in methods:
            return {"client_id": self._client_id, "client_secret": secret}, {}
        pair = f"{quote_plus(self._client_id)}:{quote_plus(secret)}"
        return {}, {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}

    async def _endpoint(self, name: str) -> str:
        await self._verifier.keys.current()
        url = self._verifier.keys.metadata.get(name)
        if not (isinstance(url, str) and re.fullmatch(r"https://[!-~]+", url)):
            raise Refusal(502, f"your organisation's provider names no https:// {name}; tell an admin")
        return url


def _digest(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
