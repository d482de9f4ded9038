"""Files: browsing a home or the public folder, and publishing a file."""

import dataclasses
from urllib.parse import unquote

from aiohttp import web

from paddle_core import names
from paddle_core.kube.api import Object
from paddle_proxy.accounts import tokens
from paddle_proxy.calls import FILES, LINKS, PUBLIC_FILES
from paddle_proxy.console import calling, folders, forgeries, rendering
from paddle_proxy.console.rendering import url
from paddle_proxy.console.visits import Visit, action, page
from paddle_proxy.exchanges import Exchange
from paddle_proxy.refusals import Refusal
from paddle_proxy.routes import files
from paddle_proxy.routes.tables import PREFIX, Route
from paddle_proxy.storage import areas
from paddle_proxy.storage.areas import PUBLIC

_ROWS = 200


def _place(visit: Visit) -> str:
    return PUBLIC if visit.chosen == PUBLIC else visit.namespace(visit.namespaces("list", FILES)) or PUBLIC


def _here(visit: Visit, *more: str) -> str:
    return "/".join(areas.steps_of("/".join([visit.query.get("path", ""), *more])))


def _named(visit: Visit) -> str:
    """An existing entry comes escaped, since a form would change a line break in its name."""
    name = unquote(visit.field("entry")) or visit.field("name")
    # With no name, this would be the folder itself.
    if not areas.steps_of(name):
        raise Refusal(422, "give a name")
    return _here(visit, name)


async def _files(visit: Visit, published: Object | None = None) -> web.StreamResponse:
    place, path, datacenter = _place(visit), _here(visit), visit.exchange.settings.datacenter
    found = await folders.listing(visit.api, place, path)
    if found.top["kind"] != "folder":
        return visit.go(url("files", namespace=place, path=path.rpartition("/")[0]))
    public, links = place == PUBLIC, []
    if not public and visit.may("list", LINKS, place):
        links = (await visit.api.call("GET", calling.own("namespaces", place, "links")))["items"]
    may = {verb: visit.may(verb, PUBLIC_FILES if public else FILES, place) for verb in ("create", "delete")}
    local = visit.user in visit.state.accounts.all
    return visit.show(
        "files",
        place=place,
        public=public,
        choices=visit.namespaces("list", FILES),
        path=path,
        mounted=names.public_path(datacenter) if public else names.home_path(datacenter, place),
        entries=visit.slice(found.entries, _ROWS),
        whole=found.whole,
        may=may | {"publish": local and not public and visit.may("create", LINKS, place)},
        download=folders.download,
        upload=url("api", *folders.steps(place), "upload"),
        links=links,
        published=published,
    )


def _back(visit: Visit, note: str) -> web.StreamResponse:
    return visit.go(url("files", namespace=_place(visit), path=_here(visit)), note)


async def _make_folder(visit: Visit) -> web.StreamResponse:
    await visit.api.call("POST", calling.own(*folders.steps(_place(visit)), "folder"), path=_named(visit))
    return _back(visit, "The folder is made.")


async def _remove(visit: Visit) -> web.StreamResponse:
    target = calling.own(*folders.steps(_place(visit)))
    await visit.api.call("DELETE", target, path=_named(visit), recursive="true")
    return _back(visit, "It is deleted.")


async def _publish(visit: Visit) -> web.StreamResponse:
    wanted = {"path": _named(visit), "seconds": visit.count("days", "a number of days") * tokens.DAY}
    return await _files(
        visit, await visit.api.call("POST", calling.own("namespaces", _place(visit), "links"), wanted)
    )


async def _revoke(visit: Visit) -> web.StreamResponse:
    await visit.api.call(
        "DELETE", calling.own("namespaces", _place(visit), "links", visit.field("id") or "-")
    )
    return _back(visit, "The link no longer works.")


def _for_the_browser(route: Route) -> Route:
    """The API's own handler moves the bytes, under the same rule. Only the credential differs."""

    async def handler(exchange: Exchange) -> web.StreamResponse:
        if route.method != "GET":
            forgeries.check_origin(exchange)
            forgeries.check_proof(exchange, exchange.request.headers.get(forgeries.HEADER, ""))
        return await route.handler(exchange)

    path = route.path.replace(PREFIX, f"{rendering.TOP}/api")
    return dataclasses.replace(route, path=path, handler=handler, browser=True)


ROUTES = (
    _shown := page("/files", _files, "namespace", "path", "page"),
    action("/folder", _make_folder, _shown, _files),
    action("/delete", _remove, _shown, _files),
    action("/publish", _publish, _shown, _files),
    action("/revoke", _revoke, _shown, _files),
    *(_for_the_browser(route) for route in files.ROUTES if route.path.endswith(("/content", "/upload"))),
)
