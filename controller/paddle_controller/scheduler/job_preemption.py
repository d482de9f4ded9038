"""Chooses the preemptible jobs to stop so that a waiting job can start. Extras have already been counted.

Candidates are taken until the job fits, and then each one that is not needed is spared. If the job would not
fit, none is stopped. The rule between namespaces is Kueue's: the one that gains must end with no more
weighted use than the one that loses, so that the loser cannot take it back.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from paddle_controller.scheduler import explanations, job_order
from paddle_controller.scheduler.bin_packing import Assignments, largest_first
from paddle_controller.scheduler.cluster_snapshot import Snapshot
from paddle_controller.scheduler.model import AdmittedJob, Cluster, JobKey, PendingJob

# How many candidates one cycle looks at. Guarantees and promotions have as many again. With the next limit,
# this bounds the time of a cycle on a large cluster.
_MAX_CANDIDATES = 10_000
_MAX_FAILED_SEARCHES_PER_NAMESPACE = 32
# Recent use changes with time alone, so the shares are compared again this often.
_SHARE_RECHECK_SECONDS = 60


class Claim(NamedTuple):
    """The grounds, beyond its share, priority and service, on which a waiting job may preempt."""

    is_guaranteed: bool = False
    is_promoted: bool = False
    is_overdue: bool = False


@dataclass(eq=False, slots=True)
class _Candidate:
    job: AdmittedJob
    pods: Assignments
    size: float
    protected_until: float


# Each victim, and why it is one.
_Victims = dict[_Candidate, str]


class JobPreemption:
    def __init__(self, cluster: Cluster, snapshot: Snapshot) -> None:
        self._now, self._snapshot, self._shares = cluster.now, snapshot, snapshot.shares
        # The jobs that this cycle preempts, each with its cause.
        self.causes: dict[JobKey, str] = {}
        # When time alone may first give a waiting job a victim that it lacks now.
        self.recheck_at = math.inf
        # Each namespace's preemptible jobs, in the order in which they yield.
        self._candidates: dict[str, list[_Candidate]] = defaultdict(list)
        for job in cluster.admitted_jobs:
            if job.preemptible and (job.bound or job.unbound):
                size, until = self._shares.size_of(job.total), job_order.protected_until(job, cluster.timing)
                self._candidates[job.key[0]].append(_Candidate(job, snapshot.locate(job.bound), size, until))
        for candidates in self._candidates.values():
            candidates.sort(key=self._yielding_order)
        self.has_candidates = bool(self._candidates)
        self._failed_searches: set[object] = set()
        self._failures = Counter[str]()
        # How many candidates were looked at, for urgent claims and for the others.
        self._examined = Counter[bool]()
        self._is_urgent = False

    def _yielding_order(self, candidate: _Candidate) -> tuple[int, float, JobKey]:
        job = candidate.job
        index = job_order.service_index(candidate.size, job.run_seconds + self._now - job.started_at)
        return job.priority, -index, job.key

    def make_room(self, job: PendingJob, claim: Claim) -> bool:
        """Preempt jobs so that this one fits its quota and the nodes, and return whether that worked."""
        victims = self._search(job, claim, self._now)
        for victim, cause in victims.items():
            self._snapshot.preempt_job(victim.job, cause)
            self._candidates[victim.job.key[0]].remove(victim)
            self.causes[victim.job.key] = cause
        return bool(victims)

    def waits_only_for_time(self, job: PendingJob, claim: Claim) -> bool:
        """Whether the job could make room if the running jobs had all had their minimum run time."""
        return bool(self._search(job, claim, math.inf))

    def _search(self, job: PendingJob, claim: Claim, protection_time: float) -> _Victims:
        """Find victims among the jobs whose protection ends by `protection_time`, and change nothing."""
        namespace, self._is_urgent = job.key[0], claim.is_guaranteed or claim.is_promoted
        if self._examined[self._is_urgent] > _MAX_CANDIDATES or (
            self._failures[namespace] >= _MAX_FAILED_SEARCHES_PER_NAMESPACE and not self._is_urgent
        ):
            return {}
        # A later job of the same kind has no better claim.
        kind = namespace, job.groups, job.priority, job.preemptible, claim, protection_time
        if kind in self._failed_searches:
            return {}
        others = self._list_in_other_namespaces(job, claim, protection_time)
        own = self._list_in_own_namespace(job, claim, protection_time)
        if claim.is_promoted:
            victims = self._take_until_it_fits(job, chain(own, others))
        else:
            # The two are searched apart, so that a priority never helps to preempt another namespace's job.
            fits_quota = self._snapshot.quotas[namespace].reclaimable.fits(job.total)
            victims = self._take_until_it_fits(job, others) if fits_quota else {}
            victims = victims or self._take_until_it_fits(job, own)
            if not victims and claim.is_overdue:
                # The jobs that filled the gap may be of several namespaces, and all of them must go.
                others = self._list_in_other_namespaces(job, claim, protection_time)
                own = self._list_in_own_namespace(job, claim, protection_time)
                fillers = (pair for pair in own if pair[0].job.started_at >= job.waiting_since)
                victims = self._take_until_it_fits(job, chain(fillers, others))
        if not victims:
            self._failed_searches.add(kind)
            self._failures[namespace] += 1
        return victims

    def _has_come(self, time: float, now: float) -> bool:
        """Whether `time` has come. If it has not, ask for a cycle then."""
        if time > now:
            self.recheck_at = min(self.recheck_at, time)
        return time <= now

    def _list_in_own_namespace(
        self, job: PendingJob, claim: Claim, protection_time: float
    ) -> Iterator[tuple[_Candidate, str]]:
        size = self._shares.size_of(job.total)
        for candidate in self._candidates.get(job.key[0], ()):
            running, due = candidate.job, candidate.protected_until
            self._examined[self._is_urgent] += 1
            if claim.is_promoted:
                cause = explanations.FOR_A_LONG_WAIT
            elif running.priority > job.priority:
                return
            elif running.priority < job.priority:
                cause = explanations.FOR_A_HIGHER_PRIORITY
            elif claim.is_overdue and running.started_at >= job.waiting_since:
                cause = explanations.FOR_A_LONG_WAIT
            elif self._has_come(job_order.outserved_at(running, candidate.size, job, size), self._now):
                cause = explanations.FOR_LESS_SERVICE
            else:
                continue
            if self._has_come(due, protection_time):
                yield candidate, cause

    def _list_in_other_namespaces(
        self, job: PendingJob, claim: Claim, protection_time: float
    ) -> Iterator[tuple[_Candidate, str]]:
        """Yield from whichever namespace has the highest weighted use once the earlier victims have gone."""
        shares, own = self._shares, job.key[0]
        rank_before, rank_after = shares.rank(own), shares.rank(own, job.total)
        remaining = {name: iter(jobs) for name, jobs in self._candidates.items() if name != own}
        heap = sorted((-shares.rank(name), name) for name in remaining)
        self._examined[self._is_urgent] += len(heap)
        if heap:
            self.recheck_at = min(self.recheck_at, self._now + _SHARE_RECHECK_SECONDS)
        while heap and (self._is_urgent or -heap[0][0] >= rank_before):
            namespace = heap[0][1]
            if (candidate := next(remaining[namespace], None)) is None:
                heapq.heappop(heap)
                continue
            running = candidate.job
            self._examined[self._is_urgent] += 1
            if not shares.is_borrowing(namespace, running.total, wholly=not self._is_urgent):
                continue
            if claim.is_guaranteed:
                cause = explanations.FOR_A_GUARANTEE
            elif not self._has_come(candidate.protected_until, protection_time):
                continue
            elif claim.is_promoted:
                cause = explanations.FOR_A_LONG_WAIT
            elif (rank_left := shares.rank(namespace, running.total, -1)) >= rank_after:
                cause = explanations.FOR_A_FAIR_SHARE
            elif (
                claim.is_overdue
                and running.started_at >= job.waiting_since
                and (rank_left >= rank_before or candidate.size < shares.size_of(job.total))
            ):
                # The job filled a gap: the overdue job was too large for it, or had the earlier turn.
                cause = explanations.FOR_A_LONG_WAIT
            else:
                continue
            yield candidate, cause
            heapq.heapreplace(heap, (-shares.rank(namespace), namespace))

    def _take_until_it_fits(self, job: PendingJob, candidates: Iterable[tuple[_Candidate, str]]) -> _Victims:
        trial, victims = None, {}
        for candidate, cause in candidates:
            trial = trial or _Trial(self._snapshot, job)
            if trial.could_help(candidate):
                trial.remove(candidate, 1)
                victims[candidate] = cause
                if trial.fits():
                    break
        else:
            for candidate in victims:
                assert trial
                trial.remove(candidate, -1)
            return {}
        for candidate in reversed(list(victims)[:-1]):
            trial.remove(candidate, -1)
            if trial.fits():
                del victims[candidate]
            else:
                trial.remove(candidate, 1)
        for candidate in victims:
            trial.remove(candidate, -1)
        return victims


class _Trial:
    """Takes running jobs out of the snapshot, and puts them back, to see whether a waiting job would fit."""

    def __init__(self, snapshot: Snapshot, job: PendingJob) -> None:
        self._job, self._shares, self._capacity = job, snapshot.shares, snapshot.reclaimable
        self._quota = snapshot.quotas[job.key[0]].reclaimable
        self._nodes = set[int]().union(
            *(self._capacity.eligible_nodes(pods.placement) for pods in job.groups)
        )
        # A running count of the places for the job's largest pods saves most attempts to place them all.
        self._largest = largest_first(job.groups)[0]
        self._places = sum(map(self._count_places, self._capacity.eligible_fitting(self._largest)))

    def _count_places(self, node: int) -> int:
        free, size = self._capacity.free[node], self._largest.size
        return free.count_fitting(size) if node in self._nodes and free.fits(size) else 0

    def could_help(self, candidate: _Candidate) -> bool:
        frees_quota = candidate.job.key[0] == self._job.key[0]
        return frees_quota or any(node in self._nodes for node, _, _ in candidate.pods)

    def remove(self, candidate: _Candidate, count: int) -> None:
        """Take the job out, or with a `count` of -1 put it back."""
        namespace, total = candidate.job.key[0], candidate.job.total
        self._shares.add(namespace, total, -count)
        if namespace == self._job.key[0]:
            self._quota.add(total, count)
        for node, size, pods in candidate.pods:
            self._places -= self._count_places(node)
            self._capacity.add(node, size, pods * count)
            self._places += self._count_places(node)

    def fits(self) -> bool:
        if self._places < self._largest.replicas or not self._quota.fits(self._job.total):
            return False
        if (assignments := self._capacity.assign_all(self._job.groups)) is not None:
            self._capacity.release(assignments)
        return assignments is not None
