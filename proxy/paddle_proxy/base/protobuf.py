"""Just enough of protobuf's wire format to pick fields out of a message, or leave some out.

The generated classes for Kubernetes and OpenAPI are not published for Python, and three messages need this.
"""

from collections.abc import Iterable, Iterator

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5


def fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """The number and content of each string or message field. Raises ValueError for a broken message."""
    at = 0
    while at < len(message):
        tag, at = _read_varint(message, at)
        if tag & 7 == _VARINT:
            _, at = _read_varint(message, at)
            continue
        if tag & 7 == _BYTES:
            size, at = _read_varint(message, at)
        elif tag & 7 in (_FIXED64, _FIXED32):
            size = 8 if tag & 7 == _FIXED64 else 4
        else:
            raise ValueError("unknown wire type")
        if at + size > len(message):
            raise ValueError("a field runs past the end")
        if tag & 7 == _BYTES:
            yield tag >> 3, message[at : at + size]
        at += size


def pick(message: bytes, *numbers: int) -> bytes:
    """The field at a path of field numbers; empty if it is absent."""
    for number in numbers:
        message = dict(fields(message)).get(number, b"")
    return message


def build(parts: Iterable[tuple[int, bytes]]) -> bytes:
    return b"".join(_varint(number << 3 | _BYTES) + _varint(len(data)) + data for number, data in parts)


def _read_varint(message: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError("a number runs past the end")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
