"""CPU, memory and GPUs: reading them from a manifest, and doing sums with them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from paddle_core import quantities
from paddle_core.problems import quote

GPU = "nvidia.com/gpu"
OLD_GPU = "alpha.kubernetes.io/nvidia-gpu"

# No container runtime starts a process in less, so a smaller figure has lost its unit.
MIN_MEMORY = 4 * 2**20


@dataclass(frozen=True)
class Amounts:
    millicores: int = 0
    memory: int = 0
    gpus: int = 0

    @classmethod
    def read(cls, values: Mapping[str, Any], default: Self | None = None) -> Self:
        """From a Kubernetes resource list, rounding up as Kubernetes does."""
        default = default or cls()

        def one(key: str, scale: int, otherwise: int) -> int:
            return math.ceil(quantities.parse(values[key]) * scale) if key in values else otherwise

        gpus = one(GPU, 1, one(OLD_GPU, 1, default.gpus))
        return cls(one("cpu", 1000, default.millicores), one("memory", 1, default.memory), gpus)

    def write(self) -> dict[str, str]:
        """As a Kubernetes resource list."""
        values = {
            "cpu": quantities.format_cpu(Fraction(self.millicores, 1000)),
            "memory": quantities.format_bytes(Fraction(self.memory)),
        }
        return values | ({GPU: str(self.gpus)} if self.gpus else {})

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.millicores + other.millicores, self.memory + other.memory, self.gpus + other.gpus
        )

    def __mul__(self, count: int) -> Self:
        return type(self)(self.millicores * count, self.memory * count, self.gpus * count)

    def __sub__(self, other: Self) -> Self:
        return self + other * -1


# For a pod that asks for nothing, as in the 2017 client.
DEFAULT = Amounts(millicores=1000, memory=2**30)


def fault(resource: str, value: str | int | float) -> str | None:
    """Why `value` is no sensible amount of `resource`; None if it is one."""
    try:
        amount = quantities.parse(value)
    except ValueError as error:
        return str(error)
    text, shown = str(value), quote(value)
    if resource in (GPU, OLD_GPU):
        whole = amount >= 0 and amount.denominator == 1
        return None if whole else f"{shown} is not a whole number of GPUs"
    if amount <= 0:
        return f"must be more than 0, not {shown}"
    if resource == "cpu":
        if text.endswith("M"):
            return f'{shown} is millions of cores; did you mean "{text[:-1]}m"?'
        if text.endswith(("i", "G", "T")):
            return f'{shown} is a memory size; give a number of cores, such as 1 or "500m"'
        return f'{shown} is less than the smallest amount, "1m"' if amount < Fraction(1, 1000) else None
    if text.endswith("m"):
        return f'{shown} is thousandths of a byte; did you mean "{text[:-1]}Mi"?'
    if amount < MIN_MEMORY:
        unit = "Gi" if amount <= 128 else "Mi"
        bare = text.replace(".", "").isdigit()
        hint = f'did you mean "{text}{unit}"?' if bare else 'the least is "4Mi"'
        return f"{shown} is only {math.ceil(amount)} bytes; {hint}"
    return None
