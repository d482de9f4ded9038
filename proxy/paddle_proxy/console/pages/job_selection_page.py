"""Killing or deleting the jobs that were selected in the list: the confirmation, and then the report."""

from collections.abc import Iterable

from aiohttp import web

from paddle_core import formatting, names
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.console.pages.job_list_page import (
    ALL_NAMESPACES,
    MAX_JOBS,
    filter_jobs,
    job_list_page,
    listed_namespace,
)
from paddle_proxy.console.renderer import url
from paddle_proxy.services import bulk_jobs, jobs
from paddle_proxy.services.bulk_jobs import JobReference, Outcome

# A job's namespace, name and UID take under 160 bytes in a form.
_MAX_FORM = 256 * bulk_jobs.MAX_JOBS

table = PageTable()


@table.form(
    job_list_page,
    "/selection",
    bulk_jobs.kill_jobs,
    by_button={"delete": bulk_jobs.delete_jobs},
    limit=_MAX_FORM,
)
async def _confirm(page: PageRequest) -> web.StreamResponse:
    """Name the jobs as they are at this moment. Only the jobs named here are acted on."""
    page.context.audit.dry_run = True
    if (verb := page.field("do")) not in ("kill", "delete"):
        raise Refusal(400, "the form does not say whether to kill or to delete")
    namespace = listed_namespace(page).removeprefix(ALL_NAMESPACES)
    listed = (await jobs.list_jobs(page.context, namespace, MAX_JOBS)).jobs
    if page.field("matching"):
        chosen = [JobReference(job.namespace, job.name, job.uid) for job in filter_jobs(page, listed)]
    else:
        chosen = _read_references(text for name, text in page.form.items() if name.startswith("job"))
    bulk_jobs.check_count(len(chosen))
    by_uid, targets, skipped = {job.uid: job for job in listed}, [], []
    for reference in chosen:
        if (job := by_uid.get(reference.uid)) is None:
            skipped.append(Outcome(reference, "it has been deleted, or replaced by a job of the same name"))
        elif verb == "kill" and job.status.is_finished:
            skipped.append(Outcome(reference, f"it has already ended ({job.status.phase})"))
        else:
            targets.append(job)
    return page.render("selection", verb=verb, targets=targets, skipped=skipped)


@table.form(job_list_page, "/selection/kill", bulk_jobs.kill_jobs, limit=_MAX_FORM)
async def _kill(page: PageRequest) -> web.StreamResponse:
    outcomes = await bulk_jobs.kill_jobs(page.context, _read_references([page.field("jobs")]))
    return _report(page, outcomes, "being killed")


@table.form(job_list_page, "/selection/delete", bulk_jobs.delete_jobs, limit=_MAX_FORM)
async def _delete(page: PageRequest) -> web.StreamResponse:
    outcomes = await bulk_jobs.delete_jobs(page.context, _read_references([page.field("jobs")]))
    return _report(page, outcomes, "deleted")


def _read_references(fields: Iterable[str]) -> list[JobReference]:
    """Each field holds NAMESPACE/NAME/UID for any number of jobs, with spaces between."""
    references = []
    for word in dict.fromkeys(" ".join(fields).split()):
        match word.split("/"):
            case [namespace, name, uid] if name and names.is_dns_label(namespace) and names.is_dns_label(uid):
                references.append(JobReference(namespace, name, uid))
            case _:
                raise Refusal(400, "the form does not say which jobs it is for")
    return references


def _report(page: PageRequest, outcomes: list[Outcome], state: str) -> web.StreamResponse:
    done = [outcome.job for outcome in outcomes if not outcome.failure]
    if failed := [outcome for outcome in outcomes if outcome.failure]:
        return page.render("selection_report", state=state, done=done, failed=failed)
    subject = formatting.format_count(len(done), "job") + (" is" if len(done) == 1 else " are")
    return page.redirect(url(**page.query), f"{subject} {state}.")
