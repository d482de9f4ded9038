"""Admission of names: a job and a sweep cannot share one, since commands and `spec.after` take either."""

from collections.abc import Sequence

from paddle_core import sweeps
from paddle_core.kube.api import Object
from paddle_core.problems import Problem
from paddle_core.training_job import TrainingJob
from paddle_proxy.base.calls import JOBS, Call
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services.context import Context
from paddle_proxy.services.kubernetes import forwarder
from paddle_proxy.services.kubernetes.forwarder import Answer
from paddle_proxy.services.replica_state import ANY_VERSION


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


def note_write(context: Context, call: Call, job: Object, answer: Answer) -> None:
    """Remember the version at which a trial was stored, so that the next check cannot miss its sweep."""
    if answer.ok and "dryRun" not in call.query and job["spec"].get("sweep"):
        context.state.newest_trial_version = answer.json()["metadata"]["resourceVersion"]


async def _find_sweeps(context: Context, namespace: str, wanted: set[str]) -> set[str]:
    """Return those of `wanted` that name a stored sweep.

    A list from etcd decodes every job in the namespace, so the API server's cache is asked first. The cache
    may still hold a sweep that was deleted, so only etcd's word refuses a name.
    """
    if not wanted:
        return set()
    version = context.state.newest_trial_version
    try:
        cached = {"resourceVersion": version, "resourceVersionMatch": "NotOlderThan"}
        if not await _list_sweeps(context, namespace, wanted, cached):
            return set()
    except Refusal:
        # After etcd was restored from a backup, the cache would never reach that version.
        context.state.newest_trial_version = ANY_VERSION
    return await _list_sweeps(context, namespace, wanted, {})


async def _list_sweeps(context: Context, namespace: str, wanted: set[str], query: dict[str, str]) -> set[str]:
    async def list_jobs(query: dict[str, str]) -> Answer:
        return await forwarder.send(context, Call("list", JOBS, namespace, version="v1", query=query))

    selector = f"spec.sweep.name={min(wanted)}" if len(wanted) == 1 else "spec.sweep.name!="
    if (answer := await list_jobs(query | {"fieldSelector": selector})).status == 400:
        # Kubernetes 1.30 cannot select by a field of the spec.
        answer = await list_jobs(query)
    if not answer.ok:
        raise answer.refusal()
    return wanted & {sweeps.sweep_name(TrainingJob.read(manifest)) for manifest in answer.json()["items"]}


async def _has_job(context: Context, namespace: str, name: str) -> bool:
    answer = await forwarder.send(context, Call("get", JOBS, namespace, name, version="v1"))
    if not answer.ok and answer.status != 404:
        raise answer.refusal()
    return answer.ok
