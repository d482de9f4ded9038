"""Admission of `spec.after`: each name must be known, and no job may wait for itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from paddle_core import job_dependencies, job_status, success_records, sweeps
from paddle_core.job_review import Review
from paddle_core.kube.api import Object
from paddle_core.problems import Problem
from paddle_core.stored_formats import NewerFormatError
from paddle_core.training_job import TrainingJob
from paddle_proxy.base.calls import JOBS, Call
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import authorization
from paddle_proxy.services.context import Context
from paddle_proxy.services.kubernetes import forwarder

_FIELD = ("spec", "after")
_SHOWN_NAMES = 10


@dataclass(frozen=True)
class Checked:
    """The result for one job. Jobs are created by rising depth, so that each finds what it waits for."""

    review: Review
    depth: int = 0


async def check(
    context: Context, namespace: str, manifests: Sequence[Object], old: Object | None = None
) -> list[Checked]:
    """Check valid jobs that are written together, and so may name each other. `old` is an edited job."""
    before = TrainingJob.read(old) if old else None
    jobs = [_read(manifest, index, before) for index, manifest in enumerate(manifests)]
    known_before = job_dependencies.named(before) if before else []
    added = [[name for name in job_dependencies.awaited(job) if name not in known_before] for job in jobs]
    joins_sweep = before and known_before and sweeps.sweep_name(before) != sweeps.sweep_name(jobs[0])
    if not (any(added) or joins_sweep):
        return [Checked(Review([], [])) for _ in jobs]

    stored = await _list_jobs(context, namespace)
    graph = job_dependencies.build_graph({job.name: job for job in (*stored, *jobs)}.values())
    is_any_missing = any(name not in graph for names in added for name in names)
    successes = await _read_successes(context, namespace) if is_any_missing else {}
    reviews = [
        _review_names(job, [name for name in names if name not in graph], successes)
        for job, names in zip(jobs, added, strict=True)
    ]
    starts = [job.name for job in jobs]
    try:
        depths = job_dependencies.find_depths(graph, starts)
    except job_dependencies.CycleError as error:
        blamed = next((index for index, name in enumerate(starts) if name in error.names), 0)
        reviews[blamed].problems.append(Problem(_FIELD, _describe_cycle(error.names, starts[blamed])))
        return [Checked(review) for review in reviews]
    return [Checked(review, depths[name]) for review, name in zip(reviews, starts, strict=True)]


def _read(manifest: Object, index: int, before: TrainingJob | None) -> TrainingJob:
    """The API server ignores a status in a write. A job with `generateName` gets a name that none can use."""
    name = manifest["metadata"].get("name") or f"(job {index + 1})"
    job = TrainingJob.read({"metadata": {"name": name}, "spec": manifest["spec"]})
    return replace(job, status=before.status) if before else job


def _describe_cycle(names: list[str], first: str) -> str:
    start = names.index(first) if first in names else 0
    names = names[start:] + names[:start]
    shown = names if len(names) <= _SHOWN_NAMES else [*names[:_SHOWN_NAMES], "..."]
    return f"these would wait for each other for ever: {' -> '.join([*shown, names[0]])}"


def _review_names(job: TrainingJob, missing: list[str], successes: dict[str, int]) -> Review:
    review = Review([], [])
    for name in missing:
        path = (*_FIELD, job.manifest["spec"]["after"].index(name))
        if time := successes.get(name):
            message = (
                f'"{name}" was deleted, but it succeeded at {job_status.format_time(time)}, so it counts'
            )
            review.warnings.append(Problem(path, message))
            continue
        message = f'no job or sweep is named "{name}"; submit it first, or see `paddlectl get jobs`'
        review.problems.append(Problem(path, message))
    return review


async def _list_jobs(context: Context, namespace: str) -> list[TrainingJob]:
    answer = await forwarder.send(context, Call("list", JOBS, namespace, version="v1"))
    if not answer.ok:
        raise answer.refusal()
    jobs = map(TrainingJob.read, answer.json()["items"])
    return [job for job in jobs if not job.deleting]


async def _read_successes(context: Context, namespace: str) -> dict[str, int]:
    authorization.require_tenant(context, namespace)
    account_id = context.state.accounts.all[namespace].id
    try:
        with context.state.disks.open(context.user) as disk:
            return await disk.run(success_records.load, context.settings.storage_dir, account_id)
    except ValueError:
        # The controller logs the damage, and starts the record anew.
        return {}
    except (OSError, NewerFormatError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Refusal(503, f"the record of the jobs that succeeded cannot be read: {cause}") from None
