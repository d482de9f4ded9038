"""Seeded mutations of valid input, which reach deeper into a parser than random bytes do."""

import copy
import json
import random
from collections.abc import Iterator
from typing import Any

FRAGMENTS = [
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
    generator = random.Random(sample)
    for _ in range(count):
        data = sample
        for _ in range(generator.choice((1, 1, 2, 4))):
            start = generator.randrange(len(data) + 1)
            end = start + generator.choice((0, 0, 1, 1, 3, 12, len(data)))
            new = generator.choice(
                (b"", generator.randbytes(1), data[start:end] * 2, *generator.sample(FRAGMENTS, 3))
            )
            data = data[:start] + new + data[end:]
        yield data


def reshaped(sample: Any, count: int) -> Iterator[bytes]:
    """Yields well-formed JSON in which one value has been replaced."""
    generator = random.Random(json.dumps(sample))
    for _ in range(count):
        holder = [copy.deepcopy(sample)]
        parent, key = generator.choice(list(_places(holder)))
        parent[key] = generator.choice(VALUES)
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
