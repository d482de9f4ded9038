"""Files: browsing a home or the public folder, and publishing a file."""

import dataclasses
import sys
from urllib.parse import unquote

from aiohttp import web

from paddle_core import job_folders, names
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
_IN_USE = "InUse"


def _place(visit: Visit) -> str:
    return PUBLIC if visit.chosen == PUBLIC else visit.namespace(visit.namespaces("list", FILES)) or PUBLIC


def _mounted(visit: Visit, place: str) -> str:
    datacenter = visit.exchange.settings.datacenter
    return names.public_path(datacenter) if place == PUBLIC else names.home_path(datacenter, place)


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
    place, path = _place(visit), _here(visit)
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
        mounted=_mounted(visit, place),
        in_use=bool(visit.error and visit.error.reason == _IN_USE),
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
    route = calling.own(*folders.steps(_place(visit)), "folder")
    if not (await visit.api.call("POST", route, path=_named(visit)))["made"]:
        raise Refusal(409, "a folder of that name is here already")
    return _back(visit, "The folder is made.")


async def _jobs_that_need(visit: Visit, path: str) -> str:
    place, datacenter = _place(visit), visit.exchange.settings.datacenter
    try:
        jobs, _ = await visit.api.items(names.jobs_path("" if place == PUBLIC else place), sys.maxsize)
    except Refusal as refusal:
        # A role may manage files, and yet not see jobs.
        if refusal.code == 403:
            return ""
        raise
    return job_folders.in_use(f"{_mounted(visit, place)}/{path}", jobs, datacenter)


async def _remove(visit: Visit) -> web.StreamResponse:
    if not visit.field("force") and (users := await _jobs_that_need(visit, _named(visit))):
        raise Refusal(409, f"nothing was deleted: that folder is needed by {users}", reason=_IN_USE)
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
