"""The command line's sign-in, which the proxy brokers so that no client secret has to reach a laptop.

The broker stores nothing, so each step may reach another replica.
"""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

from paddle_proxy.base.rate_limits import SourceThrottle
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.oidc import code_flow
from paddle_proxy.oidc.oauth_client import Grant, OAuthClient, is_https_url, misconfigured
from paddle_proxy.oidc.provider_options import Provider

BROWSER, DEVICE = "browser", "device"

_FLOW_ENDPOINTS = {BROWSER: "authorization_endpoint", DEVICE: "device_authorization_endpoint"}
_DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
# RFC 8628 gives the interval for an issuer that states none. The lifetime is Entra ID's.
_DEFAULT_INTERVAL, _DEFAULT_LIFETIME = 5, 900
_MAX_CREDENTIAL = 16_384

_CREDENTIAL = (rf"[ -~]{{1,{_MAX_CREDENTIAL}}}", f"1 to {_MAX_CREDENTIAL} printable ASCII characters")
# The pattern of each value that a caller sends, and the words for it.
_FIELDS = {
    "redirect_uri": (
        r"http://(127\.0\.0\.1|localhost|\[::1\]):[0-9]{1,5}(/[-A-Za-z0-9._~/]{0,100})?",
        "a loopback URL, such as http://127.0.0.1:8250/callback",
    ),
    "state": (r"[-A-Za-z0-9._~]{16,256}", "16 to 256 letters, digits and -._~"),
    "code_challenge": (r"[-A-Za-z0-9_]{43}", "the verifier's SHA-256 in base64url, with no padding"),
    "code_verifier": (r"[-A-Za-z0-9._~]{43,128}", "43 to 128 letters, digits and -._~"),
    "code": _CREDENTIAL,
    "device_code": _CREDENTIAL,
    "refresh_token": _CREDENTIAL,
}


@dataclass(frozen=True)
class DeviceAuthorization:
    """The fields of RFC 8628, section 3.2. `verification_uri_complete` is empty if the issuer has none."""

    device_code: str = dataclasses.field(repr=False)
    user_code: str
    verification_uri: str
    verification_uri_complete: str
    interval: int
    expires_in: int


class Broker:
    """Each flow may have its own client, so a refresh token is handed out with its flow's name in front."""

    def __init__(self, provider: Provider) -> None:
        # A waiting device asks every 5 s, so this lets 50 people behind one address sign in at once.
        self.requests = SourceThrottle(10, burst=200)
        self._provider = provider
        registration = provider.cli_registration
        browser = OAuthClient(provider, registration)
        device = OAuthClient(provider, provider.device_client) if provider.device_client else browser
        self._clients = {BROWSER: browser, DEVICE: device}

    async def flows(self) -> list[str]:
        metadata = await self._clients[BROWSER].metadata()
        return [flow for flow, endpoint in _FLOW_ENDPOINTS.items() if endpoint in metadata]

    async def start_browser_flow(self, redirect_uri: str, state: str, code_challenge: str) -> str:
        """Return the issuer's URL, which the person opens."""
        given = _checked(redirect_uri=redirect_uri, state=state, code_challenge=code_challenge)
        client, scope = await self._client_of(BROWSER), await self._scope()
        # By OIDC Core 11, an issuer ignores offline_access in a request that does not prompt for consent.
        if "offline_access" in scope.split() and self._provider.consent_prompt:
            given["prompt"] = "consent"
        nonce = code_flow.derive(code_challenge, "nonce")
        return await client.authorization_url(**given, scope=scope, nonce=nonce)

    async def finish_browser_flow(self, code: str, code_verifier: str, redirect_uri: str) -> Grant:
        given = _checked(code=code, code_verifier=code_verifier, redirect_uri=redirect_uri)
        nonce = code_flow.derive(code_flow.digest(code_verifier), "nonce")
        client = await self._client_of(BROWSER)
        return _labelled(BROWSER, await client.redeem("authorization_code", nonce, **given))

    async def start_device_flow(self) -> DeviceAuthorization:
        client = await self._client_of(DEVICE)
        return _read_authorization(await client.post(_FLOW_ENDPOINTS[DEVICE], scope=await self._scope()))

    async def finish_device_flow(self, device_code: str) -> Grant:
        given = _checked(device_code=device_code)
        client = await self._client_of(DEVICE)
        return _labelled(DEVICE, await client.redeem(_DEVICE_GRANT, None, **given))

    async def refresh(self, refresh_token: str) -> Grant:
        flow, token = _split_label(refresh_token)
        grant = await self._clients[flow].redeem("refresh_token", refresh_token=token)
        # An issuer that does not rotate refresh tokens sends none back.
        return _labelled(flow, Grant(grant.identity, grant.refresh_token or token))

    async def revoke(self, refresh_token: str) -> bool:
        """Revoke the token as RFC 7009 says. Return False if the issuer offers no revocation."""
        flow, token = _split_label(refresh_token)
        client = self._clients[flow]
        if "revocation_endpoint" not in await client.metadata():
            return False
        await client.post("revocation_endpoint", token=token, token_type_hint="refresh_token")
        return True

    async def _client_of(self, flow: str) -> OAuthClient:
        if flow not in await self.flows():
            raise Refusal(404, f"your organisation's provider does not offer the {flow} flow")
        return self._clients[flow]

    async def _scope(self) -> str:
        """Ask for a refresh token too. Google has no scope for that, and refuses an unknown one."""
        supported = (await self._clients[BROWSER].metadata()).get("scopes_supported")
        scopes = self._provider.scope.split()
        if isinstance(supported, list) and "offline_access" in supported and "offline_access" not in scopes:
            scopes.append("offline_access")
        return " ".join(scopes)


def _checked(**values: str) -> dict[str, str]:
    for name, value in values.items():
        pattern, words = _FIELDS[name]
        if not re.fullmatch(pattern, value):
            raise Refusal(400, f'the field "{name}" must be {words}')
    return values


def _labelled(flow: str, grant: Grant) -> Grant:
    return Grant(grant.identity, grant.refresh_token and f"{flow}.{grant.refresh_token}")


def _split_label(refresh_token: str) -> tuple[str, str]:
    _checked(refresh_token=refresh_token)
    flow, _, token = refresh_token.partition(".")
    if flow not in _FLOW_ENDPOINTS or not token:
        raise Refusal(401, "this proxy gave out no such refresh token; sign in again", reason="InvalidGrant")
    return flow, token


def _read_authorization(answer: dict[str, Any]) -> DeviceAuthorization:
    # Google's name for the URI is from a draft of the RFC.
    uri = answer.get("verification_uri", answer.get("verification_url"))
    complete = answer.get("verification_uri_complete")
    codes = answer.get("device_code"), answer.get("user_code")
    if not all(isinstance(code, str) and re.fullmatch(_CREDENTIAL[0], code) for code in codes):
        raise misconfigured("began the device flow with no usable code")
    if not is_https_url(uri):
        raise misconfigured("began the device flow with no https:// verification_uri")
    return DeviceAuthorization(
        answer["device_code"],
        answer["user_code"],
        str(uri),
        str(complete) if is_https_url(complete) else "",
        _seconds(answer.get("interval"), _DEFAULT_INTERVAL),
        _seconds(answer.get("expires_in"), _DEFAULT_LIFETIME),
    )


def _seconds(value: object, default: int) -> int:
    return value if type(value) is int and value > 0 else default
