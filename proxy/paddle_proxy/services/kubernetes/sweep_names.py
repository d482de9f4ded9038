"""Admission of names: a job and a sweep cannot share one, since commands and `spec.after` take either."""

from collections.abc import Sequence

from paddle_core import sweeps
from paddle_core.kube.api import Object
from paddle_core.problems import Problem
from paddle_core.training_job import TrainingJob
from paddle_proxy.base.calls import JOBS, Call
from paddle_proxy.services.context import Context
from paddle_proxy.services.kubernetes import forwarder


async def check(
    context: Context, namespace: str, manifests: Sequence[Object], old: Object | None = None
) -> list[list[Problem]]:
    """Return the problems of each of these valid jobs, which are written together. `old` is an edited job."""
    jobs = [TrainingJob.read({"metadata": job["metadata"], "spec": job["spec"]}) for job in manifests]
    job_names = set() if old else {job.name for job in jobs if job.name}
    sweep_names = set(map(sweeps.sweep_name, jobs)) - {"", old and sweeps.sweep_name(TrainingJob.read(old))}
    taken_by_sweeps = sweep_names | await _find_sweeps(context, namespace, job_names)
    taken_by_jobs = {name for name in sweep_names if await _has_job(context, namespace, name)}
    results = []
    for job in jobs:
        problems = []
        if job.name in job_names & taken_by_sweeps:
            message = f'a sweep is named "{job.name}"; delete it or choose another name'
            problems.append(Problem(("metadata", "name"), message))
        if (name := sweeps.sweep_name(job)) in taken_by_jobs:
            message = f'a job is named "{name}"; delete it or choose another name for the sweep'
            problems.append(Problem(("spec", "sweep", "name"), message))
        results.append(problems)
    return results


async def _find_sweeps(context: Context, namespace: str, wanted: set[str]) -> set[str]:
    """Return the names of stored sweeps, with all of `wanted` that exist."""
    if not wanted:
        return set()
    selector = f"spec.sweep.name={min(wanted)}" if len(wanted) == 1 else "spec.sweep.name!="
    answer = await forwarder.send(
        context, Call("list", JOBS, namespace, version="v1", query={"fieldSelector": selector})
    )
    if answer.status == 400:
        # Kubernetes 1.30 cannot select by a field of the spec.
        answer = await forwarder.send(context, Call("list", JOBS, namespace, version="v1"))
    if not answer.ok:
        raise answer.refusal()
    return {sweeps.sweep_name(TrainingJob.read(manifest)) for manifest in answer.json()["items"]}


async def _has_job(context: Context, namespace: str, name: str) -> bool:
    answer = await forwarder.send(context, Call("get", JOBS, namespace, name, version="v1"))
    if not answer.ok and answer.status != 404:
        raise answer.refusal()
    return answer.ok
