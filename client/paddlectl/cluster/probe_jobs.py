"""Submits the jobs that run job_probe.sh, and reads what their pods report."""

import math
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import resources

from paddle_core import job_pods, names
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection, Object
from paddlecloud.errors import Error, Refused
from paddlecloud.jobs import lookup

_SCRIPT = resources.files("paddlectl.cluster").joinpath("job_probe.sh").read_text()
_LIMITS = {"cpu": "250m", "memory": "128Mi"}
_PORT = "7164"
_SPARE_SECONDS = 30
_POLL_SECONDS = 0.5
_LOG_BYTES = 2**20
_REPORT = re.compile(r"^doctor: ([-a-z]+) (yes|no|unable) ?(.{0,300}).*\n", re.MULTILINE)


@dataclass(frozen=True)
class Report:
    """What a pod found in one step: "yes", "no" or "unable". `count` is how often it has reported on it."""

    answer: str
    detail: str = ""
    count: int = 1


# This maps each step to one pod's latest report on it.
Reports = Mapping[str, Report]


@dataclass(frozen=True)
class Plan:
    """What all the jobs of one run share."""

    image: str
    token: str
    # These are the keys of the taints to tolerate.
    tolerations: tuple[str, ...]
    # This is on the clock of `time.monotonic`.
    deadline: float
    # A job that the scheduler has not admitted after this long is given up.
    queue_seconds: int
    # This is how long to wait for what another pod does.
    patience_seconds: int
    # The admin's rules may require labels.
    labels: Mapping[str, str]
    # This is `job.runSeconds`, the longest deadline that a job may have. 0 means no limit.
    run_seconds: int


class NoReport(Error):
    """A job ended, or the time ran out, before its pods had reported."""

    def __init__(self, message: str, job: TrainingJob) -> None:
        super().__init__(message)
        self.status = job.status


def parse_reports(log: str) -> Reports:
    found: dict[str, Report] = {}
    for step, answer, detail in _REPORT.findall(log):
        found[step] = Report(answer, detail, found[step].count + 1 if step in found else 1)
    return found


def build_job(name: str, pods: int, plan: Plan, variables: Mapping[str, str], device: str) -> Object:
    """Build a TrainingJob that ends by itself soon after the deadline, even if the doctor is killed."""
    seconds = max(1, math.ceil(plan.deadline - time.monotonic()))
    lifetime = seconds + _SPARE_SECONDS
    variables = {
        "SCRIPT": _SCRIPT,
        "TOKEN": plan.token,
        "PORT": _PORT,
        "PATIENCE": str(plan.patience_seconds),
        "SECONDS": str(lifetime),
        **variables,
    }
    spec = {
        "image": plan.image,
        "env": [{"name": f"DOCTOR_{key}", "value": value} for key, value in variables.items()],
        "tolerations": [{"key": key, "operator": "Exists"} for key in plan.tolerations],
        # The controller's word on why a job did not start must come before the doctor gives up.
        "startDeadlineSeconds": max(1, seconds * 3 // 4),
        # The script ends by itself, but the admin's rules may require a deadline.
        "activeDeadlineSeconds": min(lifetime, plan.run_seconds or lifetime),
        "trainer": {
            # The script is not the entrypoint, which a pod searches for pipes and for bash's syntax.
            "entrypoint": 'eval "$DOCTOR_SCRIPT"',
            "min-instance": pods,
            "resources": {"limits": _LIMITS | ({device: "1"} if device else {})},
        },
    }
    metadata = {"name": name, "labels": dict(plan.labels)}
    return {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": metadata, "spec": spec}


class ProbeJob:
    """A submitted job. `variables` are those of job_probe.sh, without their prefix."""

    def __init__(
        self,
        connection: Connection,
        plan: Plan,
        namespace: str,
        name: str,
        pods: int,
        variables: Mapping[str, str],
        device: str = "",
    ) -> None:
        self._connection, self._plan = connection, plan
        self._namespace, self._name, self._pods = namespace, name, pods
        connection.call("POST", names.jobs_path(namespace), build_job(name, pods, plan, variables, device))
        self._submitted = time.monotonic()

    def pods(self) -> list[Object]:
        return lookup.list_pods(self._connection, self._namespace, self._name)

    def reports(self) -> list[Reports]:
        """Read what each pod has reported so far, by rank."""
        return [parse_reports(self._read_log(rank)) for rank in range(self._pods)]

    def wait(self, is_done: Callable[[Reports], bool]) -> list[Reports]:
        """Wait until every pod's reports satisfy `is_done`, or raise NoReport."""
        while True:
            job = lookup.get_job(self._connection, self._namespace, self._name)
            reports = self.reports() if job.status.attempt else [{}]
            if all(map(is_done, reports)):
                return reports
            if why := self._why_give_up(job):
                state = job.status.message or "the controller has not seen it"
                raise NoReport(f"{why}: {state}", job)
            time.sleep(_POLL_SECONDS)

    def _why_give_up(self, job: TrainingJob) -> str:
        now = time.monotonic()
        if job.status.is_finished:
            return f"the job {self._name} ended"
        if not job.status.current and now > self._submitted + self._plan.queue_seconds:
            return f"the job {self._name} was not admitted in {self._plan.queue_seconds} s"
        return f"the time ran out for the job {self._name}" if now > self._plan.deadline else ""

    def _read_log(self, rank: int) -> str:
        path = f"{lookup.core_path(self._namespace, 'pods')}/{self._name}-trainer-{rank}/log"
        query = {"container": job_pods.CONTAINER, "limitBytes": str(_LOG_BYTES)}
        try:
            with self._connection.open("GET", path, query=query) as reply:
                return reply.read().decode(errors="replace")
        except Refused as refusal:
            # The pod is not there yet, or its container has not started.
            if refusal.code in (400, 404):
                return ""
            raise
