"""The rules for a pod's requests and limits: those of Kubernetes, and the admin's. No I/O."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from paddle_core import compute_resources, quantities
from paddle_core.compute_resources import EPHEMERAL_STORAGE, GPU, OLD_GPU, Amounts
from paddle_core.problems import FieldPath, Problem, quote, suggest

# A role's `resources`: its requests and its limits, each by the resource's name.
RoleResources = dict[str, dict[str, Any]]

# A pod may have a limit above its request only for these.
_OVERCOMMITTABLE = ("cpu", "memory", EPHEMERAL_STORAGE)
# Names of devices are alike without being misspelt: amd.com/gpu and nvidia.com/gpu score 0.72.
_MISSPELLING_CUTOFF = 0.8


def parse_valid_amounts(resources: RoleResources) -> dict[tuple[str, str], Fraction]:
    """Parse the entries that have no fault of their own. Each key is a part and a name."""
    return {
        (part, name): quantities.parse(value)
        for part, values in resources.items()
        for name, value in values.items()
        if not _find_fault(name, value)
    }


def check(path: FieldPath, resources: RoleResources) -> Iterator[Problem]:
    """Find what the API server would refuse in a pod, and amounts that cannot be meant."""
    for part, values in resources.items():
        for name, value in values.items():
            if fault := _find_fault(name, value):
                yield Problem((*path, part, name), fault)
    valid = parse_valid_amounts(resources)
    for (part, name), request in valid.items():
        limit = valid.get(("limits", name), request)
        if request == limit or name in (GPU, OLD_GPU):
            continue
        asked, most = quote(resources[part][name]), quote(resources["limits"][name])
        if name not in _OVERCOMMITTABLE:
            message = f"{asked} differs from its limit, {most}; the two must be equal, so give only the limit"
            yield Problem((*path, part, name), message)
        elif request > limit:
            yield Problem((*path, part, name), f"{asked} is more than its limit, {most}")
    gpus = [(place, count) for place, count in valid.items() if place[1] in (GPU, OLD_GPU)]
    for place, count in gpus[1:]:
        if count != gpus[0][1]:
            yield Problem((*path, *place), f"is {count} here and {gpus[0][1]} above; give the GPUs once")


def check_limits(path: FieldPath, resources: RoleResources, most: Amounts) -> Iterator[Problem]:
    """Find the resources that the admin has not listed, and the amounts that are more than `most`."""
    ceiling = most.write() | dict.fromkeys((GPU, OLD_GPU), str(most.gpus))
    for name, default in compute_resources.DEFAULT_REQUESTS.write().items():
        if not any(name in values for values in resources.values()):
            resources = resources | {"requests": resources.get("requests", {}) | {name: default}}
    for (part, name), amount in parse_valid_amounts(resources).items():
        if amount <= quantities.parse(ceiling.get(name, 0)):
            continue
        if name in ceiling:
            message = (
                f"{quote(resources[part][name])} is over this namespace's limit of {ceiling[name]} a pod"
            )
        else:
            message = _explain_unlisted(name, [listed for listed, _ in most.others])
        yield Problem((*path, part, name), message)


def _find_fault(name: str, value: Any) -> str | None:
    return compute_resources.name_fault(name) or compute_resources.amount_fault(name, value)


def _explain_unlisted(name: str, listed: list[str]) -> str:
    hint = suggest(name, (GPU, *listed), _MISSPELLING_CUTOFF)
    return (
        f"is not allowed in this namespace until an admin sets job.resources[{quote(name)}] in limits.yaml"
        + (hint or (f"; the admin allows {', '.join(listed)}" if listed else ""))
    )
