"""The part of a job's page that says how to get inside the job."""

from dataclasses import dataclass

from paddle_core import job_servers
from paddle_core.training_job import TrainingJob
from paddle_proxy.base.calls import DEBUGGING, Resource
from paddle_proxy.console.page_request import PageRequest

_EXEC, _PORT_FORWARD = DEBUGGING


@dataclass(frozen=True)
class Way:
    """A command, and the policy lines that the visitor lacks for it."""

    title: str
    command: str
    missing_lines: list[str]


def list_ways(page: PageRequest, job: TrainingJob) -> list[Way]:
    def way(title: str, command: str, *needed: Resource) -> Way:
        lines = [
            f"p, {page.context.subject}, {job.namespace}, {resource}, create, allow"
            for resource in needed
            if not page.can("create", resource, job.namespace)
        ]
        return Way(title, f"paddlectl {command} --namespace {job.namespace}", lines)

    if job.status.is_finished:
        return []
    shell = way("Shell", f"shell {job.name}", _EXEC)
    match job_servers.kind_of(job):
        case job_servers.NOTEBOOK:
            return [way("Notebook", f"notebook --name {job.name}", _EXEC, _PORT_FORWARD), shell]
        case job_servers.TENSORBOARD:
            return [way("TensorBoard", f"tensorboard --name {job.name}", _PORT_FORWARD), shell]
    return [shell, way("A port", f"port-forward {job.name} 8080", _PORT_FORWARD)]
