"""The order in which a cycle considers the waiting jobs. Namespaces take turns, one job at a time.

The next turn goes to a namespace whose next job is within its guarantee, then to one whose next job has room
being made for it, then to one whose next job is promoted, and then to the one with the lowest weighted use.
Before them all goes a job that is not preemptible and restarts to resize, or it would be stopped for another.

A job is *promoted* once it has waited for `Timing.promotion_seconds`, so that none waits for ever. A
namespace has one promoted job at a time. Otherwise its backlog would take the cluster from the others.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set

from paddle_controller.scheduler import job_order
from paddle_controller.scheduler.model import Cluster, JobKey, PendingJob
from paddle_controller.scheduler.shares import Shares

_KEEPING_ROOM, _RECLAIMING, _GUARANTEED, _MAKING_ROOM, _PROMOTED, _BY_SHARE = range(6)


class Turns:
    def __init__(
        self, cluster: Cluster, shares: Shares, jobs: Iterable[PendingJob], owed: Set[JobKey]
    ) -> None:
        """The `owed` jobs go first in their namespace, since others would take their guarantee."""
        self._shares, self._owed = shares, owed
        # Each namespace's jobs, the next one last.
        self._queues: dict[str, list[PendingJob]] = defaultdict(list)
        for job in jobs:
            self._queues[job.key[0]].append(job)
        self._oldest = {
            namespace: min(queue, key=lambda job: (job.waiting_since, job.key))
            for namespace, queue in self._queues.items()
        }
        # When each namespace's oldest job is promoted.
        self.promotion_times = {
            namespace: job.waiting_since + cluster.timing.promotion_seconds
            for namespace, job in self._oldest.items()
        }
        for running in cluster.admitted_jobs:
            if (time := self.promotion_times.get(running.key[0])) is not None:
                until = job_order.promoted_until(running, cluster.timing)
                self.promotion_times[running.key[0]] = max(time, until)
        self.promoted: set[JobKey] = {
            self._oldest[namespace].key
            for namespace, time in self.promotion_times.items()
            if time <= cluster.now
        }
        for queue in self._queues.values():
            queue.sort(key=self._place_in_namespace, reverse=True)

    def _place_in_namespace(self, job: PendingJob) -> tuple[object, ...]:
        if job.keeps_its_room:
            return -1, -self._shares.size_of(job.trainer), job.waiting_since, job.key
        if job.is_making_room:
            return 0, -self._shares.size_of(job.trainer), job.waiting_since, job.key
        key = job_order.queue_key(job, self._shares.size_of(job.total))
        return 1, job.key not in self._owed, job.key not in self.promoted, *key

    def _place_among_namespaces(self, namespace: str) -> tuple[int, float, int, str]:
        job, oldest = self._queues[namespace][-1], self._oldest[namespace].waiting_since
        if job.keeps_its_room:
            tier = _KEEPING_ROOM
        elif self._shares.is_guaranteed(namespace, job.total):
            tier = _RECLAIMING if job.is_making_room else _GUARANTEED
        elif job.is_making_room:
            tier = _MAKING_ROOM
        elif job.key in self.promoted:
            return _PROMOTED, 0, oldest, namespace
        else:
            tier = _BY_SHARE
        if job.is_making_room:
            # The room that comes free first goes to the job that has waited for it longest. Outside a
            # guarantee larger pods go first, since smaller ones could split the node that is being cleared.
            size = 0 if tier == _RECLAIMING else self._shares.size_of(job.trainer)
            return tier, -size, job.waiting_since, namespace
        return tier, self._shares.rank(namespace), oldest, namespace

    def __iter__(self) -> Iterator[PendingJob]:
        """Yield each job once. Its namespace is ranked again after the caller has dealt with it."""
        heap = sorted(map(self._place_among_namespaces, self._queues))
        while len(heap) > 1:
            namespace = heap[0][-1]
            yield self._queues[namespace].pop()
            if self._queues[namespace]:
                heapq.heapreplace(heap, self._place_among_namespaces(namespace))
            else:
                heapq.heappop(heap)
        for *_, namespace in heap:
            yield from reversed(self._queues[namespace])
