"""One job's page, and its buttons."""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from aiohttp import web

from paddle_core import (
    durations,
    formatting,
    job_attribution,
    job_dependencies,
    job_folders,
    job_images,
    job_logs,
    job_summary,
    names,
    own_folders,
    shard_progress,
    snapshots,
    sweeps,
    worker_use,
    yaml_writer,
    zoo_commands,
)
from paddle_core.kube.api import Object
from paddle_core.problems import RULE_REASON
from paddle_core.training_job import TrainingJob
from paddle_proxy.base.calls import FILES, JOBS
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import job_form, job_rerun, metric_plot, size_plot
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.console.pages import connect_card, log_viewer
from paddle_proxy.console.renderer import url
from paddle_proxy.services import files, job_metrics, job_samples, jobs, submission
from paddle_proxy.services.operations import signed_in

_SHOWN_EVENTS = 30

table = PageTable()


@table.page("/jobs/{namespace}/{name}", signed_in(), "worker", "attempt", "metric")
async def _job_page(page: PageRequest) -> web.StreamResponse:
    namespace, errors = page.parts["namespace"], dict[str, str]()
    try:
        job = await jobs.get_job(page.context, namespace, page.parts["name"])
    except Refusal as refusal:
        # A name in `spec.after` links here, and may be a sweep's.
        if refusal.code == 404 and not page.is_refresh and await _names_sweep(page):
            return page.redirect(url("sweeps", namespace, page.parts["name"]))
        raise
    pods: list[Object] = []
    events: list[Object] = []
    shards = log = metrics = None
    with _section(errors, "workers"):
        pods = sorted(await jobs.list_pods(page.context, namespace, job), key=job_summary.pod_order)
    with _section(errors, "events"):
        events = await jobs.list_events(page.context, namespace, job)
    with _section(errors, "shards"):
        shards = await _read_shard_progress(page, job)
    may_read_files = page.can("get", FILES, namespace) and page.can("list", FILES, namespace)
    with _section(errors, "metrics"):
        if job.status.attempt and may_read_files:
            (metrics,) = await job_metrics.get_curves(page.context, namespace, [job])
    uses: list[worker_use.WorkerUse] = []
    with _section(errors, "top"):
        if may_read_files:
            uses = worker_use.combine(job, await job_samples.read_samples(page.context, namespace, job), pods)
    with _section(errors, "log"):
        log = await log_viewer.choose_log(page, job, pods)
    sees_every_log = job.spec and "workers" not in errors and page.can("list", FILES, namespace)
    lost = job_logs.find_missing(job, log.attempt, log.workers) if log and sees_every_log else []
    events.sort(key=job_summary.event_order, reverse=True)
    return page.render(
        "job",
        job=job,
        waits=not jobs.why_not_waiting(job),
        image=job_images.describe(job),
        snapshot=snapshots.snapshot_of(job.manifest),
        commit=snapshots.describe_commit(job.manifest),
        has_early_folder=not job.status.start_time and await _has_working_folder(page, job),
        output=zoo_commands.output_of(job),
        checkpoints=job_folders.checkpoint_folder(
            job, names.home_path(page.context.settings.datacenter, namespace)
        ),
        shapes=job.spec
        and (job_summary.describe_trainers(job.spec), job_summary.describe_pservers(job.spec)),
        priority=job.spec and job_summary.describe_priority(job.spec),
        after=job_dependencies.named(job),
        submitter=job_attribution.submitter(job),
        actions={"changed": job_attribution.last_change(job), "killed": job_attribution.kill(job)},
        rerun=await job_rerun.plan(page.context, job, resume=False),
        preemptions=job_summary.describe_preemptions(job.status),
        run_seconds=job.status.total_run_seconds(time.time()),
        workers=[(pod, *job_summary.pod_state(pod)) for pod in pods],
        events=[event | {"time": job_summary.event_time(event)} for event in events[:_SHOWN_EVENTS]],
        shards=shards,
        use_table=worker_use.tabulate(uses),
        stale_use=worker_use.describe_staleness(uses, time.time()),
        stall=job.spec and job.spec.stall_seconds and durations.exact(job.spec.stall_seconds),
        ways=connect_card.list_ways(page, job),
        metrics=metrics,
        metric_plots=metrics and metric_plot.plot({job.name: metrics.curves}, page.query.get("metric", "")),
        log=log,
        lost=lost and job_logs.describe_missing(lost),
        plot=size_plot.plot(job.status, time.time()),
        manifest=""
        if page.is_refresh
        else await asyncio.to_thread(yaml_writer.dump, job_form.as_written(job)),
        errors=errors,
    )


@table.form(_job_page, "/kill", jobs.change_job)
async def _kill(page: PageRequest) -> web.StreamResponse:
    return await _change(page, {"kill": True}, "The job is being killed.")


@table.form(_job_page, "/suspend", jobs.change_job)
async def _suspend(page: PageRequest) -> web.StreamResponse:
    return await _change(page, {"suspend": True}, "The job is being suspended.")


@table.form(_job_page, "/resume", jobs.change_job)
async def _resume(page: PageRequest) -> web.StreamResponse:
    return await _change(page, {"suspend": None}, "The job will start again.")


@table.form(_job_page, "/scale", jobs.change_job)
async def _scale(page: PageRequest) -> web.StreamResponse:
    fewest, most = (page.number_field(name, "a number of trainers") for name in ("fewest", "most"))
    if most < fewest:
        raise Refusal(422, f"it cannot have at least {fewest} trainers and at most {most}")
    size = f"{fewest} to " * (fewest < most) + formatting.format_count(most, "trainer")
    spec = {"trainer": {"min-instance": fewest, "max-instance": most}}
    try:
        return await _change(page, spec, f"The job is to run with {size}.")
    except Refusal as refusal:
        if not refusal.causes:
            raise
        cause = refusal.causes[0]
        fault = job_form.describe(cause) if cause["reason"] == RULE_REASON else cause["message"]
        raise Refusal(refusal.code, f"the number of trainers: {fault}") from None


@table.form(_job_page, "/rerun", submission.submit)
async def _rerun(page: PageRequest) -> web.StreamResponse:
    job = await jobs.get_job(page.context, page.parts["namespace"], page.parts["name"])
    if job.uid != _shown_uid(page):
        raise Refusal(409, "this is a later job of the same name, so nothing was submitted")
    rerun = await job_rerun.plan(page.context, job, resume=bool(page.field("resume")))
    created = await job_rerun.submit(page.context, rerun)
    note = f"The rerun of {job.name} is submitted.{job_form.as_notes(created.warnings)}"
    return page.redirect(url("jobs", job.namespace, rerun.name), note)


@table.form(_job_page, "/delete", jobs.delete_job)
async def _delete(page: PageRequest) -> web.StreamResponse:
    namespace, name = page.parts["namespace"], page.parts["name"]
    await jobs.delete_job(page.context, namespace, name, _shown_uid(page))
    return page.redirect(url(namespace=namespace), f"{name} is deleted. Its files and kept logs stay.")


async def _change(page: PageRequest, spec: Object, note: str) -> web.StreamResponse:
    namespace, name = page.parts["namespace"], page.parts["name"]
    warnings = await jobs.change_job(page.context, namespace, name, _shown_uid(page), spec)
    return page.redirect(url("jobs", namespace, name), note + job_form.as_notes(warnings))


async def _names_sweep(page: PageRequest) -> bool:
    if not page.can("list", JOBS, namespace := page.parts["namespace"]):
        return False
    listed = await jobs.list_jobs(page.context, namespace)
    return bool(sweeps.trials_of(listed.jobs, page.parts["name"]))


async def _has_working_folder(page: PageRequest, job: TrainingJob) -> bool:
    home = names.home_path(page.context.settings.datacenter, job.namespace)
    path = own_folders.relative_to_home(job.spec.workspace, home) if job.spec else ""
    if not (path and page.can("list", FILES, job.namespace)):
        return False
    with contextlib.suppress(Refusal):
        return await files.list_folder(page.context, job.namespace, path) is not None
    return False


def _shown_uid(page: PageRequest) -> str:
    """The UID keeps a button on an old page from acting on a later job of the same name."""
    if not page.field("uid"):
        raise Refusal(400, "the form does not say which job it is for")
    return page.field("uid")


@contextlib.contextmanager
def _section(errors: dict[str, str], name: str) -> Iterator[None]:
    """A section that cannot be read says why in its own place, and the rest of the page is still shown."""
    try:
        yield
    except Refusal as refusal:
        if refusal.code == 401:
            raise
        errors[name] = refusal.message


async def _read_shard_progress(page: PageRequest, job: TrainingJob) -> shard_progress.Progress | None:
    path = shard_progress.progress_file(job)
    if not (path and page.can("get", FILES, job.namespace)):
        return None
    try:
        data = await files.read_start(page.context, job.namespace, path, shard_progress.MAX_BYTES + 1)
        return shard_progress.read(data, job.uid)
    except shard_progress.UnreadableError as error:
        raise Refusal(409, str(error)) from None
    except Refusal as refusal:
        if refusal.code == 404:
            return None
        raise
