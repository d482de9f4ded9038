"""The taints that a pod tolerates because of the devices that it asks for. No I/O.

Clusters taint a node with the name of its device, to keep other pods off it. Kubernetes has an admission
plugin that adds the toleration, ExtendedResourceToleration, but it is off by default.
"""

import functools
from collections.abc import Iterable
from dataclasses import replace

from paddle_core.compute_resources import GPU
from paddle_core.job_spec import Placement, Toleration

# A node with MIG slices or shared GPUs offers them under other names, and still has the usual GPU taint.
_NVIDIA_PREFIX = "nvidia.com/"


def keys(devices: Iterable[str]) -> list[str]:
    """The keys of the taints that a pod with these devices tolerates."""
    names = set(devices)
    return sorted(names | {GPU for name in names if name.startswith(_NVIDIA_PREFIX)})


@functools.lru_cache(maxsize=1024)
def tolerate(placement: Placement, devices: tuple[str, ...]) -> Placement:
    """Add to a job's placement the tolerations of one of its pods, which asks for `devices`."""
    wanted = (Toleration(key, "Exists", effect="NoSchedule") for key in keys(devices))
    return replace(placement, tolerations=tuple(dict.fromkeys((*placement.tolerations, *wanted))))
