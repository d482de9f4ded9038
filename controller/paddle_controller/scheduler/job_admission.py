"""Admits waiting jobs, oldest first. A job gets its whole minimum or nothing.

Resources held by extras count as free: those extras are preempted, and the job starts once they have stopped.
A later job may overtake one that does not fit, until that one has waited for `--patience-seconds` and so is
*overdue*. After that, later jobs cannot use the resources that the waiting job needs. A job that would not
fit even an idle cluster blocks no other.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from paddle_controller.scheduler import explanations, preemption, topology
from paddle_controller.scheduler.bin_packing import Assignments
from paddle_controller.scheduler.cluster_snapshot import Snapshot
from paddle_controller.scheduler.model import Cluster, Decision, JobKey, PendingJob, PodGroup, Resources
from paddle_controller.scheduler.tally import Tally
from paddle_core.job_spec import Placement

# All that decides whether a job fits the nodes.
Shape = tuple[PodGroup, ...]


class Admission:
    def __init__(self, cluster: Cluster, snapshot: Snapshot) -> None:
        self._cluster = cluster
        self._snapshot = snapshot
        self._has_domains = any(node.domain for node in cluster.nodes)
        self._whole_quotas = {name: Tally(quota, is_quota=True) for name, quota in cluster.quotas.items()}
        # The resources that overdue jobs lack, in a namespace's quota and on a set of nodes.
        self._blocked_in_quota: dict[str, set[str]] = {}
        self._blocked_on_nodes: dict[Placement, set[str]] = {}
        # The quota that is kept for the overdue jobs that wait for nodes.
        self._kept_quota: dict[str, Resources] = defaultdict(Resources)
        self._short_of_nodes: set[JobKey] = set()
        # Many jobs have the same shape. Reclaimable resources only shrink during a cycle, so a shape that
        # did not fit need not be tried again.
        self._never_fitting: dict[Shape, Decision | None] = {}
        self._not_fitting_now: dict[Shape, tuple[Decision, list[str]]] = {}

    def admit(self, job: PendingJob, is_overdue: bool) -> Decision:
        snapshot, namespace, need = self._snapshot, job.key[0], job.total
        if (quota := self._whole_quotas.get(namespace)) is None:
            return explanations.NO_TENANT
        if not quota.fits(need):
            return explanations.exceeds_quota(need, quota)
        if never_fits := self._check_idle_cluster(job):
            self._short_of_nodes.add(job.key)
            return never_fits
        free_quota = snapshot.quotas[namespace].reclaimable
        if not free_quota.fits(need):
            if is_overdue:
                self._blocked_in_quota.setdefault(namespace, set()).update(free_quota.lacks(need))
            return explanations.quota_in_use(need, quota, free_quota)
        if any(map(need.amount, self._blocked_in_quota.get(namespace, ()))):
            return explanations.BEHIND_OLDER_JOB

        reservation = (
            None if job.groups in self._not_fitting_now else snapshot.reclaimable.assign_all(job.groups)
        )
        if reservation is None:
            self._short_of_nodes.add(job.key)
            decision, lacking = self._explain_shortage(job)
            if is_overdue:
                for group in job.groups:
                    self._blocked_on_nodes.setdefault(group.placement, set()).update(lacking)
                # This reserves quota against other jobs' minimums only. Extras may use it meanwhile.
                free_quota.add(need, -1)
                self._kept_quota[namespace] = self._kept_quota[namespace].plus(need)
            return decision
        if self._would_delay_overdue_job(job):
            snapshot.reclaimable.release(reservation)
            return explanations.BEHIND_OLDER_JOB
        return self._reserve_and_admit(job, reservation)

    def select_needing_nodes(self, queue: Iterable[PendingJob]) -> Iterator[PendingJob]:
        """Yield the jobs that more nodes would start, for as far as the quotas would let them all start.

        A job that would not fit even an idle cluster comes last, since no new node may suit it either.
        """
        free_quotas: dict[str, Tally] = {}
        waiting = (job for job in queue if job.key in self._short_of_nodes)
        for job in sorted(waiting, key=lambda job: bool(self._never_fitting[job.groups])):
            namespace = job.key[0]
            if (free := free_quotas.get(namespace)) is None:
                free = free_quotas[namespace] = self._snapshot.quotas[namespace].reclaimable.copy()
                free.add(self._kept_quota[namespace], 1)
            if free.fits(job.total):
                free.add(job.total, -1)
                yield job

    def _reserve_and_admit(self, job: PendingJob, reservation: Assignments) -> Decision:
        """Charge the job to its quota and nodes. It starts in this cycle only if both are already free."""
        snapshot, namespace, free_now = self._snapshot, job.key[0], self._snapshot.free_now
        quota_is_free = snapshot.quotas[namespace].free_now.fits(job.total)
        snapshot.charge_quota(namespace, job.total)
        preemption.shrink_to_quota(snapshot, namespace, explanations.FOR_A_MINIMUM)
        preferred = (
            topology.assign_close_together(free_now, job)
            if self._has_domains
            else free_now.assign_all(job.groups, free_now.packing_order)
        )
        # The reservation was found by taking the first nodes, and that may succeed where packing does not.
        assignments = preferred or free_now.assign_all(job.groups)
        if assignments is None:
            preemption.assign_by_preempting(snapshot, job.groups, reservation, explanations.FOR_A_MINIMUM)
            return explanations.MAKING_ROOM
        snapshot.reclaimable.release(reservation)
        snapshot.reclaimable.reserve(assignments)
        snapshot.free_soon.reserve(assignments)
        if not quota_is_free:
            return explanations.MAKING_ROOM
        nodes = self._cluster.nodes
        pods = tuple((nodes[node].name, size) for node, size, count in assignments for _ in range(count))
        return Decision(job.min_trainers, assignments=pods)

    def _check_idle_cluster(self, job: PendingJob) -> Decision | None:
        """Explain why the job would not fit even an idle cluster, or return None if it would."""
        if (shape := job.groups) not in self._never_fitting:
            idle = self._snapshot.idle
            if (assignments := idle.assign_all(shape)) is None:
                self._never_fitting[shape] = explanations.does_not_fit_nodes(job, idle, is_idle=True)
            else:
                idle.release(assignments)
                self._never_fitting[shape] = None
        return self._never_fitting[shape]

    def _explain_shortage(self, job: PendingJob) -> tuple[Decision, list[str]]:
        """Return the decision for a job that does not fit the nodes, and the resources that it lacks."""
        if job.groups not in self._not_fitting_now:
            reclaimable = self._snapshot.reclaimable
            decision = explanations.does_not_fit_nodes(job, reclaimable, is_idle=False)
            # If the total is enough, the free resources are fragmented, and any pod may be in the way.
            lacking = list(reclaimable.shortfall(job.groups, job.total)) or [
                name for name, _ in job.total.items()
            ]
            self._not_fitting_now[job.groups] = decision, lacking
        return self._not_fitting_now[job.groups]

    def _would_delay_overdue_job(self, job: PendingJob) -> bool:
        """kube-scheduler may put a pod on any eligible node, so one node in common is enough for a delay."""
        eligible_nodes = self._snapshot.reclaimable.eligible_nodes
        return any(
            any(map(group.size.amount, lacking))
            and not set(eligible_nodes(placement)).isdisjoint(eligible_nodes(group.placement))
            for placement, lacking in self._blocked_on_nodes.items()
            for group in job.groups
        )
