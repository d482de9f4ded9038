"""What one YAML scalar means to kubectl, which reads it with go-yaml v2 and passes it through JSON.

PyYAML's own rules differ (`y`, `1e3`, `0o17`, `1:30`, dates), and a file must mean the same job
whether kubectl or our client sends it. The tests compare these rules with the real program.
"""

import base64
import math
import re
import struct
from decimal import Decimal

from paddle_core.problems import quote

Scalar = str | int | float | bool | None

TAG_PREFIX = "tag:yaml.org,2002:"

_INT64 = range(-(2**63), 2**63)
# go-yaml tries an integer as an int64 and then, if it has no sign, as a uint64.
_UINT64 = range(2**64)


def _spellings(words: str, value: Scalar) -> dict[str, Scalar]:
    return {form: value for word in words.split() for form in (word, word.title(), word.upper())}


_WORDS = {
    "": None,
    **_spellings("~ null", None),
    **_spellings("y yes on true", True),
    **_spellings("n no off false", False),
    **_spellings(".inf +.inf", math.inf),
    **_spellings("-.inf", -math.inf),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}
# The base of each form. 20 decimal digits hold any uint64, and int() is slow on very many more.
_INTEGERS = (
    (10, re.compile(r"[-+]?[1-9][0-9]{0,19}")),
    (8, re.compile(r"[-+]?0(?:[oO][0-7])?[0-7]*+")),
    (16, re.compile(r"[-+]?0[xX][0-9a-fA-F]++")),
    (2, re.compile(r"[-+]?0[bB][01]++|0b[-+][01]++")),
)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?")
# After a leading point, an underscore may only stand between two digits.
_FRACTION = re.compile(r"\.[0-9]+(?:_[0-9]+)*(?:[eE][-+]?[0-9]+(?:_[0-9]+)*)?")
_TIMESTAMP = re.compile(
    r"\d{4}-\d\d?-\d\d?(?:[Tt]\d\d?:\d\d?:\d\d?(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)| \d\d?:\d\d?:\d\d?(?:\.\d+)?)?",
    re.ASCII,
)
_TAGGED_TYPES = {"null": (type(None),), "bool": (bool,), "int": (int,), "float": (int, float)}


def as_value(text: str, tag: str | None, plain: bool) -> Scalar:
    """Return the scalar's JSON value, or raise ValueError. A `plain` scalar has no quotes, `|` or `>`."""
    value = _resolve(text, tag, plain)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{quote(text)} is not a number that JSON can hold; put it in quotes if it is text")
    return json_number(value) if isinstance(value, int | float) else value


def as_key(text: str, tag: str | None, plain: bool) -> str:
    """Return the scalar as a key, or raise ValueError. `on` gives "true", and `0x10` gives "16"."""
    value = _resolve(text, tag, plain)
    if isinstance(value, str):
        return value
    if isinstance(value, int) and value in _INT64:
        return str(value).lower()
    if isinstance(value, float) and (key := _format_float_key(value)):
        return key
    raise ValueError(f"{quote(text)} cannot be a key as it stands; put it in quotes")


def json_number(number: int | float) -> int | float:
    """Return a finite number as Go would write and read it: an int64 if it can be, or else a float."""
    if isinstance(number, int):
        return number if -(2**63) <= number < 2**63 else float(number)
    # Go writes the shortest digits that identify the float, which past 2**53 are not its exact value.
    if number.is_integer() and abs(number) < 2**63:
        return int(Decimal(repr(number)))
    return number


def _resolve(text: str, tag: str | None, plain: bool) -> Scalar:
    if tag is None:
        return _resolve_plain(text) if plain else text
    name = tag.removeprefix(TAG_PREFIX) if tag.startswith(TAG_PREFIX) else ""
    if name == "binary":
        return _decode_binary(text)
    if name in _TAGGED_TYPES:
        value = _resolve_plain(text)
        if type(value) in _TAGGED_TYPES[name]:
            return float(value) if name == "float" and isinstance(value, int) else value
    elif name != "timestamp" or _TIMESTAMP.fullmatch(text):
        return text
    raise ValueError(f"{quote(text)} is not a valid !!{name}; correct it or remove the tag")


def _resolve_plain(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-0123456789" and not _FRACTION.fullmatch(text):
        return text
    digits = text.replace("_", "")
    for base, form in _INTEGERS:
        if form.fullmatch(digits):
            signed = "+" in digits or "-" in digits
            number = int(digits.removeprefix("0b") if base == 2 else digits, base)
            if number in (_INT64 if signed else _UINT64):
                return number
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return float(digits)
    return text


def _decode_binary(text: str) -> str:
    try:
        return base64.b64decode(re.sub("[\r\n]", "", text), validate=True).decode()
    except ValueError:
        raise ValueError(f"{quote(text)} is not UTF-8 text in base64; correct it or remove the tag") from None


def _format_float_key(number: float) -> str | None:
    """Return Go's `%g` of the nearest 32-bit float, or None if there is no finite one."""
    try:
        packed = struct.pack("<f", number)
    except OverflowError:
        return None
    (single,) = struct.unpack("<f", packed)
    if not math.isfinite(single):
        return None
    # Nine significant digits identify any 32-bit float.
    candidates = (f"{single:.{places}e}" for places in range(9))
    shortest = next(text for text in candidates if struct.pack("f", float(text)) == struct.pack("f", single))
    return format(Decimal(shortest), "f") if -4 <= int(shortest.partition("e")[2]) < 6 else shortest
