"""Short ways to describe one scheduling cycle on nodes of 8 GPUs. A job is named "NAMESPACE/NAME"."""

from paddle_controller.scheduler.cycle import plan
from paddle_controller.scheduler.model import AdmittedJob, Cluster, Node, PendingJob, Resources, Share
from paddle_core.job_status import Reason
from tests.controller.scheduler.fake_cluster import AMPLE

HOUR = 3600
NOW = 1000 * HOUR


def gpus(count):
    return Resources(gpus=count, pods=1)


def guarantee(count):
    return Share(guaranteed=Resources(gpus=count))


def waiting(name, size, waited=0, pods=1, **fields):
    return PendingJob(tuple(name.split("/")), NOW - waited, gpus(size), pods, **fields)


def running(name, size, ran=HOUR, node="n0", preemptible=True, **fields):
    bound = ((node, gpus(size)),)
    return AdmittedJob(tuple(name.split("/")), bound, preemptible=preemptible, started_at=NOW - ran, **fields)


def stopping(name, size):
    return AdmittedJob(tuple(name.split("/")), terminating=(("n0", gpus(size)),))


def decide(*jobs, nodes=1, quota=1000, **shares):
    """Plan a cycle with 300 s of patience. The keywords a, b and c give those namespaces' shares."""
    cluster = Cluster(
        [Node(f"n{index}", AMPLE._replace(gpus=8)) for index in range(nodes)],
        dict.fromkeys("abc", AMPLE._replace(gpus=quota)),
        [job for job in jobs if isinstance(job, AdmittedJob)],
        shares=shares,
        now=NOW,
    )
    pending_jobs = [job for job in jobs if isinstance(job, PendingJob)]
    return plan(cluster, pending_jobs, lambda job: NOW - job.waiting_since > 300)


def started(decisions):
    return {"/".join(key) for key, decision in decisions.items() if decision.trainers}


def preempted(decisions):
    return {"/".join(key): one.message for key, one in decisions.items() if one.reason == Reason.PREEMPTED}
