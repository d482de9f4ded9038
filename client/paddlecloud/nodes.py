"""The kinds of node that a namespace's jobs can use."""

from dataclasses import dataclass, field

from paddlecloud import records
from paddlecloud.connection import Connection, route


@dataclass(frozen=True)
class NodeKind:
    """`count` nodes of one size, with the same labels and taints.

    `total` and `free` are sums over those nodes. They have "millicores", "memory" in bytes, and each device
    by its resource name. `labels` are those that a job may select, and `taints` those to tolerate.
    """

    count: int
    total: dict[str, int]
    free: dict[str, int]
    labels: dict[str, str]
    taints: tuple[str, ...]


@dataclass(frozen=True)
class Nodes:
    """`selectors` are the patterns that a job's nodeSelector must match.

    `stale` says that the controller has stopped keeping the figures current, which it last did at `updated`.
    """

    kinds: tuple[NodeKind, ...] = field(metadata={"items": NodeKind})
    selectors: tuple[str, ...]
    updated: int
    stale: bool


def get_nodes(connection: Connection, namespace: str) -> Nodes:
    return records.from_json(Nodes, connection.call("GET", route("namespaces", namespace, "nodes")))
