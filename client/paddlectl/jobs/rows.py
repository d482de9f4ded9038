"""Jobs, pods and events as the rows of a table. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass

from paddle_core import job_summary, names
from paddlectl import terminal
from paddlectl.http_client import Object
from paddlectl.jobs import handles

Row = tuple[object, ...]


@dataclass(frozen=True)
class Kind:
    plural: str
    headings: tuple[str, ...]
    row: Callable[[Object], Row]
    order: Callable[[Object], tuple[object, ...]]

    def path(self, namespace: str) -> str:
        return names.jobs_path(namespace) if self is JOBS else handles.core_path(namespace, self.plural)


def _age(one: Object) -> str:
    return terminal.age(one["metadata"]["creationTimestamp"])


def _job(job: Object) -> Row:
    status = job_summary.status(job)
    return job["metadata"]["name"], status["phase"], status.get("trainers", 0), _age(job), status["message"]


def _pod(pod: Object) -> Row:
    attempt = pod["metadata"].get("labels", {}).get(names.ATTEMPT_LABEL)
    phase, detail = job_summary.pod_state(pod)
    return pod["metadata"]["name"], phase, attempt, pod["spec"].get("nodeName"), _age(pod), detail


def _event(event: Object) -> Row:
    about = event["involvedObject"].get("name")
    return (
        terminal.age(job_summary.event_time(event)),
        event.get("type"),
        event.get("reason"),
        about,
        event.get("message"),
    )


JOBS = Kind(
    "jobs",
    ("NAME", "PHASE", "TRAINERS", "AGE", "MESSAGE"),
    _job,
    lambda job: (job["metadata"]["creationTimestamp"], job["metadata"]["name"]),
)
PODS = Kind("pods", ("NAME", "PHASE", "ATTEMPT", "NODE", "AGE", "DETAIL"), _pod, job_summary.pod_order)
EVENTS = Kind("events", ("AGE", "TYPE", "REASON", "ABOUT", "MESSAGE"), _event, job_summary.event_order)
