"""A namespace's share as flat fields, such as `share.guaranteed.gpus`, which can be changed one by one."""

import re
from collections.abc import Mapping
from typing import Any

from paddle_core import compute_resources
from paddle_core.limits import Share
from paddle_core.problems import quote
from paddle_proxy.base.refusals import Refusal

SHARE = "share"
WEIGHT = "share.weight"
RESOURCE_PREFIX = "share.guaranteed.resources."
# Each field that holds one amount, and what people call it.
LABELS = {
    WEIGHT: "Weight",
    "share.guaranteed.cpu": "Guaranteed CPUs",
    "share.guaranteed.memory": "Guaranteed memory",
    "share.guaranteed.gpus": "Guaranteed GPUs",
}
_GROUPS = (SHARE, "share.guaranteed", RESOURCE_PREFIX.removesuffix("."))


def flatten(value: Any, name: str = SHARE) -> dict[str, Any]:
    """List the fields of a share, or of a change to one. A group of fields that is None stays one entry."""
    if name not in _GROUPS:
        if name not in LABELS and not name.startswith(RESOURCE_PREFIX):
            known = ", ".join((*LABELS, _GROUPS[-1]))
            raise Refusal(422, f"a share has no key {quote(name)}; the keys are {known}")
        if value is not None and type(value) not in (str, int, float):
            raise Refusal(400, f"{quote(name)} must be a number, a quantity such as 8Gi, or null")
        # A form and a command line give text, and the schema wants a number.
        is_fraction = name == WEIGHT and re.fullmatch(r"[0-9]{0,9}\.[0-9]{1,9}", str(value))
        return {name: float(str(value)) if is_fraction else value}
    if value is None:
        return {name: None}
    if not isinstance(value, Mapping):
        raise Refusal(400, f"{quote(name)} must be a mapping or null")
    return {field: leaf for key in value for field, leaf in flatten(value[key], f"{name}.{key}").items()}


def nest(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Build the share that has these fields, as limits.yaml spells it."""
    share: dict[str, Any] = {}
    for name, value in fields.items():
        _, *groups, key = path_of(name)
        parent = share
        for group in groups:
            parent = parent.setdefault(group, {})
        parent[key] = value
    return share


def path_of(name: str) -> tuple[str, ...]:
    """A resource's name may have dots of its own."""
    return tuple(name.split(".", len(_GROUPS)))


def without_cleared_groups(fields: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    cleared = tuple(f"{name}." for name in _GROUPS if name in changes)
    return {name: value for name, value in fields.items() if not name.startswith(cleared)}


def write(share: Share) -> dict[str, Any]:
    """Spell a share as limits.yaml does, without the resources that have no guarantee."""
    amounts = share.guaranteed
    own_keys = {"cpu": amounts.millicores, "memory": amounts.memory, "gpus": amounts.gpus}
    guaranteed: dict[str, Any] = {
        key: _write_amount(key, amount) for key, amount in own_keys.items() if amount
    }
    if amounts.others:
        guaranteed["resources"] = {name: _write_amount(name, amount) for name, amount in amounts.others}
    return {"weight": share.weight, "guaranteed": guaranteed}


def _write_amount(name: str, amount: int) -> str | int:
    is_count = name != "cpu" and not compute_resources.is_in_bytes(name)
    return amount if is_count else compute_resources.format_amount(name, amount)
