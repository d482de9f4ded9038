"""The small part of protobuf's wire format that the proxy reads and writes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_proxy.base import protobuf


def test_fields_are_written_as_the_wire_format_says():
    assert protobuf.build([(2, b"testing")]) == b"\x12\x07testing"
    assert protobuf.build([(16, b"x" * 150)]) == b"\x82\x01\x96\x01" + b"x" * 150


@given(st.lists(st.tuples(st.integers(1, 2**29 - 1), st.binary(max_size=300)), max_size=5))
def test_what_is_built_is_read_back(parts):
    assert list(protobuf.fields(protobuf.build(parts))) == parts


def test_numbers_of_every_width_are_stepped_over():
    numbers = b"\x08" + b"\xff" * 9 + b"\x01" + b"\x11" + bytes(8) + b"\x1d" + bytes(4)
    assert list(protobuf.fields(numbers + b"\x22\x01a")) == [(4, b"a")]


@pytest.mark.parametrize(("path", "found"), [((2, 1), b"last"), ((2, 3), b""), ((5, 1), b"")])
def test_a_path_picks_the_last_value_or_nothing(path, found):
    message = protobuf.build([(2, protobuf.build([(1, b"first"), (1, b"last")]))])
    assert protobuf.pick(message, *path) == found


@pytest.mark.parametrize(
    "message",
    [
        b"\x80",
        b"\x08",
        b"\x08" + b"\xff" * 11,
        b"\x0a\x05abc",
        b"\x0a\xff\xff\xff\xff\x0f",
        b"\x09abc",
        b"\x0b",
    ],
)
def test_a_broken_message_is_refused(message):
    with pytest.raises(ValueError, match=r"past the end|wire type"):
        list(protobuf.fields(message))
