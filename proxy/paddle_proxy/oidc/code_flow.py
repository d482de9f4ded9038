"""The console's code flow, with PKCE: a browser goes to the provider, and comes back with a code."""

import base64
import hashlib

from paddle_proxy.base.identities import Identity
from paddle_proxy.oidc.oauth_client import OAuthClient
from paddle_proxy.oidc.provider_options import Provider, Registration

CALLBACK = "/console/oidc/callback"


def derive(secret: str, use: str) -> str:
    """Derive the state, the nonce or PKCE's verifier from the one secret that the browser's cookie holds."""
    return digest(f"{use} {secret}")


def digest(text: str) -> str:
    """Hash the text as PKCE's method S256 does."""
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


class Client:
    def __init__(self, provider: Provider, registration: Registration, public_url: str) -> None:
        self._provider = provider
        self._client = OAuthClient(provider, registration)
        self._callback = public_url + CALLBACK

    async def start(self, secret: str) -> str:
        """Return the provider's URL to send the browser to."""
        return await self._client.authorization_url(
            redirect_uri=self._callback,
            scope=self._provider.scope,
            state=derive(secret, "state"),
            nonce=derive(secret, "nonce"),
            code_challenge=digest(derive(secret, "verifier")),
        )

    async def finish(self, secret: str, code: str) -> Identity:
        """Exchange the code, and return the identity that the ID token and UserInfo prove."""
        grant = await self._client.redeem(
            "authorization_code",
            derive(secret, "nonce"),
            code=code,
            redirect_uri=self._callback,
            code_verifier=derive(secret, "verifier"),
        )
        return grant.identity
