"""Admits waiting jobs, one at a time. A job gets its whole minimum or nothing.

Resources held by extras count as free: those extras are preempted, and the job starts once they have stopped.
If that is too little, whole jobs may be preempted too.

A later job may overtake one that does not fit, until that one is promoted, or is not preemptible and has
waited for `--patience-seconds` and so is *overdue*. After that, only preemptible jobs may use the resources
that it needs, and none may once it waits only for minimum run times to end. A job that would not fit even an
idle cluster blocks no other.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from paddle_controller.scheduler import explanations, preemption, topology
from paddle_controller.scheduler.bin_packing import Assignments
from paddle_controller.scheduler.cluster_snapshot import Snapshot
from paddle_controller.scheduler.job_preemption import Claim, JobPreemption
from paddle_controller.scheduler.model import Cluster, Decision, JobKey, PendingJob, PodGroup, Resources
from paddle_controller.scheduler.tally import Tally
from paddle_core.job_status import Reason

# All that decides whether a job fits the nodes.
Shape = tuple[PodGroup, ...]
# Idle nodes are counted only this far. A job with more pods is checked by placing them.
_ENOUGH_NODES = 16


@dataclass
class _Blocks:
    """The resources that earlier jobs lack, in a namespace's quota and on a set of nodes."""

    in_quota: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    # Each key has a bit for each node.
    on_nodes: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))


class Admission:
    def __init__(self, cluster: Cluster, snapshot: Snapshot) -> None:
        self._cluster = cluster
        self._snapshot = snapshot
        self.preemption = JobPreemption(cluster, snapshot)
        self._has_domains = any(node.domain for node in cluster.nodes)
        self._whole_quotas = {name: Tally(quota, is_quota=True) for name, quota in cluster.quotas.items()}
        # What is kept from the jobs that are preemptible (True), and from those that are not.
        self._blocks = {True: _Blocks(), False: _Blocks()}
        # The quota that is kept for the overdue jobs that wait for nodes.
        self._kept_quota: dict[str, Resources] = {}
        self._with_promoted_job_waiting: set[str] = set()
        self._guaranteed_extras = snapshot.guaranteed_extras()
        self._short_of_nodes: set[JobKey] = set()
        self._refused: set[JobKey] = set()
        # Many jobs have the same shape. Reclaimable resources only shrink until a job is preempted, so a
        # shape that did not fit need not be tried again.
        self._never_fitting: dict[Shape, Decision | None] = {}
        self._roomy_idle_nodes: dict[object, int] = {}
        self._not_fitting_now: dict[Shape, tuple[Decision, list[str]]] = {}
        # A sweep queues many jobs of one kind. They all get one answer, until the free quota changes.
        self._waiting_for_quota: dict[object, Decision] = {}

    def refuse(self, job: PendingJob) -> Decision | None:
        """Explain why the job would not start even on an idle cluster, or return None if it would."""
        if (quota := self._whole_quotas.get(job.key[0])) is None:
            return explanations.NO_TENANT
        if not quota.fits(job.total):
            return explanations.exceeds_quota(job.total, quota)
        refusal = self._check_idle_cluster(job)
        shares = self._snapshot.shares
        if (
            not refusal
            and _must_respect_guarantees(job)
            and shares.always_pins_a_guarantee(job.key[0], job.total)
        ):
            refusal = explanations.KEPT_FOR_A_GUARANTEE
        if refusal:
            self._refused.add(job.key)
            self._short_of_nodes.add(job.key)
        return refusal

    def admit(
        self,
        job: PendingJob,
        *,
        is_overdue: bool = False,
        is_promoted: bool = False,
        preempts_jobs: bool = True,
    ) -> Decision:
        """Decide on a job that `refuse` has let through."""
        grounds = job.priority, job.preemptible, job.is_making_room, is_overdue, is_promoted, preempts_jobs
        kind = job.key[0], job.groups, grounds
        if self._waiting_for_quota and (known := self._waiting_for_quota.get(kind)):
            return known
        decision = self._decide(job, is_overdue, is_promoted, preempts_jobs)
        if decision.reason == Reason.WAITING_FOR_QUOTA:
            self._waiting_for_quota[kind] = decision
        return decision

    def _decide(self, job: PendingJob, is_overdue: bool, is_promoted: bool, preempts_jobs: bool) -> Decision:
        snapshot, namespace = self._snapshot, job.key[0]
        is_guaranteed = snapshot.shares.is_guaranteed(namespace, job.total)
        claim = Claim(is_guaranteed, is_promoted, is_overdue and not job.preemptible)
        obstacle, reservation = self._try_to_reserve(job, claim)
        if obstacle and preempts_jobs and self._may_preempt(job, claim, obstacle):
            if self.preemption.make_room(job, claim):
                self._not_fitting_now.clear()
                self._short_of_nodes.discard(job.key)
                obstacle, reservation = None, snapshot.reclaimable.assign_all(job.groups) or []
            elif (claim.is_overdue or is_promoted) and self.preemption.waits_only_for_time(job, claim):
                self._block_later_jobs(job, obstacle, self._blocks[True])
        if not obstacle:
            return self._reserve_and_admit(job, reservation)
        if (claim.is_overdue or is_promoted) and obstacle.reason != Reason.QUEUED:
            self._block_later_jobs(job, obstacle, self._blocks[False])
            if is_promoted:
                self._with_promoted_job_waiting.add(namespace)
            if obstacle.reason == Reason.WAITING_FOR_NODES:
                self._kept_quota[namespace] = self._kept_quota.get(namespace, Resources()).plus(job.total)
                self._waiting_for_quota.clear()
        return obstacle

    def _try_to_reserve(self, job: PendingJob, claim: Claim) -> tuple[Decision | None, Assignments]:
        """Reserve reclaimable resources for the job, or else say what stands in its way."""
        snapshot, namespace, need = self._snapshot, job.key[0], job.total
        if not (free_quota := self._free_quota(job, claim)).fits(need):
            return explanations.quota_in_use(need, self._whole_quotas[namespace], free_quota), []
        if self._is_blocked_in_quota(job, claim):
            return explanations.BEHIND_OLDER_JOB, []
        if isinstance(reservation := self._reserve_nodes(job), Decision):
            self._short_of_nodes.add(job.key)
            return reservation, []
        if self._would_pin_a_guarantee(job) or self._would_take_guaranteed_extras(job, claim):
            self._short_of_nodes.add(job.key)
            obstacle = explanations.KEPT_FOR_A_GUARANTEE
        elif self._is_blocked_on_nodes(job, claim):
            obstacle = explanations.BEHIND_OLDER_JOB
        else:
            return None, reservation
        snapshot.reclaimable.release(reservation)
        return obstacle, []

    def _free_quota(self, job: PendingJob, claim: Claim) -> Tally:
        free = self._snapshot.quotas[job.key[0]].reclaimable
        if (kept := self._kept_quota.get(job.key[0])) and not (
            job.preemptible or self._is_exempt(job, claim)
        ):
            free = free.copy()
            free.add(kept, -1)
        return free

    def _may_preempt(self, job: PendingJob, claim: Claim, obstacle: Decision) -> bool:
        """Whether running jobs hold what the job lacks, and it would be let in if they did not."""
        if not self.preemption.has_candidates or obstacle is explanations.KEPT_FOR_A_GUARANTEE:
            return False
        if obstacle.reason == Reason.WAITING_FOR_QUOTA and self._lacks_only_kept_quota(job):
            return False
        return not (
            self._is_blocked_in_quota(job, claim)
            or self._is_blocked_on_nodes(job, claim)
            or self._would_pin_a_guarantee(job)
        )

    def _lacks_only_kept_quota(self, job: PendingJob) -> bool:
        return self._snapshot.quotas[job.key[0]].reclaimable.fits(job.total)

    def _would_pin_a_guarantee(self, job: PendingJob) -> bool:
        shares = self._snapshot.shares
        return _must_respect_guarantees(job) and shares.would_pin_a_guarantee(job.key[0], job.total)

    def _would_take_guaranteed_extras(self, job: PendingJob, claim: Claim) -> bool:
        """Whether the job, once reserved, leaves too little for the extras within others' guarantees."""
        if not self._guaranteed_extras or claim.is_guaranteed or claim.is_promoted:
            return False
        kept, reclaimable = Counter[str](), self._snapshot.reclaimable
        for namespace, amounts in self._guaranteed_extras.items():
            if namespace != job.key[0]:
                kept.update(amounts)
        return any(
            job.total.amount(name) and reclaimable.total(range(len(reclaimable.nodes)), name) < amount
            for name, amount in kept.items()
        )

    def _block_later_jobs(self, job: PendingJob, obstacle: Decision, blocks: _Blocks) -> None:
        if obstacle.reason == Reason.WAITING_FOR_QUOTA:
            blocks.in_quota[job.key[0]].update(self._free_quota(job, Claim()).lacks(job.total))
            return
        shortage = self._not_fitting_now.get(job.groups)
        lacking = shortage[1] if shortage else self._snapshot.shares.list_guaranteed_in(job.total)
        for group in job.groups:
            blocks.on_nodes[self._snapshot.idle.eligible_bits(group.placement)].update(lacking)

    def _is_exempt(self, job: PendingJob, claim: Claim) -> bool:
        """Whether the job may use what earlier jobs wait for."""
        return job.is_making_room or (
            claim.is_guaranteed and job.key[0] not in self._with_promoted_job_waiting
        )

    def _is_blocked_in_quota(self, job: PendingJob, claim: Claim) -> bool:
        lacking = self._blocks[job.preemptible].in_quota.get(job.key[0], ())
        return any(map(job.total.amount, lacking)) and not self._is_exempt(job, claim)

    def _is_blocked_on_nodes(self, job: PendingJob, claim: Claim) -> bool:
        """kube-scheduler may put a pod on any eligible node, so one node in common is enough for a delay."""
        eligible_bits = self._snapshot.idle.eligible_bits
        return not self._is_exempt(job, claim) and any(
            nodes & eligible_bits(group.placement) and any(map(group.size.amount, lacking))
            for nodes, lacking in self._blocks[job.preemptible].on_nodes.items()
            for group in job.groups
        )

    def select_needing_nodes(self, queue: Iterable[PendingJob]) -> Iterator[PendingJob]:
        """Yield the jobs that more nodes would start, for as far as the quotas would let them all start.

        A job that would not fit even an idle cluster comes last, since no new node may suit it either.
        """
        free_quotas: dict[str, Tally] = {}
        waiting = (job for job in queue if job.key in self._short_of_nodes)
        for job in sorted(waiting, key=lambda job: job.key in self._refused):
            namespace = job.key[0]
            if (free := free_quotas.get(namespace)) is None:
                free = free_quotas[namespace] = self._snapshot.quotas[namespace].reclaimable.copy()
            if free.fits(job.total):
                free.add(job.total, -1)
                yield job

    def _reserve_and_admit(self, job: PendingJob, reservation: Assignments) -> Decision:
        """Charge the job to its quota and nodes. It starts in this cycle only if both are already free."""
        snapshot, namespace, free_now = self._snapshot, job.key[0], self._snapshot.free_now
        quota_is_free = snapshot.quotas[namespace].free_now.fits(job.total)
        snapshot.charge_quota(namespace, job.total)
        self._waiting_for_quota.clear()
        snapshot.shares.add(namespace, job.total, preemptible=job.preemptible)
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
        pods = job.min_trainers + job.pservers
        if all(self._count_roomy_idle_nodes(group) >= pods for group in job.groups):
            return None
        if (shape := job.groups) not in self._never_fitting:
            idle = self._snapshot.idle
            if (assignments := idle.assign_all(shape)) is None:
                shortfall = idle.shortfall(shape, job.total)
                self._never_fitting[shape] = explanations.does_not_fit_nodes(
                    job, idle, shortfall, is_idle=True
                )
            else:
                idle.release(assignments)
                self._never_fitting[shape] = None
        return self._never_fitting[shape]

    def _count_roomy_idle_nodes(self, group: PodGroup) -> int:
        """Count the idle nodes that a somewhat larger pod fits. Many sizes share one answer."""
        millicores, memory, gpus, pods, others = group.size
        key = millicores.bit_length(), memory.bit_length(), gpus, pods, others, group.placement
        if (count := self._roomy_idle_nodes.get(key)) is None:
            larger = Resources((1 << key[0]) - 1, (1 << key[1]) - 1, gpus, pods, others)
            fitting = self._snapshot.idle.eligible_fitting(group._replace(size=larger))
            count = len(list(islice(fitting, _ENOUGH_NODES)))
            self._roomy_idle_nodes[key] = count
        return count

    def _reserve_nodes(self, job: PendingJob) -> Assignments | Decision:
        """Reserve reclaimable nodes for the job, or explain the shortage and remember what it lacks."""
        if known := self._not_fitting_now.get(job.groups):
            return known[0]
        reclaimable = self._snapshot.reclaimable
        shortfall = reclaimable.shortfall(job.groups, job.total)
        if not shortfall and (reservation := reclaimable.assign_all(job.groups)) is not None:
            return reservation
        decision = explanations.does_not_fit_nodes(job, reclaimable, shortfall, is_idle=False)
        # If the total is enough, the free resources are fragmented, and any pod may be in the way.
        self._not_fitting_now[job.groups] = decision, list(shortfall or dict(job.total.items()))
        return decision


def _must_respect_guarantees(job: PendingJob) -> bool:
    """A preemptible job may borrow a guarantee, and one that restarts to resize keeps what it held."""
    return not (job.preemptible or job.keeps_its_room)
