"""Single sign-on for the command line. Each operation is public, and is limited for each address."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

from paddle_proxy.base.refusals import Refusal
from paddle_proxy.oidc.broker import Broker, DeviceAuthorization
from paddle_proxy.services import sso_accounts
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, public


@dataclass(frozen=True)
class SsoToken:
    """The proxy's own short-lived token, and the issuer's refresh token with which to get the next."""

    token: str = dataclasses.field(repr=False)
    expires: int
    refresh_token: str = dataclasses.field(repr=False)
    user: str
    namespace: str
    notice: str


@operation(public())
async def list_flows(context: Context) -> list[str]:
    """List the flows that the issuer offers. There are none if single sign-on is off."""
    return await broker.flows() if (broker := context.settings.broker) else []


@operation(public())
async def start_device_flow(context: Context) -> DeviceAuthorization:
    return await _admit(context).start_device_flow()


@operation(public())
async def start_browser_flow(context: Context, redirect_uri: str, state: str, code_challenge: str) -> str:
    return await _admit(context).start_browser_flow(redirect_uri, state, code_challenge)


@operation(public("login"))
async def issue_token(context: Context, proof: Mapping[str, str]) -> SsoToken:
    """Sign a person in with the code that ends either flow, or with a refresh token."""
    broker = _admit(context)
    # A code works once, and so may a refresh token. A replica that cannot finish must not spend it.
    context.state.require_ready()
    if proof.keys() == {"device_code"}:
        grant = await broker.finish_device_flow(**proof)
    elif proof.keys() == {"code", "code_verifier", "redirect_uri"}:
        grant = await broker.finish_browser_flow(**proof)
    elif proof.keys() == {"refresh_token"}:
        grant = await broker.refresh(**proof)
    else:
        raise Refusal(400, "give device_code, or refresh_token, or code with code_verifier and redirect_uri")
    login = await sso_accounts.start_login(context, grant.identity, is_renewal="refresh_token" in proof)
    return SsoToken(
        login.token, login.expires, grant.refresh_token, login.user, login.namespace, login.notice
    )


@operation(public("logout"))
async def revoke_refresh_token(context: Context, refresh_token: str) -> bool:
    """Return False if the issuer offers no way to revoke it."""
    return await _admit(context).revoke(refresh_token)


def _admit(context: Context) -> Broker:
    if (broker := context.settings.broker) is None:
        raise Refusal(404, "signing in through an organisation is not set up here")
    broker.requests.admit(context.audit.source, "single sign-on requests from this address")
    return broker
