"""Admits waiting jobs, oldest first. A job gets its whole minimum or nothing. No I/O.

Resources held by extras count as free: those extras are preempted, and the job starts once they have stopped.
A later job may overtake one that does not fit, until that one has waited for `--patience-seconds`. After
that, later jobs cannot use the resources that the waiting job needs. A job that would not fit even an idle
cluster blocks no other.
"""

from paddle_controller.scheduler import preemption, reasons
from paddle_controller.scheduler.bin_packing import Assignments, fits
from paddle_controller.scheduler.cluster_snapshot import Snapshot
from paddle_controller.scheduler.model import Cluster, Decision, Group, PendingJob, Resources
from paddle_core.job_spec import Placement

Shape = tuple[tuple[Group, ...], Placement]


class Admission:
    def __init__(self, cluster: Cluster, snapshot: Snapshot) -> None:
        self._cluster = cluster
        self._snapshot = snapshot
        # The resources that overdue jobs are short of: in a namespace's quota, and on a set of nodes.
        self._held_quota: dict[str, set[int]] = {}
        self._held_nodes: dict[Placement, set[int]] = {}
        # Many jobs have one shape, and the firm room only shrinks.
        self._never_fitting: dict[Shape, Decision | None] = {}
        self._not_fitting_now: dict[Shape, tuple[Decision, list[int]]] = {}

    def admit(self, pending_job: PendingJob, overdue: bool) -> Decision:
        snapshot = self._snapshot
        namespace, need, shape = (
            pending_job.key[0],
            pending_job.total,
            (pending_job.groups, pending_job.placement),
        )
        if (quota := self._cluster.quotas.get(namespace)) is None:
            return reasons.NO_TENANT
        if quota.lacks(need):
            return reasons.over_quota(need, quota)
        if hopeless := self._never_fits(pending_job, shape):
            return hopeless
        left = Resources(*snapshot.quotas[namespace].firm)
        if short := left.lacks(need):
            if overdue:
                self._held_quota.setdefault(namespace, set()).update(short)
            return reasons.quota_in_use(need, quota, left)
        if any(need[index] for index in self._held_quota.get(namespace, ())):
            return reasons.BEHIND

        proof = None if shape in self._not_fitting_now else snapshot.firm.assign_all(*shape)
        if proof is None:
            decision, short = self._no_room(pending_job, shape)
            if overdue:
                self._held_nodes.setdefault(pending_job.placement, set()).update(short)
                # This reserves quota against other jobs' minimums only. Extras may use it meanwhile.
                snapshot.quotas[namespace].firm[:] = left.plus(need, -1)
            return decision
        if self._would_delay_another(pending_job):
            snapshot.firm.take(proof, -1)
            return reasons.BEHIND
        return self._reserve_and_admit(pending_job, proof)

    def _reserve_and_admit(self, pending_job: PendingJob, proof: Assignments) -> Decision:
        snapshot, namespace = self._snapshot, pending_job.key[0]
        within_quota = fits(snapshot.quotas[namespace].now, pending_job.total)
        snapshot.spend(namespace, pending_job.total)
        preemption.free_quota(snapshot, namespace, reasons.FOR_A_MINIMUM)
        assignments = snapshot.now.assign_all(pending_job.groups, pending_job.placement)
        if assignments is None:
            preemption.assign(
                snapshot, pending_job.groups, pending_job.placement, proof, reasons.FOR_A_MINIMUM
            )
            return reasons.MAKING_ROOM
        snapshot.firm.take(proof, -1)
        snapshot.firm.take(assignments)
        snapshot.soon.take(assignments)
        if not within_quota:
            return reasons.MAKING_ROOM
        nodes = self._cluster.nodes
        named = tuple((nodes[index].name, size) for index, size, count in assignments for _ in range(count))
        return Decision(pending_job.trainers, assignments=named)

    def _never_fits(self, pending_job: PendingJob, shape: Shape) -> Decision | None:
        if shape not in self._never_fitting:
            idle = self._snapshot.idle
            if (assignments := idle.assign_all(*shape)) is None:
                count = len(self._cluster.nodes)
                self._never_fitting[shape] = reasons.no_room(pending_job, idle, idle=True, nodes=count)
            else:
                idle.take(assignments, -1)
                self._never_fitting[shape] = None
        return self._never_fitting[shape]

    def _no_room(self, pending_job: PendingJob, shape: Shape) -> tuple[Decision, list[int]]:
        if shape not in self._not_fitting_now:
            firm = self._snapshot.firm
            decision = reasons.no_room(pending_job, firm, idle=False, nodes=len(self._cluster.nodes))
            # If the total is enough, the free resources are fragmented, and any pod may be in the way.
            short = firm.total(pending_job.placement).lacks(pending_job.total) or list(
                range(len(Resources._fields))
            )
            self._not_fitting_now[shape] = decision, short
        return self._not_fitting_now[shape]

    def _would_delay_another(self, pending_job: PendingJob) -> bool:
        """kube-scheduler may put a pod on any node that suits it, so sharing one is enough."""
        need, suited = pending_job.total, self._snapshot.firm.suited
        return any(
            any(need[index] for index in short)
            and not set(suited(placement)).isdisjoint(suited(pending_job.placement))
            for placement, short in self._held_nodes.items()
        )
