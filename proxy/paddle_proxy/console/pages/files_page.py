"""The Files page: browsing a home or the public folder, and publishing a file."""

import dataclasses
from urllib.parse import unquote

from aiohttp import web

from paddle_core import job_folders, names
from paddle_proxy.base.calls import FILES, LINKS, PUBLIC_FILES, PUBLIC_FOLDER
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import renderer
from paddle_proxy.console.page_request import CSRF_HEADER, PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.console.renderer import url
from paddle_proxy.services import files, jobs, links, users
from paddle_proxy.services.operations import signed_in
from paddle_proxy.web import file_transfers, streaming
from paddle_proxy.web.request import Request
from paddle_proxy.web.routes import Route

_ROWS = 200
_IN_USE = "InUse"

table = PageTable()


def transfer_url(namespace: str, action: str, **query: str) -> str:
    area = ("public",) if namespace == PUBLIC_FOLDER else ("namespaces", namespace)
    return url("api", *area, "files", action, **query)


def shown_namespace(page: PageRequest) -> str:
    if page.chosen == PUBLIC_FOLDER:
        return PUBLIC_FOLDER
    return page.namespace(page.namespaces("list", FILES)) or PUBLIC_FOLDER


@table.page("/files", signed_in(), "namespace", "path", "page")
async def _files_page(page: PageRequest, published: links.NewLink | None = None) -> web.StreamResponse:
    namespace, path = shown_namespace(page), current_path(page)
    if (folder := await files.list_folder(page.context, namespace, path)) is None:
        return page.redirect(url("files", namespace=namespace, path=path.rpartition("/")[0]))
    is_public = namespace == PUBLIC_FOLDER
    can = {
        verb: page.can(verb, PUBLIC_FILES if is_public else FILES, namespace)
        for verb in ("get", "create", "update", "delete")
    }
    can["publish"] = not (is_public or page.context.caller.external) and page.can("create", LINKS, namespace)
    sees_links = not is_public and page.can("list", LINKS, namespace)
    return page.render(
        "files",
        place=namespace,
        public=is_public,
        choices=page.namespaces("list", FILES),
        path=path,
        mounted=_mount_point(page, namespace),
        in_use=bool(page.error and page.error.reason == _IN_USE),
        entries=page.paginate(folder.entries, _ROWS),
        is_complete=folder.is_complete,
        can=can,
        transfer_url=transfer_url,
        links=await links.list_links(page.context, namespace) if sees_links else [],
        published=published,
    )


@table.page("/files/archive", signed_in(), "namespace", "path")
async def _download_folder(page: PageRequest) -> web.StreamResponse:
    async with files.stream_archive(page.context, shown_namespace(page), current_path(page)) as (
        name,
        archive,
    ):
        headers = {"Content-Disposition": streaming.attachment(name)}
        return await streaming.send_download(page.request, archive, headers)


@table.form(_files_page, "/rename", files.rename, namespace=shown_namespace)
async def _rename(page: PageRequest) -> web.StreamResponse:
    source = page.context.audit.name = _entry_path(page)
    if len(files.steps_of(page.field("to"))) != 1:
        raise Refusal(422, 'give a new name with no "/" in it')
    if needed_by := await _describe_jobs_using(page, source):
        raise Refusal(409, f"nothing was renamed: that folder is needed by {needed_by}")
    await files.rename(page.context, shown_namespace(page), source, current_path(page, page.field("to")))
    return _back(page, "It is renamed.")


@table.form(_files_page, "/folder", files.make_folder, namespace=shown_namespace)
async def _make_folder(page: PageRequest) -> web.StreamResponse:
    if not await files.make_folder(page.context, shown_namespace(page), _entry_path(page)):
        raise Refusal(409, "a folder of that name is here already")
    return _back(page, "The folder is made.")


@table.form(_files_page, "/delete", files.remove, namespace=shown_namespace)
async def _remove(page: PageRequest) -> web.StreamResponse:
    path = page.context.audit.name = _entry_path(page)
    if not page.field("force") and (needed_by := await _describe_jobs_using(page, path)):
        raise Refusal(409, f"nothing was deleted: that folder is needed by {needed_by}", reason=_IN_USE)
    await files.remove(page.context, shown_namespace(page), path, recursive=True)
    return _back(page, "It is deleted.")


@table.form(_files_page, "/publish", links.publish, namespace=shown_namespace)
async def _publish(page: PageRequest) -> web.StreamResponse:
    path, seconds = _entry_path(page), page.number_field("days", "a number of days") * users.DAY
    return await _files_page(page, await links.publish(page.context, shown_namespace(page), path, seconds))


@table.form(_files_page, "/revoke", links.revoke_link, namespace=shown_namespace)
async def _revoke_link(page: PageRequest) -> web.StreamResponse:
    await links.revoke_link(page.context, shown_namespace(page), page.field("id"))
    return _back(page, "The link no longer works.")


def _mount_point(page: PageRequest, namespace: str) -> str:
    datacenter = page.context.settings.datacenter
    return (
        names.public_path(datacenter)
        if namespace == PUBLIC_FOLDER
        else names.home_path(datacenter, namespace)
    )


def current_path(page: PageRequest, *more: str) -> str:
    return "/".join(files.steps_of("/".join([page.query.get("path", ""), *more])))


def _entry_path(page: PageRequest) -> str:
    """An existing entry's name arrives escaped, because a form would change a line break in it."""
    name = unquote(page.field("entry")) or page.field("name")
    # With no name, the path would be the folder itself.
    if not files.steps_of(name):
        raise Refusal(422, "give a name")
    return current_path(page, name)


def _back(page: PageRequest, note: str) -> web.StreamResponse:
    return page.redirect(url("files", namespace=shown_namespace(page), path=current_path(page)), note)


async def _describe_jobs_using(page: PageRequest, path: str) -> str:
    namespace = shown_namespace(page)
    try:
        listed = await jobs.list_jobs(page.context, "" if namespace == PUBLIC_FOLDER else namespace)
    except Refusal as refusal:
        # A role may manage files, and yet not see jobs.
        if refusal.code == 403:
            return ""
        raise
    full_path = f"{_mount_point(page, namespace)}/{path}"
    return job_folders.describe_jobs_using(full_path, listed.jobs, page.context.settings.datacenter)


def _for_the_browser(route: Route) -> Route:
    """Serve a transfer with the cookie as its credential, and with the CSRF token in a header."""

    async def handle(request: Request) -> web.StreamResponse:
        if route.method != "GET":
            page = PageRequest(request)
            page.check_origin()
            page.check_csrf_token(request.http.headers.get(CSRF_HEADER, ""))
        return await route.handler(request)

    return dataclasses.replace(route, handler=handle, browser=True)


table.routes += map(
    _for_the_browser, file_transfers.mount(f"{renderer.TOP}/api", file_transfers.table.routes)
)
