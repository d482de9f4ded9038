"""Kubernetes quantities ("500m", "4Gi", "1e3") as exact fractions, so sums and limits never drift."""

import functools
import math
import re
from fractions import Fraction

from paddle_core.problems import quote

# Kubernetes keeps 19 digits before the point and 9 after. Twice that leaves room for any padding,
# and with the same bound on the exponent no input makes a number that is slow to work with.
MAX_LENGTH = 64
MAX_EXPONENT = 64

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", start=1)}
_DECIMAL = {letter: 1000**power for power, letter in enumerate("kMGTPE", start=1)}
_SMALL = {letter: Fraction(1, 1000**power) for power, letter in enumerate("mun", start=1)}
_UNITS: dict[str, int | Fraction] = {"": 1, **_BINARY, **_DECIMAL, **_SMALL}

_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_QUANTITY = re.compile(rf"({_NUMBER})(?:[eE]([-+]?[0-9]+)|({'|'.join(_UNITS)}))")
_NEAR_MISS = re.compile(rf"\s*({_NUMBER})\s*([A-Za-z]*)\s*")
# What people write for each unit, in lower case. "mb" means megabytes, never thousandths.
_MISSPELLED_UNITS = {
    **{unit.lower() + tail: unit for unit in (*_BINARY, *_DECIMAL) for tail in ("", "b")},
    **dict.fromkeys(("b", "byte", "bytes", "core", "cores", "cpu", "cpus"), ""),
}


def parse(value: str | int | float) -> Fraction:
    """Return the exact amount, or raise a ValueError that is worded for the person who wrote it."""
    # Most jobs ask for the same few amounts, so short ones are cached.
    return _parse_cached(value) if isinstance(value, str) and len(value) <= 16 else _parse(value)


@functools.lru_cache(1024)
def _parse_cached(text: str) -> Fraction:
    return _parse(text)


def _parse(value: str | int | float) -> Fraction:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(_explain_invalid(value))
    too_long = abs(value) >= 10**MAX_LENGTH if isinstance(value, int) else len(str(value)) > MAX_LENGTH
    if too_long:
        raise ValueError(f"a quantity has at most {MAX_LENGTH} characters; shorten it with a unit such as Gi")
    # A float goes by its shortest spelling, as it does in JSON, so 0.1 is exactly a tenth.
    match = _QUANTITY.fullmatch(str(value))
    if not match:
        raise ValueError(_explain_invalid(value))
    number, exponent, unit = match.groups()
    if exponent is None:
        return Fraction(number) * _UNITS[unit]
    if abs(int(exponent)) > MAX_EXPONENT:
        raise ValueError(
            f"{quote(value)} is out of range; keep the exponent between -{MAX_EXPONENT} and {MAX_EXPONENT}"
        )
    return Fraction(number) * Fraction(10) ** int(exponent)


def format_cpu(cores: Fraction) -> str:
    """Format as whole cores or millicores, rounding up as kube-scheduler does."""
    millicores = math.ceil(cores * 1000)
    return f"{millicores}m" if millicores % 1000 else str(millicores // 1000)


def format_bytes(amount: Fraction) -> str:
    """Round up to whole bytes, and format in the largest unit that loses nothing."""
    count = math.ceil(amount)
    exact = [(size, unit) for unit, size in (_BINARY | _DECIMAL).items() if count and count % size == 0]
    size, unit = max(exact, default=(1, ""))
    return f"{count // size}{unit}"


def _explain_invalid(value: object) -> str:
    if isinstance(value, str) and (match := _NEAR_MISS.fullmatch(value)):
        number, written = match.groups()
        unit = written if written in _UNITS else _MISSPELLED_UNITS.get(written.lower())
        if unit is not None:
            # "4GB" literally means 4G, but people who say it about memory usually mean 4Gi.
            binary = f" or {quote(number + unit.upper() + 'i')}" if unit in _DECIMAL else ""
            return f"{quote(value)} is not a quantity; did you mean {quote(number + unit)}{binary}?"
    return f'{quote(value)} is not a quantity; write a number and an optional unit, like "2", "500m" or "4Gi"'
