"""Submitting jobs, from a form or from YAML."""

import asyncio
import contextlib

from aiohttp import web

from paddle_core import documents, names, yaml_writing
from paddle_core.kube.api import Object
from paddle_core.problems import InputError
from paddle_proxy.console import calling, drafting, excerpts
from paddle_proxy.console.pages import inspecting, listing
from paddle_proxy.console.rendering import url
from paddle_proxy.console.visits import Visit, action, page
from paddle_proxy.kube.writing import YAML
from paddle_proxy.refusals import Refusal
from paddle_proxy.routes.submitting import MAX_FILE_BYTES

# A form spells a byte with up to three, and a line's end with six.
_MAX_FORM = 4 * MAX_FILE_BYTES
_MAX_PREFIX = 44


def _namespace(visit: Visit) -> str:
    """The top bar carries a namespace along, which may be one that the visitor can only look at."""
    choices = visit.namespaces("create")
    asked = visit.namespace(choices)
    return visit.field("namespace") or (
        asked if asked in choices or visit.form or not choices else choices[0]
    )


def _home(visit: Visit, namespace: str) -> str:
    return names.home_path(visit.exchange.settings.datacenter, namespace)


async def _editor(visit: Visit, checked: Object | None = None) -> web.StreamResponse:
    if not (choices := visit.namespaces("create")):
        if not visit.namespaces():
            return visit.show("homeless")
        raise Refusal(403, "you may look at jobs, but not submit them; ask an admin for the role member")
    fields = visit.form or drafting.DEFAULTS | {"folder": visit.query.get("folder", "")}
    text = visit.form.get("yaml")
    if text is None and (like := visit.query.get("like", "")):
        text = await _copy_of(visit, like)
    elif text is None and not visit.error and (visit.field("do") == "yaml" or "yaml" in visit.query):
        text = await asyncio.to_thread(yaml_writing.dump, drafting.manifest(fields))
    elif not visit.form and fields["folder"]:
        text = await _found_in(visit, fields["folder"])
    causes = visit.error.details.get("causes", []) if visit.error else checked["warnings"] if checked else []
    namespace = _namespace(visit)
    return visit.show(
        "submit",
        namespace=namespace,
        choices=choices,
        home=_home(visit, namespace),
        fields=drafting.DEFAULTS | fields,
        text=text,
        remarks=excerpts.remarks(text or "", [one for one in causes if one.get("field") != drafting.FOLDER]),
        faults=drafting.by_field(causes),
        checked=checked,
    )


async def _found_in(visit: Visit, folder: str) -> str | None:
    """The folder's own job.yaml, which `paddlectl submit` would use too."""
    route = calling.own("namespaces", _namespace(visit), "files", "content")
    with contextlib.suppress(Refusal, InputError):
        text = documents.decode(
            await visit.api.start_of(route, MAX_FILE_BYTES + 1, path=f"{folder}/job.yaml")
        )
        if names.KIND in text:
            return text
    return None


async def _workspace(visit: Visit) -> str:
    """The form's folder, as a pod sees it. One that is missing would fail the job only at its start."""
    namespace = _namespace(visit)
    home, folder = _home(visit, namespace), visit.field("folder").removeprefix("pfs:")
    path = folder if folder.startswith("/") or not folder else f"{home}/{folder}"
    if path.startswith(f"{home}/") and visit.may("list", "files", namespace):
        route = calling.own("namespaces", namespace, "files")
        try:
            await visit.api.start_of(route, 1, path=path.removeprefix(home), depth=0)
        except Refusal as refusal:
            # A pod follows a symbolic link, where the proxy does not.
            if refusal.code in (400, 404):
                raise drafting.refusal("folder", refusal.message) from None
    return path


async def _send(visit: Visit, body: object, *, dry_run: bool) -> Object:
    query = {"namespace": _namespace(visit), "dryRun": "All" if dry_run else ""}
    return await visit.api.call("POST", calling.own("jobs"), body, YAML, **query)


async def _copy_of(visit: Visit, name: str) -> str:
    if not names.is_dns_label(name):
        raise Refusal(400, "that is not the name of a job")
    job = await visit.api.call("GET", listing.path_of(visit.chosen or _namespace(visit), name))
    copy = inspecting.manifest(job)
    prefix = job["metadata"].get("generateName") or f"{name[:_MAX_PREFIX]}-"
    del copy["metadata"]["name"]
    spec = {key: value for key, value in copy["spec"].items() if key not in ("kill", "suspend")}
    copy |= {"metadata": {"generateName": prefix} | copy["metadata"], "spec": spec}
    return await asyncio.to_thread(yaml_writing.dump, copy)


async def _submit(visit: Visit) -> web.StreamResponse:
    drafting.variables(visit.form)
    if (wish := visit.field("do")) == "yaml":
        return await _editor(visit)
    workspace, text = await _workspace(visit), visit.form.get("yaml")
    body = drafting.manifest(visit.form, workspace) if text is None else text.encode()
    if isinstance(body, bytes) and workspace and wish != "check":
        # Its faults have lines only while it is the text that was typed.
        await _send(visit, body, dry_run=True)
        body = await asyncio.to_thread(drafting.in_folder, body, workspace)
    made = await _send(visit, body, dry_run=wish == "check")
    if wish == "check":
        return await _editor(visit, made)
    first, count = made["items"][0]["metadata"], len(made["items"])
    note = "".join(f" Note: {one.get('field', 'the job')} {one['message']}." for one in made["warnings"])
    if count > 1:
        return visit.go(url(namespace=first["namespace"]), f"{count} jobs are submitted.{note}")
    return visit.go(url("jobs", first["namespace"], first["name"]), f"The job is submitted.{note}")


ROUTES = (
    _shown := page("/submit", _editor, "namespace", "yaml", "like", "folder"),
    action("", _submit, _shown, _editor, _MAX_FORM),
)
