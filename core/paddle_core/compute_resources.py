"""Compute resources: reading and checking a resource list, and summarizing ResourceQuotas. No I/O."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from paddle_core import names, quantities
from paddle_core.formatting import format_size
from paddle_core.problems import quote, suggest

GPU = "nvidia.com/gpu"
OLD_GPU = "alpha.kubernetes.io/nvidia-gpu"
EPHEMERAL_STORAGE = "ephemeral-storage"
HUGE_PAGES_PREFIX = "hugepages-"

# The names in a resource list that `Amounts.others` leaves out.
_NOT_OTHERS = frozenset({"cpu", "memory", GPU, OLD_GPU, "pods"})
# The names that device plugins give to GPUs and to parts of one. A prefix alone does not tell, since
# nvidia.com/ also has network cards.
_GPU_NAME = re.compile(
    r"[^/]+/gpu(\.shared)?|nvidia\.com/mig-.+|amd\.com/[a-z]px_nps[0-9]+|gpu\.intel\.com/(i915|xe)"
)

# The sizes of page that Linux offers are powers of two, which the kubelet names with a binary unit.
_HUGE_PAGES_NAME = re.compile(rf"{HUGE_PAGES_PREFIX}[1-9][0-9]{{0,3}}[KMG]i")
_COMMON_NAMES = ("cpu", "memory", GPU, EPHEMERAL_STORAGE, "hugepages-2Mi", "hugepages-1Gi")
_MISTAKEN_NAMES = {"gpu": GPU, "gpus": GPU, "mem": "memory"} | dict.fromkeys(
    ("disk", "scratch", "storage"), EPHEMERAL_STORAGE
)

# No container runtime starts a process with less memory, so a smaller figure must have lost its unit.
MIN_MEMORY = 4 * 2**20

# The keys of a ResourceQuota and the words that users see for them, in the order that they are shown.
_QUOTA_TITLES = {
    "requests.cpu": "CPUs",
    "requests.memory": "memory",
    f"requests.{GPU}": "GPUs",
    "pods": "workers",
    f"count/{names.JOBS}": "jobs",
    "secrets": "secrets",
}


@dataclass(frozen=True)
class Amounts:
    """A Kubernetes resource list in whole numbers: bytes for memory, disk and huge pages, else counts."""

    millicores: int = 0
    memory: int = 0
    # Only nvidia.com/gpu.
    gpus: int = 0
    # Every other resource but `pods`. The names are sorted, and no amount is 0.
    others: tuple[tuple[str, int], ...] = ()

    @classmethod
    def read(cls, values: Mapping[str, Any], default: Self | None = None) -> Self:
        """Read a resource list, rounding up as Kubernetes does. What it leaves out comes from `default`."""
        default = default or cls()

        def read_amount(key: str, scale: int = 1, fallback: int = 0) -> int:
            return math.ceil(quantities.parse(values[key]) * scale) if key in values else fallback

        others = {name: read_amount(name) for name in values if is_other(name)}
        return cls(
            read_amount("cpu", 1000, default.millicores),
            read_amount("memory", 1, default.memory),
            read_amount(GPU, 1, read_amount(OLD_GPU, 1, default.gpus)),
            sort_others(dict(default.others) | others),
        )

    def write(self) -> dict[str, str]:
        """Build the Kubernetes resource list."""
        values = {
            "cpu": format_amount("cpu", self.millicores),
            "memory": format_amount("memory", self.memory),
        }
        values |= {GPU: str(self.gpus)} if self.gpus else {}
        return values | {name: format_amount(name, amount) for name, amount in self.others}

    def by_key(self) -> dict[str, int]:
        """The amounts by their keys in limits.yaml, with CPU in millicores. Amounts of 0 are listed too."""
        return {"cpu": self.millicores, "memory": self.memory, "gpus": self.gpus, **dict(self.others)}

    @property
    def names(self) -> frozenset[str]:
        """The resources of which there is any."""
        amounts = ("cpu", self.millicores), ("memory", self.memory), (GPU, self.gpus), *self.others
        return frozenset(name for name, amount in amounts if amount)

    @property
    def accelerators(self) -> int:
        """How many GPUs there are, of any vendor. A MIG slice or a shared GPU counts as one."""
        return self.gpus + sum(amount for name, amount in self.others if _GPU_NAME.fullmatch(name))

    @property
    def has_nvidia_gpu(self) -> bool:
        others = (name for name, _ in self.others if _GPU_NAME.fullmatch(name))
        return self.gpus > 0 or any(name.startswith("nvidia.com/") for name in others)

    def __add__(self, other: Self) -> Self:
        others = dict(self.others)
        for name, amount in other.others:
            others[name] = others.get(name, 0) + amount
        return type(self)(
            self.millicores + other.millicores,
            self.memory + other.memory,
            self.gpus + other.gpus,
            sort_others(others),
        )

    def __mul__(self, count: int) -> Self:
        others = tuple((name, amount * count) for name, amount in self.others if count)
        return type(self)(self.millicores * count, self.memory * count, self.gpus * count, others)

    def __sub__(self, other: Self) -> Self:
        return self + other * -1


# What a pod gets if its job asks for nothing. The 2017 client had the same default.
DEFAULT_REQUESTS = Amounts(millicores=1000, memory=2**30)


def is_other(name: str) -> bool:
    """Whether a resource of this name belongs in `Amounts.others`."""
    return name not in _NOT_OTHERS


def sort_others(amounts: Mapping[str, int]) -> tuple[tuple[str, int], ...]:
    """Put amounts in the form that `Amounts.others` has."""
    return tuple(sorted(item for item in amounts.items() if item[1])) if amounts else ()


def is_device(name: str) -> bool:
    """Whether this is an extended resource, by the rule of Kubernetes' IsExtendedResourceName."""
    if "/" not in name or "kubernetes.io/" in name or name.startswith("requests."):
        return False
    return names.is_label_key(f"requests.{name}")


def is_in_bytes(name: str) -> bool:
    return name in ("memory", EPHEMERAL_STORAGE) or name.startswith(HUGE_PAGES_PREFIX)


def format_amount(name: str, amount: int) -> str:
    """Write an amount from `Amounts` as a Kubernetes quantity. An amount of cpu is in millicores."""
    if name == "cpu":
        return quantities.format_cpu(Fraction(amount, 1000))
    return quantities.format_bytes(Fraction(amount)) if is_in_bytes(name) else str(amount)


def format_rounded(name: str, amount: float) -> str:
    """Write a count or a number of bytes for a table or a page."""
    return format_size(amount) if is_in_bytes(name) else f"{amount:,}"


def name_fault(name: str) -> str | None:
    """Say why no pod can ask for a resource of this name, or return None if one can."""
    if name in _COMMON_NAMES or name == OLD_GPU or is_device(name) or _HUGE_PAGES_NAME.fullmatch(name):
        return None
    meant = _MISTAKEN_NAMES.get(name.lower())
    hint = f"; did you mean {quote(meant)}?" if meant else suggest(name, _COMMON_NAMES)
    return "unknown resource" + (
        hint or f"; use cpu, memory, {EPHEMERAL_STORAGE}, hugepages-SIZE or a device such as amd.com/gpu"
    )


def amount_fault(resource: str, value: str | int | float) -> str | None:
    """Say why `value` is not a sensible amount of `resource`, or return None if it is one."""
    try:
        amount = quantities.parse(value)
    except ValueError as error:
        return str(error)
    text, quoted = str(value), quote(value)
    if resource == OLD_GPU or is_device(resource):
        is_whole = amount >= 0 and amount.denominator == 1
        noun = "GPUs" if resource in (GPU, OLD_GPU) else "devices"
        return None if is_whole else f"{quoted} is not a whole number of {noun}"
    if _HUGE_PAGES_NAME.fullmatch(resource):
        page = resource.removeprefix(HUGE_PAGES_PREFIX)
        is_whole = amount >= 0 and amount % quantities.parse(page) == 0
        return None if is_whole else f'{quoted} is not a whole number of pages; give a multiple of "{page}"'
    if amount <= 0:
        return f"must be more than 0, not {quoted}"
    if resource == "cpu":
        if text.endswith("M"):
            return f'{quoted} is millions of cores; did you mean "{text[:-1]}m"?'
        if text.endswith(("i", "G", "T")):
            return f'{quoted} is a memory size; give a number of cores, such as 1 or "500m"'
        return f'{quoted} is less than the smallest amount, "1m"' if amount < Fraction(1, 1000) else None
    if text.endswith("m"):
        return f'{quoted} is thousandths of a byte; did you mean "{text[:-1]}Mi"?'
    if amount < MIN_MEMORY:
        unit = "Gi" if amount <= 128 else "Mi"
        has_no_unit = text.replace(".", "").isdigit()
        hint = f'did you mean "{text}{unit}"?' if has_no_unit else 'the least is "4Mi"'
        return f"{quoted} is only {math.ceil(amount)} bytes; {hint}"
    return None


def summarize_quotas(quotas: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Turn a namespace's ResourceQuotas into rows of `resource`, `used` and `allowed`.

    The amounts are cores, bytes or counts. If several quotas limit one resource, the tightest is shown.
    """
    tightest: dict[str, tuple[Fraction, Fraction]] = {}
    for quota in quotas:
        usage = quota.get("status", {}).get("used", {})
        for key, hard in quota["spec"].get("hard", {}).items():
            allowed_and_used = quantities.parse(hard), quantities.parse(usage.get(key, 0))
            tightest[key] = min(allowed_and_used, tightest.get(key, allowed_and_used))
    keys = [key for key in _QUOTA_TITLES if key in tightest] + sorted(tightest.keys() - _QUOTA_TITLES.keys())
    rows = []
    for key in keys:
        allowed, used = map(_to_number, tightest[key])
        rows.append({"resource": _name_quota_row(key), "used": used, "allowed": allowed})
    return rows


def list_uncapped(rows: Iterable[dict[str, Any]], held: Mapping[str, int]) -> list[dict[str, Any]]:
    """Make a row like `summarize_quotas`' for each other resource that is held, and is in none of `rows`.

    A ResourceQuota counts only what it caps, so `held` comes from the queue's summary.
    """
    capped = {row["resource"] for row in rows}
    return [
        {"resource": name, "used": amount, "allowed": None}
        for name, amount in sorted(held.items())
        if is_other(name) and not name_fault(name) and name not in capped
    ]


def _name_quota_row(key: str) -> str:
    name = key.removeprefix("requests.")
    return _QUOTA_TITLES.get(key, name if is_other(name) and not name_fault(name) else key)


def _to_number(amount: Fraction) -> float:
    return int(amount) if amount.denominator == 1 else float(amount)
