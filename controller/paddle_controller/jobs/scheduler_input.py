"""Converts an observed job into the scheduler's input: a pending job or an admitted one. No I/O."""

from collections import Counter

from paddle_controller.jobs import resize
from paddle_controller.jobs.members import PSERVER, TRAINER, Member
from paddle_controller.jobs.observed import ObservedJob
from paddle_controller.jobs.pod_state import Pod
from paddle_controller.scheduler.model import AdmittedJob, ElasticRange, PendingJob, Resources
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Status
from paddle_core.kube.informer import Key


def build_pending_job(key: Key, job: JobSpec, status: Status, since: int) -> PendingJob:
    trainer, pserver = Resources.of(job.trainer.requests), Resources.of(job.pserver.requests)
    most = (
        min(job.max_trainers, status.next_trainers or job.max_trainers) if job.resizable else job.min_trainers
    )
    return PendingJob(
        key, since, trainer, job.min_trainers, pserver, job.pservers, job.placement, most, job.resizes_live
    )


def build_orphans(key: Key, pods: list[Pod]) -> AdmittedJob | None:
    """Pods that no attempt accounts for. They are on their way out."""
    leaving = tuple((pod.node, pod.room) for pod in pods if not pod.ended)
    return AdmittedJob(key, leaving=leaving) if leaving else None


def build_admitted_job(key: Key, observed: ObservedJob) -> AdmittedJob | None:
    job = observed.job
    if not (job and observed.status.current) or not (members := _members(observed)):
        return build_orphans(key, list(observed.pods))
    # The pods of an attempt that is ending stand in for those of the next, so that nobody grows into the gap.
    pods = {member: pod for member in members if (pod := observed.own.get(member)) and not pod.ended}
    elastic_range = _build_elastic_range(observed, job, pods)
    extras = set(resize.list_extras(observed, job)) if elastic_range else set()
    bound, unbound = [], Counter[Resources]()
    for member in members:
        if member in extras:
            continue
        if (pod := pods.get(member)) and (pod.node or pod.nominated):
            bound.append((pod.node or pod.nominated, pod.room))
        else:
            unbound[Resources.of((job.pserver if member.role == PSERVER else job.trainer).requests)] += 1
    leaving = tuple(
        (pod.node, pod.room) for pod in observed.pods if not pod.ended and pods.get(pod.member) is not pod
    )
    stuck = any(pod.stuck for member, pod in pods.items() if member not in extras)
    return AdmittedJob(
        key, tuple(bound), tuple(unbound.items()), job.placement, leaving, elastic_range, stuck
    )


def _members(observed: ObservedJob) -> list[Member]:
    """The places that the job needs room for."""
    attempt, membership = observed.attempt, observed.membership
    if attempt.ending:
        coming = [Member(TRAINER, rank) for rank in range(attempt.ending.trainers)]
        return membership.of(PSERVER) + coming if coming else []
    done = {Member(TRAINER, rank) for rank in attempt.succeeded}
    return [member for member in membership.members() if member not in done]


def _build_elastic_range(observed: ObservedJob, job: JobSpec, pods: dict[Member, Pod]) -> ElasticRange | None:
    attempt = observed.attempt
    if not resize.can_change(observed, job) or job.min_trainers == job.max_trainers == attempt.trainers:
        return None
    calm = observed.now >= resize.cooldown_end(observed, job) and bool(job.resizes_live or attempt.start_time)
    return ElasticRange(
        Resources.of(job.trainer.requests),
        min(job.min_trainers, attempt.trainers) if not resize.can_grow(observed) else job.min_trainers,
        job.max_trainers,
        attempt.trainers,
        tuple(pods[member].node if member in pods else "" for member in resize.list_extras(observed, job)),
        job.resizes_live,
        grows=calm and resize.can_grow(observed),
        shares=calm or job.resizes_live,
    )
