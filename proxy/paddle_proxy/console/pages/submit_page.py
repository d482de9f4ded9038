"""The Submit page, which takes a form or YAML."""

import asyncio
import contextlib
import dataclasses
import posixpath
import re
import secrets

import orjson
from aiohttp import web

from paddle_core import documents, manifests, names, snapshots, yaml_writer
from paddle_core.kube.api import Object
from paddle_core.manifests import Item
from paddle_core.problems import InputError, Problem
from paddle_proxy.base import refusals
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import editor, job_form, job_rerun
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.console.renderer import url
from paddle_proxy.services import files, jobs, submission
from paddle_proxy.services import snapshots as snapshot_service
from paddle_proxy.services.operations import signed_in
from paddle_proxy.services.submission import MAX_MANIFEST_BYTES, Submitted
from paddle_proxy.web.request import parse

# A form spells a byte with up to three characters, and a line's end with six.
_MAX_FORM = 4 * MAX_MANIFEST_BYTES

table = PageTable()


@table.page("/submit", signed_in(), "namespace", "yaml", "like", "folder")
async def _submit_page(page: PageRequest, checked: Submitted | None = None) -> web.StreamResponse:
    if not (choices := page.namespaces("create")):
        if not page.namespaces():
            return page.render("no_namespace")
        raise Refusal(403, "you may look at jobs, but not submit them; ask an admin for the role member")
    namespace = _namespace(page)
    limits = await jobs.get_job_limits(page.context, namespace)
    initial = job_form.initial_fields(limits) | {"folder": page.query.get("folder", ""), "copy": "yes"}
    fields = page.form or initial
    text = page.form.get("yaml")
    if text is None and (like := page.query.get("like", "")):
        text, fields = await _prepare_rerun(page, like)
    elif text is None and not page.error and (page.field("do") == "yaml" or "yaml" in page.query):
        text = await asyncio.to_thread(yaml_writer.dump, job_form.to_manifest(fields))
    elif not page.form and fields["folder"]:
        text = await _read_job_file(page, fields["folder"])
    causes = page.error.causes if page.error else checked.warnings if checked else []
    return page.render(
        "submit",
        namespace=namespace,
        choices=choices,
        home=_home(page, namespace),
        fields=job_form.DEFAULTS | fields,
        limits=limits,
        text=text,
        remarks=editor.remarks(
            text or "", [cause for cause in causes if cause.get("field") != job_form.FOLDER]
        ),
        faults=job_form.group_by_field(causes),
        checked=checked,
    )


@table.form(_submit_page, "", submission.submit, limit=_MAX_FORM)
async def _submit(page: PageRequest) -> web.StreamResponse:
    button = page.field("do")
    try:
        if button == "yaml":
            if problems := job_form.find_problems(page.form):
                raise job_form.refusal(problems)
            return await _submit_page(page)
        new_jobs, checked = await _check(page, workspace := _workspace(page))
        if button == "check":
            return await _submit_page(page, checked)
        if workspace and page.field("copy"):
            created = await _submit_from_snapshot(page, new_jobs, workspace)
        else:
            created = await _create(page, new_jobs)
    finally:
        # A submission begins with a dry run, but its audit line is about what the button asked for.
        page.context.audit.dry_run = button in ("yaml", "check")
    first, count = created.jobs[0], len(created.jobs)
    note = job_form.as_notes([*checked.warnings, *created.warnings])
    if count > 1:
        return page.redirect(url(namespace=first.namespace), f"{count} jobs are submitted.{note}")
    return page.redirect(url("jobs", first.namespace, first.name), f"The job is submitted.{note}")


def _namespace(page: PageRequest) -> str:
    """The top bar keeps a namespace from page to page, and the visitor may not submit to every one."""
    choices = page.namespaces("create")
    asked = page.namespace(choices)
    return page.field("namespace") or (asked if asked in choices or page.form or not choices else choices[0])


def _home(page: PageRequest, namespace: str) -> str:
    return names.home_path(page.context.settings.datacenter, namespace)


def _workspace(page: PageRequest) -> str:
    """Return the form's folder as a pod sees it."""
    folder = re.sub(r"^~(?=/|\Z)", ".", page.field("folder").removeprefix("pfs:"))
    return folder and posixpath.normpath(posixpath.join(_home(page, _namespace(page)), folder))


def _relative_to_home(page: PageRequest, namespace: str, workspace: str) -> str:
    """The result is empty for the home itself, and for a folder outside it."""
    top, path = f"{_home(page, namespace)}/", posixpath.normpath(workspace)
    return path.removeprefix(top) if path.startswith(top) else ""


async def _read_job_file(page: PageRequest, folder: str) -> str | None:
    """Read the folder's own job.yaml, which `paddlectl submit` would use too."""
    with contextlib.suppress(Refusal, InputError):
        data = await files.read_start(
            page.context, _namespace(page), f"{folder}/job.yaml", MAX_MANIFEST_BYTES + 1
        )
        if names.KIND in (text := documents.decode(data)):
            return text
    return None


async def _prepare_rerun(page: PageRequest, name: str) -> tuple[str, dict[str, str]]:
    """Return the manifest for a job's rerun, and the fields that give one with no snapshot a folder."""
    if not names.is_dns_label(name):
        raise Refusal(400, "that is not the name of a job")
    job = await jobs.get_job(page.context, page.chosen or _namespace(page), name)
    rerun, fields = await job_rerun.plan(page.context, job, resume=False), {}
    copy = rerun.manifest
    del copy["metadata"]["name"], copy["metadata"]["namespace"]
    if rerun.copies:
        del copy["spec"]["trainer"]["workspace"]
        fields = {"folder": rerun.copies[0].source, "copy": "yes"}
    elif rerun.code_warning:
        fields = {"shared": "yes"}
    return await asyncio.to_thread(yaml_writer.dump, copy), fields


async def _read(body: Object | bytes) -> list[Item]:
    data = body if isinstance(body, bytes) else orjson.dumps(body)
    if len(data) > MAX_MANIFEST_BYTES:
        raise Refusal(
            413, f"the manifest is larger than {MAX_MANIFEST_BYTES // 1024} KiB; keep data in files"
        )
    return await parse(manifests.read, data, submission.NOTHING_SUBMITTED)


async def _create(page: PageRequest, new_jobs: list[Object]) -> Submitted:
    items = await _read(job_form.to_list(new_jobs))
    return await submission.submit(page.context, items, _namespace(page), False, "require")


async def _check(page: PageRequest, workspace: str) -> tuple[list[Object], Submitted]:
    """Return the form's jobs and the result of a dry run. A refusal lists every fault at once."""
    namespace, text, problems = _namespace(page), page.form.get("yaml"), job_form.find_problems(page.form)
    if workspace and (fault := await files.check_workspace(page.context, namespace, workspace)):
        problems.append(Problem((job_form.FOLDER,), fault))
    elif workspace and page.field("copy") and not _relative_to_home(page, namespace, workspace):
        fault = "only a folder inside the home can have a snapshot; untick the box below to run in this one"
        problems.append(Problem((job_form.FOLDER,), fault))
    # YAML is sent as it was typed, so that its faults have the right lines.
    body = job_form.to_manifest(page.form, workspace) if text is None else text.encode()
    try:
        written = await _read(body)
        # The admin's rules must see the folder that each job will run in.
        items = [_place(page, item, workspace) for item in written] if workspace else written
        checked = await submission.submit(
            page.context, items, namespace, True, None if workspace else "require"
        )
    except Refusal as refusal:
        if not problems or refusal.code == 401:
            raise
        raise job_form.refusal(problems, refusal) from None
    if problems:
        raise job_form.refusal(problems)
    for item in written if workspace else ():
        if item.value["spec"]["trainer"].get("workspace") not in (None, workspace):
            checked.warnings.append(
                refusals.cause(Problem(submission.WORKSPACE_FIELD, "is replaced by the Folder"))
            )
    return [item.value for item in items], checked


def _place(page: PageRequest, item: Item, workspace: str) -> Item:
    """Give a job the form's folder, or the path of a new copy of it. A malformed job stays as it is."""
    if page.field("copy"):
        stem = str(item.metadata.get("name") or item.metadata.get("generateName") or "").rstrip("-")
        folder = f"{stem if names.is_dns_label(stem) else 'job'}-{secrets.token_hex(3)}"
        workspace = f"{_home(page, _namespace(page))}/jobs/{folder}"
    match item.value:
        case {"spec": {"trainer": dict(trainer)} as spec}:
            placed = {**spec, "trainer": trainer | {"workspace": workspace}}
            return dataclasses.replace(item, value=item.value | {"spec": placed})
    return item


def _with_snapshot(job: Object, snapshot_id: str) -> Object:
    """Name the job's snapshot. A copied manifest may describe other code, and that is dropped."""
    given = job["metadata"].get("annotations") or {}
    kept = {key: value for key, value in given.items() if key not in snapshots.CODE_ANNOTATIONS}
    return job | {"metadata": job["metadata"] | {"annotations": kept | {snapshots.ANNOTATION: snapshot_id}}}


async def _submit_from_snapshot(page: PageRequest, new_jobs: list[Object], workspace: str) -> Submitted:
    """Give each job its own copy of one snapshot, as `paddlectl submit` does. Remove any unused copy."""
    context, namespace, copies = page.context, _namespace(page), dict[str, str]()
    if any((job["metadata"].get("namespace") or namespace) != namespace for job in new_jobs):
        raise Refusal(
            422, f"the Folder is in the home of {namespace}, so every job must be in that namespace"
        )
    source = _relative_to_home(page, namespace, workspace)
    snapshot = await snapshot_service.snapshot_folder(context, namespace, source)
    try:
        # The controller makes a trial's folder when the trial starts.
        for job in (job for job in new_jobs if not job["spec"].get("sweep")):
            mounted = job["spec"]["trainer"]["workspace"]
            folder = _relative_to_home(page, namespace, mounted)
            await snapshot_service.make_working_folder(context, namespace, snapshot.id, folder)
            copies[folder] = mounted
        created = await _create(page, [_with_snapshot(job, snapshot.id) for job in new_jobs])
        created.warnings.extend(refusals.cause(Problem((), sentence)) for sentence in snapshot.left_out)
        return created
    except Refusal:
        with contextlib.suppress(Refusal):
            in_use = {
                job.spec.workspace for job in (await jobs.list_jobs(context, namespace)).jobs if job.spec
            }
            for folder in (folder for folder, mounted in copies.items() if mounted not in in_use):
                await files.remove(context, namespace, folder, recursive=True)
        raise
