"""Seeded damage to valid input, which gets deeper into a parser than noise does."""

import copy
import json
import random
from collections.abc import Iterator
from typing import Any

SPLINTERS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"'#%&*,-./:;<=>?@[\\]{|}~\x7f\x80\xff"),
    *(b"..", b"%00", b"%2f", b"%ff", b"&a ", b"*a", b"<<: ", b"!!set ", b"\n---\n", b"\\ud800", b"\\u0000"),
    *(b"1e999", b".nan", b"-1", b"null", b"9" * 70, b"9" * 5000, b"[" * 1200, b"a" * 300, b"\xff" * 10),
    *(text.encode() for text in ("\ufeff", "\u2028", "\u0130", "\u00b2", "\u0663", "\U0001f600")),
]
VALUES = [
    *(None, True, 0, -1, 0.5, 2**31, 2**63, 10**30, 1e308, [], {}, [None], [[]], [{}], {"": None}),
    *("", " ", "\0", "\n", "\ud800", "\u00b2", "..", "/", "*", "a" * 300, "1e64", "9" * 64, "-1Gi", "1n"),
]


def damaged(sample: bytes, count: int) -> Iterator[bytes]:
    chance = random.Random(sample)
    for _ in range(count):
        data = sample
        for _ in range(chance.choice((1, 1, 2, 4))):
            start = chance.randrange(len(data) + 1)
            end = start + chance.choice((0, 0, 1, 1, 3, 12, len(data)))
            new = chance.choice((b"", chance.randbytes(1), data[start:end] * 2, *chance.sample(SPLINTERS, 3)))
            data = data[:start] + new + data[end:]
        yield data


def reshaped(sample: Any, count: int) -> Iterator[bytes]:
    """Well-formed JSON, with one value replaced."""
    chance = random.Random(json.dumps(sample))
    for _ in range(count):
        holder = [copy.deepcopy(sample)]
        parent, key = chance.choice(list(_places(holder)))
        parent[key] = chance.choice(VALUES)
        yield json.dumps(holder[0]).encode()


def variants(sample: Any, count: int) -> Iterator[bytes]:
    if isinstance(sample, bytes):
        yield from damaged(sample, count)
    else:
        yield from damaged(json.dumps(sample).encode(), count // 4)
        yield from reshaped(sample, count - count // 4)


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
