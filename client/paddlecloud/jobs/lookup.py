"""Finds jobs, and their pods and events."""

import contextlib
import re
from collections.abc import Sequence

from paddle_core import names, sweeps
from paddle_core.problems import quote, suggest
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection, Object
from paddlecloud.errors import Error, NotFound, Refused


def check_namespace(namespace: str | None) -> None:
    """Refuse a name that is no namespace's, before it goes into a URL."""
    if namespace is not None and not names.is_dns_label(namespace):
        raise Error(f"{quote(namespace)} is not a valid name for a namespace")


def core_path(namespace: str, plural: str) -> str:
    """Return the path of a list in Kubernetes' core API group. An empty namespace means all of them."""
    return f"/api/v1/namespaces/{namespace}/{plural}" if namespace else f"/api/v1/{plural}"


def find_object(connection: Connection, path: str) -> Object | None:
    try:
        return connection.call("GET", path)
    except NotFound:
        return None


def find_job(connection: Connection, namespace: str, name: str) -> TrainingJob | None:
    manifest = names.is_dns_label(name) and find_object(connection, names.jobs_path(namespace, name))
    return TrainingJob.read(manifest) if manifest else None


def get_job(connection: Connection, namespace: str, name: str) -> TrainingJob:
    """Return a job, or raise NotFound with a guess at the name that was meant."""
    if job := find_job(connection, namespace, name):
        return job
    jobs = []
    with contextlib.suppress(Refused):
        jobs = list_jobs(connection, namespace)
    raise no_such_job(namespace, name, jobs)


def no_such_job(namespace: str, name: str, jobs: Sequence[TrainingJob]) -> NotFound:
    """Make the error for a name that none of the namespace's `jobs` has."""
    if trials := sweeps.trials_of(jobs, name):
        return NotFound(f"{quote(name)} is a sweep; name one of its trials, such as {trials[0].name}")
    known = [*(job.name for job in jobs), *filter(None, dict.fromkeys(map(sweeps.sweep_name, jobs)))]
    advice = suggest(name, known) or "; `paddlectl get jobs -a` lists them"
    if (worker := re.fullmatch(r"(.+)-(?:trainer|pserver)-[0-9]+", name)) and worker[1] in known:
        advice = f"; that is a worker of the job {quote(worker[1])}"
    return NotFound(f"there is no job {quote(name)} in {namespace}{advice}")


def list_jobs(connection: Connection, namespace: str) -> list[TrainingJob]:
    """List the jobs in a namespace. An empty namespace means all that the caller may see."""
    return [TrainingJob.read(manifest) for manifest in connection.items(names.jobs_path(namespace))]


def list_pods(connection: Connection, namespace: str, job_name: str) -> list[Object]:
    return list(connection.items(core_path(namespace, "pods"), labelSelector=f"{names.JOB_LABEL}={job_name}"))


def list_events(connection: Connection, job: TrainingJob) -> list[Object]:
    return list(
        connection.items(core_path(job.namespace, "events"), fieldSelector=f"involvedObject.uid={job.uid}")
    )


def written_spec(job: TrainingJob) -> Object:
    """Return the spec as the user wrote it. Unlike `job.spec`, this does not wait for the schema to load."""
    spec: Object = job.manifest.get("spec", {})
    return spec


def workspace(job: TrainingJob) -> str:
    """Return the job's working folder as its pods see it. It is empty for a job that runs in the home."""
    return str(written_spec(job).get("trainer", {}).get("workspace") or "")
