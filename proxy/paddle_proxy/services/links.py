"""Published links, each of which lets anyone download one file.

A link's key has the form of a token, so whatever keeps tokens out of the logs keeps it out too.
"""

import dataclasses
import hmac
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from paddle_core.problems import quote
from paddle_proxy.accounts import tokens
from paddle_proxy.base.calls import FILES, LINKS, Call
from paddle_proxy.base.identities import has_unknown_groups, subject_of
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import authorization, files, stream_guard
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, public, rule, stream_operation
from paddle_proxy.storage import link_store
from paddle_proxy.storage.areas import steps_of
from paddle_proxy.storage.link_store import Link

DOWNLOAD_PATH = "/paddle/v1/shared"
DEFAULT_SECONDS = link_store.DEFAULT_SECONDS


@dataclass(frozen=True)
class LinkInfo:
    id: str
    path: str
    maker: str
    created: int
    expires: int
    active: bool


@dataclass(frozen=True)
class NewLink(LinkInfo):
    # The link's path and query. Its key is not stored, so it can be shown only once.
    target: str = dataclasses.field(repr=False)


@operation(rule("create", LINKS, ("get", FILES)))
async def publish(context: Context, namespace: str, path: str, seconds: int) -> NewLink:
    state = context.state
    # A link is checked against its maker's rights, and an external user's are known only while they call.
    context.require_account("publish a link")
    steps = steps_of(path)
    if not 0 < seconds <= link_store.MAX_SECONDS:
        raise Refusal(422, f"a link lasts from 1 second to {link_store.MAX_SECONDS // tokens.DAY} days")
    area = files.area_of(context, namespace)
    with state.disks.open(context.user) as disk:
        await disk.enter_context(area.file(steps))
    authorization.require(context)
    key, token = tokens.mint(namespace, seconds, "")
    maker = state.accounts.all[context.user]
    link = Link(token.sha256, "/".join(steps), area.id, maker.name, maker.id, token.created, token.expires)

    def add(stored: list[Link]) -> list[Link]:
        current = [other for other in stored if other.home_id == area.id]
        if len(current) >= link_store.MAX_LINKS:
            raise Refusal(
                409, f'"{namespace}" has {link_store.MAX_LINKS} links, the most allowed; revoke one'
            )
        return [*current, link]

    await state.links.update(namespace, add)
    return NewLink(**vars(_describe(context, namespace, link)), target=f"{DOWNLOAD_PATH}?key={key}")


@operation(rule("list", LINKS))
async def list_links(context: Context, namespace: str) -> list[LinkInfo]:
    state = context.state
    home_id = state.accounts.all[namespace].id
    links = await state.links.fresh(namespace)
    return [_describe(context, namespace, link) for link in links if link.home_id == home_id]


@operation(rule("delete", LINKS))
async def revoke_link(context: Context, namespace: str, name: str) -> None:
    """Revoke the link whose id is `name`."""

    def remove(stored: list[Link]) -> list[Link]:
        kept = [link for link in stored if link.id != name]
        if kept == stored:
            raise Refusal(404, f"there is no link {quote(name)}; `paddlectl publish` lists them")
        return kept

    await context.state.links.update(namespace, remove)


@stream_operation(public())
async def open_link(context: Context, key: str) -> AsyncIterator[files.OpenFile]:
    state, audit = context.state, context.audit
    audit.allowed = False
    state.link_downloads.admit(audit.source, "requests for links")
    if not state.synced:
        raise Refusal(503, "the proxy is starting; try again", retry_after=1)
    namespace, digest = tokens.owner(key) or "", tokens.digest(key).encode()
    if namespace not in state.accounts.all:
        raise _dead_link()
    # The watch may not yet have brought a link that another replica has just made or revoked.
    links = await state.links.fresh(namespace)
    link = next((link for link in links if hmac.compare_digest(link.sha256.encode(), digest)), None)
    if link is None:
        raise _dead_link()
    audit.call, audit.name = Call("get", FILES, namespace), link.path
    audit.rule = f"link {link.id} of {link.maker}"

    def check() -> None:
        if link not in state.links.all.get(namespace, ()) or not _is_active(context, namespace, link):
            raise _dead_link()

    check()
    audit.allowed = True
    with state.disks.open(f"(links of {namespace})") as disk:
        try:
            async with stream_guard.while_allowed(context, check, link.expires):
                yield await files.open_on(disk, files.area_of(context, namespace), steps_of(link.path))
        except Refusal as refusal:
            # These refusals name the path, which a stranger must not learn.
            raise (_dead_link() if refusal.code in (404, 409) else refusal) from None


def _is_active(context: Context, namespace: str, link: Link) -> bool:
    """A link works only while its maker would be allowed to make it again."""
    state = context.state
    maker, policy = state.accounts.all.get(link.maker), state.policy.current.policy
    needed = (Call("get", FILES, namespace), Call("create", LINKS, namespace))
    return (
        link.expires > time.time()
        and maker is not None
        and maker.id == link.maker_id
        and not authorization.why_shut_out(context, maker)
        and not (has_unknown_groups(subject_of(maker)) and authorization.needs_groups(context))
        and state.accounts.is_tenant(namespace)
        and state.accounts.all[namespace].id == link.home_id
        and all(authorization.decide(policy, subject_of(maker), call).allowed for call in needed)
    )


def _dead_link() -> Refusal:
    return Refusal(404, "this link has expired, was revoked, or leads to no file; ask for a new one")


def _describe(context: Context, namespace: str, link: Link) -> LinkInfo:
    is_active = _is_active(context, namespace, link)
    return LinkInfo(link.id, link.path, link.maker, link.created, link.expires, is_active)
