"""How paddlectl and the console write the queue's figures."""

from collections.abc import Mapping

from paddle_core import compute_resources, formatting


def format_part(part: float) -> str:
    """Write a part of the cluster as a percentage. Only nothing at all is 0%."""
    return "<1%" if 0 < part < 0.01 else f"{part:.0%}"


def format_amounts(amounts: Mapping[str, int]) -> str:
    """Write amounts as in "2 GPUs, 0.5 CPUs, 4Gi memory", with the devices first."""
    others = dict(amounts)
    gpus, millicores, memory = (
        others.pop(name, 0) for name in (compute_resources.GPU, "millicores", "memory")
    )
    parts = [formatting.format_count(gpus, "GPU")] if gpus else []
    parts += (f"{compute_resources.format_rounded(name, others[name])} {name}" for name in sorted(others))
    if millicores:
        parts.append(formatting.format_count(millicores / 1000, "CPU"))
    if memory:
        parts.append(f"{formatting.format_size(memory)} memory")
    return ", ".join(parts)


def describe_others(waiting: int, held: Mapping[str, int]) -> str:
    jobs = formatting.format_count(waiting, "waiting job")
    return f"Other namespaces have {jobs}, and hold {format_amounts(held) or 'nothing'}."
