"""Converts an observed job into the scheduler's input: a pending job or an admitted one. No I/O."""

from collections import Counter
from collections.abc import Iterable

from paddle_controller.jobs import resize
from paddle_controller.jobs.observed import ObservedJob
from paddle_controller.jobs.pod_state import PSERVER, TRAINER, Member, PodState
from paddle_controller.scheduler.model import (
    AdmittedJob,
    Decision,
    ElasticRange,
    JobKey,
    PendingJob,
    PodGroup,
    Resources,
)
from paddle_core.job_spec import JobSpec, Role
from paddle_core.job_status import Phase, Reason, Status


def build_pending_job(
    key: JobKey, spec: JobSpec, status: Status, waiting_since: int, last_decision: Decision | None = None
) -> PendingJob:
    """Describe a waiting job. After a restart of the controller, the status stands in for `last_decision`."""
    maximum = min(spec.max_trainers, status.next_trainers or spec.max_trainers)
    preemptible = spec.preemptible or status.preemptible
    # The room of a job that restarts to resize is kept for it, unless it now needs more than it was granted.
    is_resizing = status.phase == Phase.RESTARTING and spec.min_trainers <= status.next_trainers
    return PendingJob(
        key=key,
        waiting_since=waiting_since,
        trainer=Resources.of(spec.trainer.requests),
        min_trainers=spec.min_trainers,
        pserver=Resources.of(spec.pserver.requests),
        pservers=spec.pservers,
        placement=spec.trainer.placement,
        pserver_placement=spec.pserver.placement,
        max_trainers=maximum if spec.resizable else spec.min_trainers,
        resizes_live=spec.resizes_live,
        priority=spec.priority.value,
        preemptible=preemptible,
        run_seconds=status.run_seconds,
        is_making_room=is_resizing or (last_decision or status).reason == Reason.MAKING_ROOM,
        keeps_its_room=is_resizing and not preemptible,
    )


def build_orphans(key: JobKey, pods: Iterable[PodState]) -> AdmittedJob | None:
    """Account for pods that belong to no attempt. They are being deleted, but still hold resources."""
    terminating = tuple((pod.node, pod.requests) for pod in pods if not pod.ended)
    return AdmittedJob(key, terminating=terminating) if terminating else None


def build_admitted_job(
    key: JobKey, observed: ObservedJob, waiting_since: int | None = None
) -> AdmittedJob | None:
    """Describe the resources that the job holds, or return None if it holds none."""
    spec = observed.spec
    if not (spec and observed.status.current) or not (members := _members_needing_resources(observed)):
        return build_orphans(key, observed.pods)
    # While the job restarts to resize, its old pods stand in for the new ones, so that no other job grows
    # into the gap.
    pods = {member: pod for member in members if (pod := observed.member_pods.get(member)) and not pod.ended}
    elastic_range = _build_elastic_range(observed, spec, pods)
    extras = set(resize.list_extras(observed, spec)) if elastic_range else set()
    bound, unbound = [], Counter[Role]()
    for member in members:
        if member in extras:
            continue
        if (pod := pods.get(member)) and (node := pod.node or pod.nominated_node):
            bound.append((node, pod.requests))
        else:
            unbound[spec.pserver if member.role == PSERVER else spec.trainer] += 1
    terminating = (pod for pod in observed.pods if not pod.ended and pods.get(pod.member) is not pod)
    status, attempt = observed.status, observed.attempt
    started_at = status.admit_time or attempt.admit_time
    return AdmittedJob(
        key=key,
        bound=tuple(bound),
        unbound=tuple(
            PodGroup.of_job(Resources.of(role.requests), count, role.placement)
            for role, count in unbound.items()
        ),
        placement=spec.trainer.placement,
        terminating=tuple((pod.node, pod.requests) for pod in terminating),
        elastic_range=elastic_range,
        unschedulable=any(pod.unschedulable for member, pod in pods.items() if member not in extras),
        priority=spec.priority.value,
        preemptible=observed.is_preemptible,
        # The scheduler counts all the time since `started_at`, which includes any restarts.
        run_seconds=max(0, status.run_seconds - (attempt.admit_time - started_at)),
        started_at=started_at,
        waiting_since=waiting_since,
    )


def _members_needing_resources(observed: ObservedJob) -> list[Member]:
    attempt, membership = observed.attempt, observed.membership
    if attempt.ending:
        next_trainers = [Member(TRAINER, rank) for rank in range(attempt.ending.trainers)]
        return membership.with_role(PSERVER) + next_trainers if next_trainers else []
    succeeded = {Member(TRAINER, rank) for rank in attempt.succeeded}
    return [member for member in membership.members() if member not in succeeded]


def _build_elastic_range(
    observed: ObservedJob, spec: JobSpec, pods: dict[Member, PodState]
) -> ElasticRange | None:
    attempt, can_grow = observed.attempt, resize.can_grow(observed)
    if not resize.can_resize(observed, spec) or spec.min_trainers == spec.max_trainers == attempt.trainers:
        return None
    has_cooled_down = observed.now >= resize.cooldown_end(observed, spec)
    is_settled = has_cooled_down and bool(spec.resizes_live or attempt.start_time)
    return ElasticRange(
        trainer=Resources.of(spec.trainer.requests),
        min_trainers=spec.min_trainers if can_grow else min(spec.min_trainers, attempt.trainers),
        max_trainers=spec.max_trainers,
        trainers=attempt.trainers,
        extras=tuple(
            pods[extra].node if extra in pods else "" for extra in resize.list_extras(observed, spec)
        ),
        resizes_live=spec.resizes_live,
        may_grow=is_settled and can_grow,
        may_donate=is_settled or spec.resizes_live,
    )
