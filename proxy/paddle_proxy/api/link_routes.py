"""Links that let anyone download one file.

A link's key has the form of a token, so whatever keeps tokens out of the logs keeps it out too.
"""

import hmac
import time
from typing import Any

from aiohttp import web

from paddle_core.problems import quote
from paddle_proxy.accounts import tokens
from paddle_proxy.api import transfers
from paddle_proxy.api.route_table import PREFIX, Route, ruled
from paddle_proxy.base.calls import FILES, LINKS, Call, Needs
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.middleware.request_context import RequestContext, reply
from paddle_proxy.services import authorization
from paddle_proxy.services.replica_state import State
from paddle_proxy.storage import link_store
from paddle_proxy.storage.areas import steps_of
from paddle_proxy.storage.link_store import Link

_SHARED = f"{PREFIX}/shared"


async def create(context: RequestContext) -> web.StreamResponse:
    state, namespace = context.state, context.call.namespace
    # A link lasts only while its maker has the right, and an outsider's groups are known only as they call.
    context.require_account("publish a link")
    fields = await context.fields(path=str, seconds=link_store.DEFAULT_SECONDS)
    context.audit.name = fields["path"]
    steps = steps_of(fields["path"])
    if not 0 < fields["seconds"] <= link_store.MAX_SECONDS:
        raise Refusal(422, f"a link lasts from 1 second to {link_store.MAX_SECONDS // tokens.DAY} days")
    context.authorize(Call("get", FILES, namespace))
    area = transfers.area_of(context, namespace)
    with state.disks.open(context.user) as disk:
        await disk.enter_context(area.file(steps))
    context.authorize()
    key, made = tokens.mint(namespace, fields["seconds"], "")
    maker = state.accounts.all[context.user]
    link = Link(made.sha256, "/".join(steps), area.id, maker.name, maker.id, made.created, made.expires)

    def add(held: list[Link]) -> list[Link]:
        held = [one for one in held if one.home_id == area.id]
        if len(held) >= link_store.MAX_LINKS:
            raise Refusal(
                409, f'"{namespace}" has {link_store.MAX_LINKS} links, the most allowed; revoke one'
            )
        return [*held, link]

    await state.links.update(namespace, add)
    return reply(_shown(state, namespace, link) | {"target": f"{_SHARED}?key={key}"}, 201)


async def list_links(context: RequestContext) -> web.StreamResponse:
    state, namespace = context.state, context.call.namespace
    home = state.accounts.all[namespace].id
    held = [link for link in await state.links.fresh(namespace) if link.home_id == home]
    return reply({"items": [_shown(state, namespace, link) for link in held]})


async def revoke(context: RequestContext) -> web.StreamResponse:
    def remove(held: list[Link]) -> list[Link]:
        kept = [link for link in held if link.id != context.call.name]
        if kept == held:
            raise Refusal(404, f"there is no link {quote(context.call.name)}; `paddlectl publish` lists them")
        return kept

    await context.state.links.update(context.call.namespace, remove)
    return reply({})


async def download(context: RequestContext) -> web.StreamResponse:
    state, key, audit = context.state, context.call.query.get("key", ""), context.audit
    audit.allowed = False
    state.visits.admit(context.request.remote or "", "requests for links")
    if not state.synced:
        raise Refusal(503, "the proxy is starting; try again", retry_after=1)
    namespace, digest = tokens.owner(key) or "", tokens.digest(key)
    if namespace not in state.accounts.all:
        raise _dead()
    # The watch may not yet have told of a link that another replica has just made or revoked.
    held = await state.links.fresh(namespace)
    link = next((one for one in held if hmac.compare_digest(one.sha256.encode(), digest.encode())), None)
    if link is None:
        raise _dead()
    audit.call, audit.name = Call("get", FILES, namespace), link.path
    audit.rule = f"link {link.id} of {link.maker}"

    def check() -> None:
        if link not in state.links.all.get(namespace, ()) or not _works(state, namespace, link):
            raise _dead()

    check()
    audit.allowed = True
    area = transfers.area_of(context, namespace)
    with state.disks.open(f"(links of {namespace})") as disk:
        sending = transfers.attach(context, disk, area, steps_of(link.path))
        try:
            return await transfers.while_allowed(context, check, link.expires, sending)
        except Refusal as refusal:
            # These name the path, which is not a stranger's to know.
            raise (_dead() if refusal.code in (404, 409) else refusal) from None


def _works(state: State, namespace: str, link: Link) -> bool:
    """A link is only as good as its maker's right, at this moment, to make it again."""
    maker, policy = state.accounts.all.get(link.maker), state.policy.current.policy
    needed = (Call("get", FILES, namespace), Call("create", LINKS, namespace))
    return (
        link.expires > time.time()
        and maker is not None
        and (maker.id, maker.state) == (link.maker_id, "active")
        and state.accounts.is_tenant(namespace)
        and state.accounts.all[namespace].id == link.home_id
        and all(authorization.judge(policy, link.maker, call).allowed for call in needed)
    )


def _dead() -> Refusal:
    return Refusal(404, "this link has expired, was revoked, or leads to no file; ask for a new one")


def _shown(state: State, namespace: str, link: Link) -> dict[str, Any]:
    times = {"created": link.created, "expires": link.expires}
    return {"id": link.id, "path": link.path, "maker": link.maker, **times} | {
        "active": _works(state, namespace, link)
    }


ROUTES = (
    ruled("GET", "/namespaces/{namespace}/links", list_links, LINKS, "list"),
    ruled("POST", "/namespaces/{namespace}/links", create, LINKS, "create"),
    ruled("DELETE", "/namespaces/{namespace}/links/{name}", revoke, LINKS, "delete"),
    Route("GET", _SHARED, download, Needs.NOTHING, parameters=("key",)),
)
