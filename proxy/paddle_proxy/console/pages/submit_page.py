"""Submitting jobs, from a form or from YAML."""

import asyncio
import contextlib
import posixpath
import re
import secrets
import sys

from aiohttp import web

from paddle_core import documents, names, yaml_writer
from paddle_core.kube.api import Object
from paddle_core.problems import InputError, Problem
from paddle_proxy.api import workspace_check
from paddle_proxy.api.job_routes import MAX_FILE_BYTES
from paddle_proxy.base.calls import Needs
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import api_client, excerpts, job_form
from paddle_proxy.console.page_request import PageRequest, action, page
from paddle_proxy.console.pages import job_list_page, job_page
from paddle_proxy.console.renderer import url
from paddle_proxy.kube.writes import YAML

# A form spells a byte with up to three, and a line's end with six.
_MAX_FORM = 4 * MAX_FILE_BYTES
_MAX_PREFIX = 44


def _namespace(visit: PageRequest) -> str:
    """The top bar carries a namespace along, which may be one that the visitor can only look at."""
    choices = visit.namespaces("create")
    asked = visit.namespace(choices)
    return visit.field("namespace") or (
        asked if asked in choices or visit.form or not choices else choices[0]
    )


def _home(visit: PageRequest, namespace: str) -> str:
    return names.home_path(visit.context.settings.datacenter, namespace)


async def _editor(visit: PageRequest, checked: Object | None = None) -> web.StreamResponse:
    if not (choices := visit.namespaces("create")):
        if not visit.namespaces():
            return visit.show("homeless")
        raise Refusal(403, "you may look at jobs, but not submit them; ask an admin for the role member")
    fields = visit.form or job_form.DEFAULTS | {"folder": visit.query.get("folder", "")}
    text = visit.form.get("yaml")
    if text is None and (like := visit.query.get("like", "")):
        text, fields = await _copy_of(visit, like)
    elif text is None and not visit.error and (visit.field("do") == "yaml" or "yaml" in visit.query):
        text = await asyncio.to_thread(yaml_writer.dump, job_form.manifest(fields))
    elif not visit.form and fields["folder"]:
        text = await _found_in(visit, fields["folder"])
    causes = visit.error.details.get("causes", []) if visit.error else checked["warnings"] if checked else []
    namespace = _namespace(visit)
    return visit.show(
        "submit",
        namespace=namespace,
        choices=choices,
        home=_home(visit, namespace),
        fields=job_form.DEFAULTS | fields,
        text=text,
        remarks=excerpts.remarks(text or "", [one for one in causes if one.get("field") != job_form.FOLDER]),
        faults=job_form.by_field(causes),
        checked=checked,
    )


async def _found_in(visit: PageRequest, folder: str) -> str | None:
    """The folder's own job.yaml, which `paddlectl submit` would use too."""
    route = api_client.own("namespaces", _namespace(visit), "files", "content")
    with contextlib.suppress(Refusal, InputError):
        text = documents.decode(
            await visit.api.start_of(route, MAX_FILE_BYTES + 1, path=f"{folder}/job.yaml")
        )
        if names.KIND in text:
            return text
    return None


def _workspace(visit: PageRequest) -> str:
    """The form's folder, as a pod sees it."""
    folder = re.sub(r"^~(?=/|\Z)", ".", visit.field("folder").removeprefix("pfs:"))
    return folder and posixpath.normpath(posixpath.join(_home(visit, _namespace(visit)), folder))


def _inside_home(visit: PageRequest, namespace: str, workspace: str) -> str:
    """Relative to the home. Empty for the home itself, and for a folder elsewhere."""
    top, path = f"{_home(visit, namespace)}/", posixpath.normpath(workspace)
    return path.removeprefix(top) if path.startswith(top) else ""


async def _send(visit: PageRequest, body: object, *, dry_run: bool, workspaces: str = "require") -> Object:
    query = {"namespace": _namespace(visit), "dryRun": "All" if dry_run else "", "workspaces": workspaces}
    return await visit.api.call("POST", api_client.own("jobs"), body, YAML, **query)


async def _copy_of(visit: PageRequest, name: str) -> tuple[str, dict[str, str]]:
    """The manifest of another run of a job, and the fields that have it run in a new copy of its folder."""
    if not names.is_dns_label(name):
        raise Refusal(400, "that is not the name of a job")
    namespace = visit.chosen or _namespace(visit)
    job = await visit.api.call("GET", job_list_page.path_of(namespace, name))
    copy = job_page.manifest(job)
    prefix = job["metadata"].get("generateName") or f"{name[:_MAX_PREFIX]}-"
    del copy["metadata"]["name"]
    spec = {key: value for key, value in copy["spec"].items() if key not in ("kill", "suspend")}
    copy |= {"metadata": {"generateName": prefix} | copy["metadata"], "spec": spec}
    if folder := _inside_home(visit, namespace, spec.get("trainer", {}).get("workspace", "")):
        del spec["trainer"]["workspace"]
    fields = {"folder": folder, "copy": "yes"} if folder else {"shared": "yes"}
    return await asyncio.to_thread(yaml_writer.dump, copy), fields


async def _check(visit: PageRequest, workspace: str) -> tuple[list[Object], Object]:
    """The form's jobs, and the API's answer to a dry run. Refuses with every fault at once."""
    namespace, text, problems = _namespace(visit), visit.form.get("yaml"), job_form.variables(visit.form)[1]
    if workspace and (fault := await workspace_check.fault(visit.context, namespace, workspace)):
        problems.append(Problem((job_form.FOLDER,), fault))
    elif visit.field("copy") and not _inside_home(visit, namespace, workspace):
        problems.append(Problem((job_form.FOLDER,), "name a folder in the home, to run in a copy of it"))
    # The faults of YAML have lines only while it is the text that was typed.
    body = job_form.manifest(visit.form, workspace) if text is None else text.encode()
    try:
        answer = await _send(visit, body, dry_run=True, workspaces="" if workspace else "require")
    except Refusal as refusal:
        if not problems or refusal.code == 401:
            raise
        raise job_form.refusal(problems, refusal) from None
    if problems:
        raise job_form.refusal(problems)
    jobs = await asyncio.to_thread(job_form.jobs_in, body) if isinstance(body, bytes) else [body]
    for job in jobs if workspace else ():
        if job["spec"]["trainer"].get("workspace") not in (None, workspace):
            answer["warnings"].append(
                {"field": ".".join(workspace_check.FIELD), "message": "is replaced by the Folder"}
            )
        job["spec"]["trainer"]["workspace"] = workspace
    return jobs, answer


async def _send_in_copies(visit: PageRequest, jobs: list[Object], workspace: str) -> Object:
    """Gives each job its own copy of the folder, as `paddlectl submit` does. One with no job is removed."""
    namespace, copies = _namespace(visit), dict[str, str]()
    source, files = (
        _inside_home(visit, namespace, workspace),
        api_client.own("namespaces", namespace, "files"),
    )
    try:
        for job in jobs:
            stem = job["metadata"].get("name") or job["metadata"]["generateName"].rstrip("-")
            folder = f"jobs/{stem}-{secrets.token_hex(3)}"
            await visit.api.call("POST", f"{files}/copy", {"path": source, "to": folder})
            copies[folder] = job["spec"]["trainer"]["workspace"] = f"{_home(visit, namespace)}/{folder}"
        return await _send(visit, job_form.as_list(jobs), dry_run=False)
    except Refusal:
        with contextlib.suppress(Refusal):
            stored, _ = await visit.api.items(names.jobs_path(namespace), sys.maxsize)
            used = {job.get("spec", {}).get("trainer", {}).get("workspace") for job in stored}
            for folder in (folder for folder, mounted in copies.items() if mounted not in used):
                await visit.api.call("DELETE", files, path=folder, recursive="true")
        raise


async def _submit(visit: PageRequest) -> web.StreamResponse:
    if (wish := visit.field("do")) == "yaml":
        if problems := job_form.variables(visit.form)[1]:
            raise job_form.refusal(problems)
        return await _editor(visit)
    jobs, checked = await _check(visit, workspace := _workspace(visit))
    if wish == "check":
        return await _editor(visit, checked)
    if visit.field("copy"):
        made = await _send_in_copies(visit, jobs, workspace)
    else:
        made = await _send(visit, job_form.as_list(jobs), dry_run=False)
    first, count = made["items"][0]["metadata"], len(made["items"])
    note = "".join(f" Note: {one.get('field', 'the job')} {one['message']}." for one in checked["warnings"])
    if count > 1:
        return visit.go(url(namespace=first["namespace"]), f"{count} jobs are submitted.{note}")
    return visit.go(url("jobs", first["namespace"], first["name"]), f"The job is submitted.{note}")


ROUTES = (
    _shown := page("/submit", _editor, "namespace", "yaml", "like", "folder", needs=Needs.SIGN_IN),
    action("", _submit, _shown, _editor, _MAX_FORM),
)
