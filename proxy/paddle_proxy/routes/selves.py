"""What a signed-in user may ask about their own account."""

from aiohttp import web

from paddle_proxy.exchanges import Exchange, reply
from paddle_proxy.routes.tables import PREFIX, Route


async def whoami(exchange: Exchange) -> web.StreamResponse:
    assert exchange.caller
    links = exchange.state.policy.current.policy.links_of(exchange.user)
    return reply(
        {
            "name": exchange.user,
            "datacenter": exchange.settings.datacenter,
            "token": {"id": exchange.caller.token.id, "expires": exchange.caller.token.expires},
            "roles": [{"role": link.role, "namespace": link.namespace} for link in links],
        }
    )


ROUTES = (Route("GET", f"{PREFIX}/me", whoami),)
