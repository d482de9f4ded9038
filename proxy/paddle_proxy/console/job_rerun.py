"""Carries out the Rerun button of a job's page, as `paddlectl rerun` does with no flags."""

import contextlib

import orjson

from paddle_core import job_reruns, manifests, names
from paddle_core.job_reruns import CannotResumeError, Rerun
from paddle_core.training_job import TrainingJob
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import files, jobs, submission
from paddle_proxy.services.context import Context
from paddle_proxy.services.submission import Submitted


async def plan(context: Context, job: TrainingJob, *, resume: bool) -> Rerun:
    home = names.home_path(context.settings.datacenter, job.namespace)
    rerun = job_reruns.plan_job(job, home)
    if not resume:
        return rerun
    try:
        checkpoints = job_reruns.find_checkpoints(job, home)
        folder = await files.list_folder(context, job.namespace, checkpoints)
    except CannotResumeError as error:
        raise Refusal(409, str(error)) from None
    except Refusal as refusal:
        if refusal.code != 404:
            raise
        folder = None
    if not (folder and folder.entries):
        raise Refusal(409, job_reruns.describe_missing_checkpoint(job))
    return job_reruns.resume_from(rerun, checkpoints, home)


async def submit(context: Context, rerun: Rerun) -> Submitted:
    """Check the job, copy the folders that it needs, and create it. A refusal leaves no unused copy."""
    namespace, items = rerun.original.namespace, manifests.read(orjson.dumps(rerun.manifest))
    copied = []
    try:
        if rerun.copies:
            await submission.submit(context, items, namespace, True, None)
        for copy in rerun.copies:
            await files.copy_folder(context, namespace, copy.source, copy.target)
            copied.append(copy.target)
        return await submission.submit(context, items, namespace, False, None)
    except Refusal:
        with contextlib.suppress(Refusal):
            for folder in copied if copied and not await _exists(context, namespace, rerun.name) else ():
                await files.remove(context, namespace, folder, recursive=True)
        raise
    finally:
        # The audit line is about what the button asked for, and not about the check that comes first.
        context.audit.dry_run = False


async def _exists(context: Context, namespace: str, name: str) -> bool:
    """A request whose answer was lost may have made the job after all."""
    try:
        await jobs.get_job(context, namespace, name)
    except Refusal as refusal:
        return refusal.code != 404
    return True
