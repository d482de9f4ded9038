"""The queue: the jobs that wait, and each namespace's share of the cluster.

Amounts have "millicores", "memory" in bytes, and other resources by name. An amount of 0 is left out.
"""

from dataclasses import dataclass, field, replace

from paddlecloud import records
from paddlecloud.connection import Connection, route


@dataclass(frozen=True)
class WaitingJob:
    """`ahead` counts the jobs of any namespace that go first, and `needs` is what the job's minimum requests.

    `ahead` is None for a job that waits for more than its turn. `reason` and `message` say for what.
    """

    namespace: str
    name: str
    ahead: int | None
    priority: str
    preemptible: bool
    since: int
    needs: dict[str, int]
    reason: str
    message: str


@dataclass(frozen=True)
class Share:
    """`share` is the part of the cluster, from 0 to 1, that the namespace's `weight` entitles it to.

    `use` is the largest part that it holds of any one resource, and `recent` a decaying average of that.
    """

    namespace: str
    weight: float
    share: float
    use: float
    recent: float
    guaranteed: dict[str, int]
    held: dict[str, int]
    waiting: int


@dataclass(frozen=True)
class QueueTotals:
    """How many jobs wait in the namespaces that are not shown, and what those namespaces hold in all."""

    waiting: int
    held: dict[str, int]


@dataclass(frozen=True)
class Queue:
    """`jobs` are in the order of their turns. A very long queue lists fewer than `shares` count.

    `stale` says that the controller has stopped keeping the figures current, which it last did at `updated`.
    """

    jobs: tuple[WaitingJob, ...] = field(metadata={"items": WaitingJob})
    shares: tuple[Share, ...] = field(metadata={"items": Share})
    others: QueueTotals
    updated: int
    stale: bool


def get_queue(connection: Connection, namespace: str) -> Queue:
    """An empty namespace stands for all that the caller may see."""
    data = connection.call("GET", route("namespaces", namespace, "queue") if namespace else route("queue"))
    return replace(records.from_json(Queue, data), others=records.from_json(QueueTotals, data["others"]))
