"""Keeps a job's pods in one *domain*, such as a rack or a zone, where they fit in one.

This is only a preference. No job waits or is preempted for it.
"""

from collections import Counter

from paddle_controller.scheduler.bin_packing import Assignments, NodeCapacity, largest_first
from paddle_controller.scheduler.model import PendingJob, PodGroup

# How many domains are tried for one job. This bounds the time of a cycle on a large cluster.
_MAX_DOMAINS_TRIED = 8


def assign_close_together(capacity: NodeCapacity, job: PendingJob) -> Assignments | None:
    """Reserve nodes for the job's minimum, in one domain if it fits, and otherwise in as few as it can."""
    most_trainers = max(job.min_trainers, job.max_trainers)
    if most_trainers + job.pservers == 1:
        return capacity.assign_all(job.groups, capacity.packing_order)
    nodes, group = capacity.nodes, largest_first(job.groups)[0]
    room = Counter[str]()
    for node in capacity.nodes_fitting(group.size, capacity.eligible_nodes(group.placement)):
        if (domain := nodes[node].domain) and not nodes[node].is_avoided:
            room[domain] += capacity.free[node].count_fitting(group.size)
    # The smallest domain that holds the job at its largest comes first, which leaves the large ones to large
    # jobs. The domains that do not hold it follow, the roomiest first.
    wanted = most_trainers if group.size == job.trainer else group.replicas
    ranking = sorted(room, key=lambda domain: (room[domain] < wanted, abs(room[domain] - wanted), domain))

    for domain in [domain for domain in ranking if room[domain] >= group.replicas][:_MAX_DOMAINS_TRIED]:

        def nodes_in_domain(pods: PodGroup, domain: str = domain) -> list[int]:
            eligible = capacity.eligible_nodes(pods.placement)
            return list(
                capacity.best_nodes(pods.size, (node for node in eligible if nodes[node].domain == domain))
            )

        if assignments := capacity.assign_all(job.groups, nodes_in_domain):
            return assignments

    ranks = {domain: rank for rank, domain in enumerate(ranking)}

    def nodes_by_domain(pods: PodGroup) -> list[int]:
        return sorted(
            capacity.packing_order(pods),
            key=lambda node: (nodes[node].is_avoided, ranks.get(nodes[node].domain, len(ranks))),
        )

    return capacity.assign_all(job.groups, nodes_by_domain)
