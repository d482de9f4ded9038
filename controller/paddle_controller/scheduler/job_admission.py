"""Admits waiting jobs, oldest first. A job gets its whole minimum or nothing.

Resources held by extras count as free: those extras are preempted, and the job starts once they have stopped.
A later job may overtake one that does not fit, until that one has waited for `--patience-seconds` and so is
*overdue*. After that, later jobs cannot use the resources that the waiting job needs. A job that would not
fit even an idle cluster blocks no other.
"""

from paddle_controller.scheduler import explanations, preemption
from paddle_controller.scheduler.bin_packing import Assignments, fits
from paddle_controller.scheduler.cluster_snapshot import Snapshot
from paddle_controller.scheduler.model import (
    ALL_RESOURCES,
    Cluster,
    Decision,
    PendingJob,
    PodGroup,
    Resources,
)
from paddle_core.job_spec import Placement

# All that decides whether a job fits the nodes.
Shape = tuple[tuple[PodGroup, ...], Placement]


class Admission:
    def __init__(self, cluster: Cluster, snapshot: Snapshot) -> None:
        self._cluster = cluster
        self._snapshot = snapshot
        # The resources that overdue jobs lack, in a namespace's quota and on a set of nodes.
        self._blocked_in_quota: dict[str, set[int]] = {}
        self._blocked_on_nodes: dict[Placement, set[int]] = {}
        # Many jobs have the same shape. Reclaimable resources only shrink during a cycle, so a shape that
        # did not fit need not be tried again.
        self._never_fitting: dict[Shape, Decision | None] = {}
        self._not_fitting_now: dict[Shape, tuple[Decision, list[int]]] = {}

    def admit(self, job: PendingJob, is_overdue: bool) -> Decision:
        snapshot, namespace = self._snapshot, job.key[0]
        need, shape = job.total, (job.groups, job.placement)
        if (quota := self._cluster.quotas.get(namespace)) is None:
            return explanations.NO_TENANT
        if quota.lacks(need):
            return explanations.exceeds_quota(need, quota)
        if never_fits := self._check_idle_cluster(job, shape):
            return never_fits
        free_quota = Resources(*snapshot.quotas[namespace].reclaimable)
        if lacking := free_quota.lacks(need):
            if is_overdue:
                self._blocked_in_quota.setdefault(namespace, set()).update(lacking)
            return explanations.quota_in_use(need, quota, free_quota)
        if any(need[resource] for resource in self._blocked_in_quota.get(namespace, ())):
            return explanations.BEHIND_OLDER_JOB

        reservation = None if shape in self._not_fitting_now else snapshot.reclaimable.assign_all(*shape)
        if reservation is None:
            decision, lacking = self._explain_shortage(job, shape)
            if is_overdue:
                self._blocked_on_nodes.setdefault(job.placement, set()).update(lacking)
                # This reserves quota against other jobs' minimums only. Extras may use it meanwhile.
                snapshot.quotas[namespace].reclaimable[:] = free_quota.plus(need, -1)
            return decision
        if self._would_delay_overdue_job(job):
            snapshot.reclaimable.release(reservation)
            return explanations.BEHIND_OLDER_JOB
        return self._reserve_and_admit(job, reservation)

    def _reserve_and_admit(self, job: PendingJob, reservation: Assignments) -> Decision:
        """Charge the job to its quota and nodes. It starts in this cycle only if both are already free."""
        snapshot, namespace = self._snapshot, job.key[0]
        quota_is_free = fits(snapshot.quotas[namespace].free_now, job.total)
        snapshot.charge_quota(namespace, job.total)
        preemption.shrink_to_quota(snapshot, namespace, explanations.FOR_A_MINIMUM)
        assignments = snapshot.free_now.assign_all(job.groups, job.placement)
        if assignments is None:
            preemption.assign_by_preempting(
                snapshot, job.groups, job.placement, reservation, explanations.FOR_A_MINIMUM
            )
            return explanations.MAKING_ROOM
        snapshot.reclaimable.release(reservation)
        snapshot.reclaimable.reserve(assignments)
        snapshot.free_soon.reserve(assignments)
        if not quota_is_free:
            return explanations.MAKING_ROOM
        nodes = self._cluster.nodes
        pods = tuple((nodes[node].name, size) for node, size, count in assignments for _ in range(count))
        return Decision(job.min_trainers, assignments=pods)

    def _check_idle_cluster(self, job: PendingJob, shape: Shape) -> Decision | None:
        """Explain why the job would not fit even an idle cluster, or return None if it would."""
        if shape not in self._never_fitting:
            idle = self._snapshot.idle
            if (assignments := idle.assign_all(*shape)) is None:
                self._never_fitting[shape] = explanations.does_not_fit_nodes(job, idle, is_idle=True)
            else:
                idle.release(assignments)
                self._never_fitting[shape] = None
        return self._never_fitting[shape]

    def _explain_shortage(self, job: PendingJob, shape: Shape) -> tuple[Decision, list[int]]:
        """Return the decision for a job that does not fit the nodes, and the resources that it lacks."""
        if shape not in self._not_fitting_now:
            reclaimable = self._snapshot.reclaimable
            decision = explanations.does_not_fit_nodes(job, reclaimable, is_idle=False)
            # If the total is enough, the free resources are fragmented, and any pod may be in the way.
            lacking = reclaimable.total(job.placement).lacks(job.total) or list(ALL_RESOURCES)
            self._not_fitting_now[shape] = decision, lacking
        return self._not_fitting_now[shape]

    def _would_delay_overdue_job(self, job: PendingJob) -> bool:
        """kube-scheduler may put a pod on any eligible node, so one node in common is enough for a delay."""
        need, eligible_nodes = job.total, self._snapshot.reclaimable.eligible_nodes
        return any(
            any(need[resource] for resource in lacking)
            and not set(eligible_nodes(placement)).isdisjoint(eligible_nodes(job.placement))
            for placement, lacking in self._blocked_on_nodes.items()
        )
