"""Sizes and counts as a message or a table shows them."""


def size(count: float) -> str:
    for power, unit in ((40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")):
        if count >= 2**power:
            return f"{round(count / 2**power, 1):g}{unit}"
    return f"{count:g}"


def counted(count: float, noun: str) -> str:
    return f"{count:.12g} {noun}{'' if count == 1 else 's'}"
