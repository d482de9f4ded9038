"""One scheduling cycle: a pure function from the cluster's state to a trainer count for each job.

Resources go, in this order, to the pods that running jobs must keep, to waiting jobs' minimums, to other
workloads' pending pods, to existing extras, and to new extras. A job is told to add a pod only once the
resources are free. Otherwise kube-scheduler would preempt for it, and could pick the wrong trainer.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from paddle_controller.scheduler import fair_share, preemption, reasons
from paddle_controller.scheduler.cluster_snapshot import ElasticAllocation, Snapshot
from paddle_controller.scheduler.job_admission import Admission
from paddle_controller.scheduler.model import Cluster, Decision, ElasticRange, Group, PendingJob
from paddle_core.job_spec import Placement
from paddle_core.job_status import Reason
from paddle_core.kube.informer import Key


def plan(
    cluster: Cluster, pending_jobs: Iterable[PendingJob], overdue: Callable[[PendingJob], bool]
) -> dict[Key, Decision]:
    """Returns a decision for every pending job, and for every admitted job that may change its size."""
    snapshot = Snapshot(cluster)
    _enforce_bounds(cluster, snapshot)
    for admitted_job in sorted(cluster.admitted_jobs, key=lambda one: one.key):
        for group in admitted_job.unbound:
            _reserve(
                snapshot, group, admitted_job.placement, reasons.FOR_A_MINIMUM if admitted_job.stuck else ""
            )

    admitter = Admission(cluster, snapshot)
    decisions = {
        key: _raise_to_minimum(admitter, allocation)
        for key, allocation in snapshot.allocations.items()
        if allocation.elastic_range.trainers < allocation.elastic_range.fewest
    }
    for pending_job in sorted(pending_jobs, key=lambda one: (one.since, one.key)):
        decisions[pending_job.key] = decision = admitter.admit(pending_job, overdue(pending_job))
        if 0 < decision.trainers < pending_job.most:
            elastic_range = ElasticRange(
                pending_job.trainer,
                pending_job.trainers,
                pending_job.most,
                pending_job.trainers,
                live=pending_job.live,
            )
            snapshot.open(pending_job.key, elastic_range, pending_job.placement).new = True

    for foreign_pod, count in Counter(cluster.foreign_pods).items():
        _reserve(
            snapshot,
            (foreign_pod.size, count),
            foreign_pod.placement,
            reasons.FOR_A_FOREIGN_POD if foreign_pod.stuck else "",
        )
    fair_share.assign_unbound(snapshot)
    fair_share.share(snapshot)
    for key, allocation in snapshot.allocations.items():
        if allocation.new or key not in decisions:
            decisions[key] = _decide(cluster, allocation, decisions.get(key, Decision(0)))
    return decisions


def _enforce_bounds(cluster: Cluster, snapshot: Snapshot) -> None:
    for allocation in snapshot.allocations.values():
        if allocation.elastic_range.trainers > allocation.elastic_range.most:
            snapshot.cut(
                allocation, max(0, allocation.elastic_range.most - allocation.base), reasons.NEW_MAXIMUM
            )
    for namespace in cluster.quotas:
        preemption.free_quota(snapshot, namespace, reasons.OVER_QUOTA)


def _reserve(snapshot: Snapshot, group: Group, placement: Placement, cause: str) -> None:
    """Reserves resources for as many of these unbound pods as fit. With a `cause`, it preempts extras."""
    size, count = group
    for node_capacity in (snapshot.now, snapshot.soon):
        if count:
            assignments = node_capacity.assign(size, count, placement)
            node_capacity.take(assignments, -1)
            snapshot.settle(assignments)
            count -= sum(assign[2] for assign in assignments)
    if count and (proof := snapshot.firm.assign(size, count, placement)):
        if cause:
            preemption.assign(snapshot, [group], placement, proof, cause)
        else:
            snapshot.soon.take(proof)
            snapshot.now.take(proof)


def _raise_to_minimum(admitter: Admission, allocation: ElasticAllocation) -> Decision:
    """A running job whose minimum was raised asks for the difference as a waiting job would, but first."""
    elastic_range, allocation.grows = allocation.elastic_range, False
    lacking = PendingJob(
        allocation.key,
        0,
        elastic_range.trainer,
        elastic_range.fewest - elastic_range.trainers,
        placement=allocation.placement,
    )
    decision = admitter.admit(lacking, overdue=False)
    if not decision.trainers:
        return replace(decision, trainers=elastic_range.trainers)
    return Decision(elastic_range.fewest, Reason.SCALED_UP, reasons.NEW_MINIMUM, decision.assignments)


def _decide(cluster: Cluster, allocation: ElasticAllocation, admission: Decision) -> Decision:
    elastic_range = allocation.elastic_range
    added = [
        node
        for at, node in enumerate(allocation.nodes)
        if at >= allocation.real and at not in allocation.late
    ]
    if allocation.late and not elastic_range.live and not allocation.new:
        # The job restarts once, when all of its new trainers fit.
        added = []
    trainers = allocation.base + allocation.real + len(added)
    assignments = (
        *admission.assignments,
        *((cluster.nodes[node].name, elastic_range.trainer) for node in added),
    )
    if trainers == elastic_range.trainers:
        return Decision(trainers, assignments=assignments)
    return Decision(
        trainers,
        Reason.SCALED_UP if trainers > elastic_range.trainers else Reason.SCALED_DOWN,
        allocation.cause,
        assignments,
    )
