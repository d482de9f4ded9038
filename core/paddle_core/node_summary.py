"""The summary of the nodes that the controller keeps on the shared volume, and what a tenant sees of it.

The summary holds sums only. It names no pod, job or namespace, so the proxy needs no right to read those.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from paddle_core import limits
from paddle_core.limits import JobLimits

FOLDER = "cluster"
FILE = "nodes.json"
# The controller writes the summary at least this often, to show that it is still current.
REFRESH_SECONDS = 30
STALE_SECONDS = 3 * REFRESH_SECONDS

MILLICORES, MEMORY = "millicores", "memory"

_FORMAT = 1
_HOSTNAME_LABEL = "kubernetes.io/hostname"


@dataclass(frozen=True)
class NodeKind:
    """Nodes of one size, with the same labels and taints. Each amount is the sum over them."""

    count: int
    # These have MILLICORES, MEMORY in bytes, and each device by its resource name.
    total: Mapping[str, int]
    free: Mapping[str, int]
    labels: Mapping[str, str]
    # The keys of the taints that a job must tolerate by itself.
    taints: tuple[str, ...] = ()

    @property
    def devices(self) -> list[str]:
        return sorted(self.total.keys() - {MILLICORES, MEMORY})


@dataclass(frozen=True)
class Summary:
    # When it was written, in seconds since the epoch.
    time: float
    kinds: list[NodeKind]


def selectable_labels(labels: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    """Keep the labels that the patterns of `job.nodeSelectors` allow.

    The host name makes each node a kind of its own, so it is kept only for a pattern that spells it out.
    """
    patterns = tuple(patterns)
    for_hostname = [pattern for pattern in patterns if pattern.startswith(f"{_HOSTNAME_LABEL}=")]
    return {
        key: value
        for key, value in sorted(labels.items())
        if limits.matches(f"{key}={value}", for_hostname if key == _HOSTNAME_LABEL else patterns)
    }


def merge(kinds: Iterable[NodeKind]) -> list[NodeKind]:
    """Add up the kinds that look alike, and put those with devices first."""
    groups = defaultdict(list)
    for kind in kinds:
        devices = tuple((name, kind.total[name] // kind.count) for name in kind.devices)
        # Machines of one model differ by a few MiB in the memory that they report.
        size = kind.total[MILLICORES] // kind.count, round(kind.total[MEMORY] / kind.count / 2**30)
        groups[not devices, devices, size, tuple(sorted(kind.labels.items())), kind.taints].append(kind)
    return [
        replace(
            group[0],
            count=sum(kind.count for kind in group),
            total={name: sum(kind.total[name] for kind in group) for name in group[0].total},
            free={name: sum(kind.free[name] for kind in group) for name in group[0].total},
        )
        for _, group in sorted(groups.items())
    ]


def restrict(kinds: Iterable[NodeKind], allowed: JobLimits) -> list[NodeKind]:
    """Leave out the nodes that jobs under these limits cannot use, and the labels that they cannot select.

    Kinds that differed only in such a label become one, so that not even the difference shows.
    """
    return merge(
        replace(kind, labels=selectable_labels(kind.labels, allowed.node_selectors))
        for kind in kinds
        if all(limits.matches(key, allowed.tolerations) for key in kind.taints)
    )


def encode(summary: Summary) -> bytes:
    return json.dumps({"format": _FORMAT, **asdict(summary)}, separators=(",", ":")).encode()


def decode(data: bytes) -> Summary:
    """Read a stored summary, or raise ValueError."""
    try:
        fields = json.loads(data)
        if fields["format"] == _FORMAT:
            return Summary(float(fields["time"]), [_decode_kind(kind) for kind in fields["kinds"]])
    except (ValueError, KeyError, TypeError):
        raise ValueError("it is damaged") from None
    raise ValueError("another release wrote it, in a format that this one does not know")


def _decode_kind(fields: dict[str, Any]) -> NodeKind:
    resources = dict.fromkeys((MILLICORES, MEMORY, *fields["total"]))
    total, free = ({name: int(fields[part][name]) for name in resources} for part in ("total", "free"))
    return NodeKind(int(fields["count"]), total, free, dict(fields["labels"]), tuple(fields["taints"]))
