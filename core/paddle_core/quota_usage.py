"""A namespace's ResourceQuotas as rows of used and allowed amounts. No I/O."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from paddle_core import amounts, names, quantities

Object = dict[str, Any]

_QUOTAS = {
    "requests.cpu": "CPUs",
    "requests.memory": "memory",
    f"requests.{amounts.GPU}": "GPUs",
    "pods": "workers",
    f"count/{names.JOBS}": "jobs",
    "secrets": "secrets",
}


def summarize(quotas: Iterable[Object]) -> list[Object]:
    """Cores, bytes and counts as numbers. Of several quotas on one resource, the tightest holds."""
    found: dict[str, tuple[Fraction, Fraction]] = {}
    for one in quotas:
        used = one.get("status", {}).get("used", {})
        for key, hard in one["spec"].get("hard", {}).items():
            pair = quantities.parse(hard), quantities.parse(used.get(key, 0))
            found[key] = min(pair, found.get(key, pair))
    keys = [*(key for key in _QUOTAS if key in found), *sorted(found.keys() - _QUOTAS.keys())]
    return [
        {"resource": _QUOTAS.get(key, key), "used": _number(found[key][1]), "allowed": _number(found[key][0])}
        for key in keys
    ]


def _number(amount: Fraction) -> float:
    return int(amount) if amount.denominator == 1 else float(amount)
