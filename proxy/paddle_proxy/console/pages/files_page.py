"""Files: browsing a home or the public folder, and publishing a file."""

import dataclasses
import sys
from urllib.parse import unquote

from aiohttp import web

from paddle_core import job_folders, names
from paddle_core.kube.api import Object
from paddle_proxy.accounts import tokens
from paddle_proxy.api import file_routes
from paddle_proxy.api.route_table import PREFIX, Route
from paddle_proxy.base.calls import FILES, LINKS, PUBLIC_FILES, Needs
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import api_client, csrf, folder_listing, renderer
from paddle_proxy.console.page_request import PageRequest, action, page
from paddle_proxy.console.renderer import url
from paddle_proxy.middleware.request_context import RequestContext
from paddle_proxy.storage import areas
from paddle_proxy.storage.areas import PUBLIC

_ROWS = 200
_IN_USE = "InUse"


def _place(visit: PageRequest) -> str:
    return PUBLIC if visit.chosen == PUBLIC else visit.namespace(visit.namespaces("list", FILES)) or PUBLIC


def _mounted(visit: PageRequest, place: str) -> str:
    datacenter = visit.context.settings.datacenter
    return names.public_path(datacenter) if place == PUBLIC else names.home_path(datacenter, place)


def _here(visit: PageRequest, *more: str) -> str:
    return "/".join(areas.steps_of("/".join([visit.query.get("path", ""), *more])))


def _named(visit: PageRequest) -> str:
    """An existing entry comes escaped, since a form would change a line break in its name."""
    name = unquote(visit.field("entry")) or visit.field("name")
    # With no name, this would be the folder itself.
    if not areas.steps_of(name):
        raise Refusal(422, "give a name")
    return _here(visit, name)


async def _files(visit: PageRequest, published: Object | None = None) -> web.StreamResponse:
    place, path = _place(visit), _here(visit)
    found = await folder_listing.listing(visit.api, place, path)
    if found.top["kind"] != "folder":
        return visit.go(url("files", namespace=place, path=path.rpartition("/")[0]))
    public, links = place == PUBLIC, []
    if not public and visit.may("list", LINKS, place):
        links = (await visit.api.call("GET", api_client.own("namespaces", place, "links")))["items"]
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
        download=folder_listing.download,
        upload=url("api", *folder_listing.steps(place), "upload"),
        links=links,
        published=published,
    )


def _back(visit: PageRequest, note: str) -> web.StreamResponse:
    return visit.go(url("files", namespace=_place(visit), path=_here(visit)), note)


async def _make_folder(visit: PageRequest) -> web.StreamResponse:
    route = api_client.own(*folder_listing.steps(_place(visit)), "folder")
    if not (await visit.api.call("POST", route, path=_named(visit)))["made"]:
        raise Refusal(409, "a folder of that name is here already")
    return _back(visit, "The folder is made.")


async def _jobs_that_need(visit: PageRequest, path: str) -> str:
    place, datacenter = _place(visit), visit.context.settings.datacenter
    try:
        jobs, _ = await visit.api.items(names.jobs_path("" if place == PUBLIC else place), sys.maxsize)
    except Refusal as refusal:
        # A role may manage files, and yet not see jobs.
        if refusal.code == 403:
            return ""
        raise
    return job_folders.in_use(f"{_mounted(visit, place)}/{path}", jobs, datacenter)


async def _remove(visit: PageRequest) -> web.StreamResponse:
    if not visit.field("force") and (users := await _jobs_that_need(visit, _named(visit))):
        raise Refusal(409, f"nothing was deleted: that folder is needed by {users}", reason=_IN_USE)
    target = api_client.own(*folder_listing.steps(_place(visit)))
    await visit.api.call("DELETE", target, path=_named(visit), recursive="true")
    return _back(visit, "It is deleted.")


async def _publish(visit: PageRequest) -> web.StreamResponse:
    wanted = {"path": _named(visit), "seconds": visit.count("days", "a number of days") * tokens.DAY}
    return await _files(
        visit, await visit.api.call("POST", api_client.own("namespaces", _place(visit), "links"), wanted)
    )


async def _revoke(visit: PageRequest) -> web.StreamResponse:
    await visit.api.call(
        "DELETE", api_client.own("namespaces", _place(visit), "links", visit.field("id") or "-")
    )
    return _back(visit, "The link no longer works.")


def _for_the_browser(route: Route) -> Route:
    """The API's own handler moves the bytes, under the same rule. Only the credential differs."""

    async def handler(context: RequestContext) -> web.StreamResponse:
        if route.method != "GET":
            csrf.check_origin(context)
            csrf.check_proof(context, context.request.headers.get(csrf.HEADER, ""))
        return await route.handler(context)

    path = route.path.replace(PREFIX, f"{renderer.TOP}/api")
    return dataclasses.replace(route, path=path, handler=handler, browser=True)


ROUTES = (
    _shown := page("/files", _files, "namespace", "path", "page", needs=Needs.SIGN_IN),
    action("/folder", _make_folder, _shown, _files),
    action("/delete", _remove, _shown, _files),
    action("/publish", _publish, _shown, _files),
    action("/revoke", _revoke, _shown, _files),
    *(
        _for_the_browser(route)
        for route in file_routes.ROUTES
        if route.path.endswith(("/content", "/upload"))
    ),
)
