import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_core.quantities import format_bytes, format_cpu, parse

# The default profile in conftest.py seeds hypothesis.
AMOUNTS = st.fractions(min_value=0, max_value=2**63, max_denominator=10**9)


@pytest.mark.parametrize(
    ("written", "amount"),
    [
        ("0", 0),
        ("007", 7),
        ("+2", 2),
        ("-2", -2),
        ("5.", 5),
        (".5", Fraction(1, 2)),
        ("1n", Fraction(1, 10**9)),
        ("1u", Fraction(1, 10**6)),
        ("500m", Fraction(1, 2)),
        ("1k", 10**3),
        ("1M", 10**6),
        ("1.G", 10**9),
        ("1T", 10**12),
        ("1P", 10**15),
        ("1E", 10**18),
        ("1Ki", 2**10),
        ("1Mi", 2**20),
        ("1.5Gi", 3 * 2**29),
        ("1Ti", 2**40),
        ("1Pi", 2**50),
        ("1Ei", 2**60),
        ("1E3", 1000),
        ("1.5e+3", 1500),
        ("1e-3", Fraction(1, 1000)),
        ("9007199254740993", 2**53 + 1),
        (3, 3),
        (0.1, Fraction(1, 10)),
        (1e-7, Fraction(1, 10**7)),
        (1e22, 10**22),
    ],
)
def test_a_quantity_is_read_exactly(written, amount):
    assert parse(written) == amount


@pytest.mark.parametrize(
    "written",
    [
        *("", ".", "+", "Gi", "1e", "1e1.5", "1e3Gi", "1.2.3", "1,5", "1_000", "0x10", "1/2", "--1", "4\n"),
        *("\N{ARABIC-INDIC DIGIT FOUR}", True, False, None, [1], math.inf, math.nan),
    ],
)
def test_anything_outside_the_grammar_is_refused(written):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse(written)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("4GB", '"4G" or "4Gi"'),
        ("512mb", '"512M" or "512Mi"'),
        ("4K", '"4k" or "4Ki"'),
        ("4 Gi", '"4Gi"'),
        ("4gi", '"4Gi"'),
        ("4GiB", '"4Gi"'),
        ("500 m", '"500m"'),
        ("2 cores", '"2"'),
        (" 2", '"2"'),
    ],
)
def test_a_near_miss_is_answered_with_the_right_spelling(written, meant):
    with pytest.raises(ValueError) as caught:
        parse(written)
    assert str(caught.value).endswith(f"did you mean {meant}?")


@pytest.mark.parametrize(
    "written",
    ["1e999999999", "1e-999999999", "1e65", 1e300, "9" * 65, "9" * 10**6, 10**5000],
    ids=["huge", "tiny", "just-over", "float", "long", "very-long", "integer"],
)
def test_a_number_too_costly_to_work_out_is_refused(written):
    with pytest.raises(ValueError, match=r"out of range|at most 64 characters"):
        parse(written)


@pytest.mark.parametrize(
    ("amount", "text"), [("0", "0"), ("0.5", "500m"), ("2000m", "2"), ("1.5", "1500m"), ("1n", "1m")]
)
def test_cpu_is_written_in_cores_or_millicores(amount, text):
    assert format_cpu(parse(amount)) == text


@pytest.mark.parametrize(
    ("amount", "text"),
    [
        ("0", "0"),
        ("600Mi", "600Mi"),
        ("1024Mi", "1Gi"),
        ("1000Mi", "1000Mi"),
        ("1.5Gi", "1536Mi"),
        ("1e9", "1G"),
        ("1025", "1025"),
        ("1m", "1"),
    ],
)
def test_bytes_are_written_in_the_largest_exact_unit(amount, text):
    assert format_bytes(parse(amount)) == text


@given(AMOUNTS)
def test_formatting_rounds_up_by_less_than_one_step(amount):
    assert 0 <= parse(format_cpu(amount)) - amount < Fraction(1, 1000)
    assert 0 <= parse(format_bytes(amount)) - amount < 1
