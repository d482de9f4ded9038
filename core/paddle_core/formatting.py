"""Formats counts, sizes and untrusted text for a message, a table, a log or a page."""


def format_count(count: float, noun: str) -> str:
    """Such as `1 trainer` or `0.5 CPUs`."""
    return f"{count:.12g} {noun}{'' if count == 1 else 's'}"


def format_size(size: float) -> str:
    """A number of bytes, rounded, with a Kubernetes unit: `1.5Gi`."""
    for power, unit in ((40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")):
        if size >= 2**power:
            return f"{round(size / 2**power, 1):g}{unit}"
    return f"{size:g}"


def escape_controls(text: object, keep: str = "") -> str:
    """Escape every character that could end a line, hide text or control a terminal, but those in `keep`."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in keep else ascii(char)[1:-1] for char in text)
