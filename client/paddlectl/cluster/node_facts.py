"""What the doctor reads from a Node: its devices, and the taints that keep jobs off it. No I/O."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from paddle_core import compute_resources, device_taints, limits
from paddle_core.compute_resources import Amounts
from paddle_core.job_status import parse_time
from paddlecloud.connection import Object

_BARRING_EFFECTS = ("NoSchedule", "NoExecute")
# A node has a taint that starts with one of these only while it is unwell, joining or leaving.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "karpenter.sh/",
    "ToBeDeletedByClusterAutoscaler",
)


@dataclass(frozen=True)
class Node:
    name: str
    # This says that the node is ready, not cordoned, and has no passing taint.
    is_usable: bool = True
    labels: Mapping[str, str] = field(default_factory=dict)
    # These are the key and the effect of each taint that keeps pods away.
    taints: frozenset[tuple[str, str]] = frozenset()
    # This has each allocatable resource but cpu, memory and pods, also those of which there are 0.
    resources: Mapping[str, int] = field(default_factory=dict)
    # These are the handlers of its container runtime. An older runtime reports none.
    handlers: frozenset[str] = frozenset()
    provider: str = ""
    created: int = 0

    @classmethod
    def read(cls, item: Object) -> Self:
        metadata, spec, status = item["metadata"], item["spec"], item.get("status", {})
        every_taint = ((taint["key"], taint["effect"]) for taint in spec.get("taints", ()))
        taints = {(key, effect) for key, effect in every_taint if effect in _BARRING_EFFECTS}
        is_passing = any(key.startswith(_PASSING_TAINTS) for key, _ in taints)
        allocatable = status.get("allocatable", {})
        amounts = Amounts.read(allocatable)
        counts = dict(amounts.others) | {compute_resources.GPU: amounts.gpus}
        return cls(
            metadata["name"],
            is_ready(item) and not spec.get("unschedulable") and not is_passing,
            metadata.get("labels", {}),
            frozenset(taints),
            {name: counts.get(name, 0) for name in allocatable.keys() - {"cpu", "memory", "pods"}},
            frozenset(handler.get("name", "") for handler in status.get("runtimeHandlers", ())),
            spec.get("providerID", "").partition(":")[0],
            parse_time(metadata.get("creationTimestamp")),
        )

    @property
    def devices(self) -> list[str]:
        return sorted(
            name for name, count in self.resources.items() if count and compute_resources.is_device(name)
        )

    @property
    def gpus(self) -> dict[str, int]:
        """The node's GPUs of every vendor, and its parts of GPUs, by their resource names."""
        return {name: self.resources[name] for name in self.devices if is_gpu(name)}

    def barring_taints(self, allowed: Collection[str], devices: Iterable[str] = ()) -> set[str]:
        """List the keys of the taints that keep off a pod with `devices`, if job.tolerations is `allowed`."""
        others = self.taints - {(key, "NoSchedule") for key in device_taints.keys(devices)}
        return {key for key, _ in others if not limits.matches(key, allowed)}

    def takes_jobs(self, allowed: Collection[str]) -> bool:
        """Say whether some job could run here, given the devices that it could ask for."""
        return self.is_usable and not self.barring_taints(allowed, self.devices)


def is_gpu(name: str) -> bool:
    return Amounts.read({name: 1}).accelerators > 0


def is_ready(item: Object) -> bool:
    """Say whether a pod or a node is ready."""
    conditions = item.get("status", {}).get("conditions", ())
    return any((entry["type"], entry["status"]) == ("Ready", "True") for entry in conditions)
