"""One scheduling cycle: a pure function from the cluster's state to a trainer count for each job.

Resources go, in this order, to the pods that running jobs must keep, to waiting jobs' minimums, to other
workloads' pending pods, to existing extras, and to new extras. A job is told to add a pod only once the
resources are free. Otherwise kube-scheduler would preempt for it, and could pick the wrong trainer.
"""

import contextlib
import gc
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import replace

from paddle_controller.scheduler import explanations, fair_share, preemption
from paddle_controller.scheduler.bin_packing import count_pods
from paddle_controller.scheduler.cluster_snapshot import ElasticAllocation, Snapshot
from paddle_controller.scheduler.job_admission import Admission
from paddle_controller.scheduler.model import (
    AdmittedJob,
    Cluster,
    Decision,
    ElasticRange,
    JobKey,
    PendingJob,
    Plan,
    PodGroup,
)
from paddle_controller.scheduler.turns import Turns
from paddle_core.job_status import Reason


@contextlib.contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """A large cycle makes so many objects that the collector would walk the whole heap several times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_pause_garbage_collection()
def plan(
    cluster: Cluster, pending_jobs: Iterable[PendingJob], is_overdue: Callable[[PendingJob], bool]
) -> Plan:
    """Return a decision for every pending job, and for every admitted job that may resize or must stop."""
    jobs = list(pending_jobs)
    decisions, owed = _plan_once(cluster, jobs, is_overdue, frozenset())
    if owed:
        # A job within its guarantee was behind one that could not start, and a borrower got in between.
        decisions, _ = _plan_once(cluster, jobs, is_overdue, owed)
    return decisions


def _plan_once(
    cluster: Cluster,
    pending_jobs: list[PendingJob],
    is_overdue: Callable[[PendingJob], bool],
    owed: Set[JobKey],
) -> tuple[Plan, set[JobKey]]:
    """Return a plan, and the jobs that it leaves without their guarantee after it has let a borrower in."""
    snapshot = Snapshot(cluster)
    _enforce_maximums_and_quotas(cluster, snapshot)
    for admitted in sorted(cluster.admitted_jobs, key=lambda job: job.key):
        for group in admitted.unbound:
            cause = explanations.FOR_A_MINIMUM if admitted.unschedulable else None
            _reserve_unbound(snapshot, group, cause)

    admission = Admission(cluster, snapshot)
    decisions = Plan()
    shortfalls = [
        _build_shortfall(snapshot.allocations[job.key], job)
        for job in sorted(cluster.admitted_jobs, key=lambda job: job.key)
        if job.elastic_range and job.elastic_range.trainers < job.elastic_range.min_trainers
    ]
    for job in shortfalls:
        decisions[job.key] = _raise_to_minimum(admission, snapshot.allocations[job.key], job)
    queue, passed_over = _admit_in_turns(
        cluster, snapshot, admission, pending_jobs, is_overdue, owed, decisions
    )
    for job in admission.select_needing_nodes([*shortfalls, *queue]):
        decisions[job.key] = replace(decisions[job.key], needs_nodes=True)
    for key, cause in admission.preemption.causes.items():
        decisions[key] = Decision(0, Reason.PREEMPTED, cause)

    # Only a job's minimum can preempt other workloads' pods.
    snapshot.exclude_preemptible()
    for pod, count in Counter(cluster.foreign_pods).items():
        cause = explanations.FOR_A_FOREIGN_POD if pod.unschedulable else None
        _reserve_unbound(snapshot, PodGroup(pod.size, count, pod.placement), cause)
    fair_share.place_unbound_extras(snapshot)
    fair_share.distribute_extras(snapshot)
    for key, allocation in snapshot.allocations.items():
        if allocation.is_new or key not in decisions:
            decisions[key] = _decide_size(cluster, allocation, decisions.get(key, Decision(0)))
    return decisions, passed_over


def _admit_in_turns(
    cluster: Cluster,
    snapshot: Snapshot,
    admission: Admission,
    pending_jobs: Iterable[PendingJob],
    is_overdue: Callable[[PendingJob], bool],
    owed: Set[JobKey],
    decisions: Plan,
) -> tuple[list[PendingJob], set[JobKey]]:
    """Add a decision for each waiting job. Return the jobs in turn, and those that a borrower passed over."""
    hopeful, refused, queue = [], [], []
    for job in pending_jobs:
        if refusal := admission.refuse(job):
            decisions[job.key] = refusal
            refused.append(job)
        else:
            hopeful.append(job)
    turns = Turns(cluster, snapshot.shares, hopeful, owed)
    borrowers, passed_over = set[str](), set[JobKey]()
    for job in turns:
        queue.append(job)
        is_guaranteed = snapshot.shares.is_guaranteed(job.key[0], job.total)
        decision = admission.admit(job, is_overdue=is_overdue(job), is_promoted=job.key in turns.promoted)
        decisions[job.key] = decision
        has_room = decision.trainers or decision.reason == Reason.MAKING_ROOM
        if has_room and not is_guaranteed:
            borrowers.add(job.key[0])
        elif is_guaranteed and not has_room and borrowers - {job.key[0]}:
            passed_over.add(job.key)
        if 0 < decision.trainers < job.max_trainers:
            elastic_range = ElasticRange(
                job.trainer,
                job.min_trainers,
                job.max_trainers,
                job.min_trainers,
                resizes_live=job.resizes_live,
            )
            snapshot.add_allocation(job.key, elastic_range, job.placement, decision.assignments).is_new = True
    waiting = [job for job in queue if not decisions[job.key].trainers]
    if waiting:
        times = [admission.preemption.recheck_at, *turns.promotion_times.values()]
        # A job that starts now may be preempted once it has had its minimum run time.
        if any(job.preemptible and decisions[job.key].trainers for job in queue):
            times.append(cluster.now + cluster.timing.min_run_seconds)
        decisions.replan_at = min((time for time in times if cluster.now < time < math.inf), default=None)
    refused.sort(key=lambda job: (job.waiting_since, job.key))
    decisions.positions = {job.key: position for position, job in enumerate(waiting + refused)}
    return queue + refused, passed_over


def _enforce_maximums_and_quotas(cluster: Cluster, snapshot: Snapshot) -> None:
    for allocation in snapshot.allocations.values():
        maximum = allocation.elastic_range.max_trainers
        if allocation.elastic_range.trainers > maximum:
            snapshot.shrink(allocation, max(0, maximum - allocation.base_trainers), explanations.NEW_MAXIMUM)
    for namespace in cluster.quotas:
        preemption.shrink_to_quota(snapshot, namespace, explanations.OVER_QUOTA)


def _reserve_unbound(snapshot: Snapshot, group: PodGroup, preemption_cause: str | None) -> None:
    """Reserve resources for as many of these pods as fit. Extras are preempted only if a cause is given."""
    for capacity in (snapshot.free_now, snapshot.free_soon):
        if group.replicas:
            assignments = capacity.assign(group, capacity.packing_order)
            # `assign` has charged one of the three counts, and `charge_nodes` charges them all.
            capacity.release(assignments)
            snapshot.charge_nodes(assignments)
            group = group._replace(replicas=group.replicas - count_pods(assignments))
    if group.replicas and (reservation := snapshot.reclaimable.assign(group)):
        if preemption_cause:
            preemption.assign_by_preempting(snapshot, [group], reservation, preemption_cause)
        else:
            snapshot.free_soon.reserve(reservation)
            snapshot.free_now.reserve(reservation)


def _build_shortfall(allocation: ElasticAllocation, job: AdmittedJob) -> PendingJob:
    """Describe as a waiting job the trainers that a running job lacks since its minimum was raised."""
    elastic_range = allocation.elastic_range
    lacking = elastic_range.min_trainers - elastic_range.trainers
    return PendingJob(
        allocation.key,
        0,
        elastic_range.trainer,
        lacking,
        placement=allocation.placement,
        preemptible=job.preemptible,
    )


def _raise_to_minimum(admission: Admission, allocation: ElasticAllocation, shortfall: PendingJob) -> Decision:
    """Admit the trainers that a running job lacks, ahead of waiting jobs."""
    elastic_range, allocation.may_grow = allocation.elastic_range, False
    decision = admission.refuse(shortfall) or admission.admit(shortfall, preempts_jobs=False)
    if not decision.trainers:
        return replace(decision, trainers=elastic_range.trainers)
    return Decision(
        elastic_range.min_trainers, Reason.SCALED_UP, explanations.NEW_MINIMUM, decision.assignments
    )


def _decide_size(cluster: Cluster, allocation: ElasticAllocation, admission_decision: Decision) -> Decision:
    """Turn an allocation into a decision, counting only the new extras whose resources are already free."""
    elastic_range = allocation.elastic_range
    added = [
        node
        for position, node in enumerate(allocation.nodes)
        if position >= allocation.existing and position not in allocation.deferred
    ]
    if allocation.deferred and not elastic_range.resizes_live and not allocation.is_new:
        # The job restarts only once, when all of its new trainers fit.
        added = []
    trainers = allocation.base_trainers + allocation.existing + len(added)
    assignments = (
        *admission_decision.assignments,
        *((cluster.nodes[node].name, elastic_range.trainer) for node in added),
    )
    if trainers == elastic_range.trainers:
        return Decision(trainers, assignments=assignments)
    reason = Reason.SCALED_UP if trainers > elastic_range.trainers else Reason.SCALED_DOWN
    return Decision(trainers, reason, allocation.cause, assignments)
