"""The admin's limits file, and sums of amounts."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_core import limits
from paddle_core.compute_resources import GPU, OLD_GPU, Amounts
from paddle_core.problems import InputError

SHIPPED = limits.parse(limits.shipped_text()).default


def faults(text):
    with pytest.raises(InputError) as caught:
        limits.parse(text)
    return caught.value.problems


def test_a_namespace_falls_back_on_the_default_and_that_on_the_shipped_values():
    parsed = limits.parse(
        "format: 1\ndefault: {job: {trainers: 4, gpus: 2}}\nnamespaces: {vision: {job: {gpus: 0}}}"
    )
    vision, other = parsed.of("vision").job, parsed.of("other").job
    assert (vision.pod.gpus, vision.trainers, vision.pservers) == (0, 4, SHIPPED.job.pservers)
    assert (other.pod.gpus, other.trainers) == (2, 4)
    assert parsed.of("vision").quota == SHIPPED.quota


@pytest.mark.parametrize("rest", ["", "default:\nnamespaces:", "default: {job: }", "namespaces:\n  alice:"])
def test_a_section_left_empty_changes_nothing(rest):
    assert limits.parse(f"format: 1\n{rest}").of("alice") == SHIPPED


@pytest.mark.parametrize("zero", ["0", '"0"', "0m", "0Gi", "0.0"])
def test_zero_in_any_spelling_stops_a_namespace(zero):
    quota = limits.parse(f"format: 1\ndefault: {{quota: {{cpu: {zero}, memory: {zero}}}}}").default.quota
    assert (quota.amounts.millicores, quota.amounts.memory) == (0, 0)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "one YAML document, not 0"),
        ("format: 1\n---\nformat: 1", 1, "one YAML document, not 2"),
        ("- 1", 1, "must be a mapping"),
        ("default: {}", 1, "format: is required"),
        ("format: 2", 1, "must be 1, not 2"),
        ("format: 1\nformat: 1", 2, "duplicate key"),
        ("format: 1\ndefault: 3", 2, "must be a mapping"),
        ("format: 1\ndefault:\n  job:\n    trainer: 1", 4, 'did you mean "trainers"?'),
        ("format: 1\ndefault:\n  gpus: 1", 3, 'put it under "job"?'),
        ("format: 1\ndefault:\n  quota:\n    gpus: -1", 4, "at least 0"),
        ("format: 1\ndefault:\n  quota:\n    cpu: -1", 4, "more than 0"),
        ("format: 1\ndefault:\n  quota:\n    memory: 512", 4, "only 512 bytes"),
        ("format: 1\ndefault:\n  job:\n    cpu: lots", 4, "not a quantity"),
        ("format: 1\ndefault:\n  job:\n    images: python", 4, "must be a list"),
        ("format: 1\ndefault:\n  job:\n    nodeSelectors:\n    - zone", 5, "KEY=VALUE"),
        ("format: 1\ndefault:\n  job:\n    nodeSelectors:\n    - 3", 5, "must be text"),
        ("format: 1\nnamespaces:\n  Alice: {}", 3, "not a valid name"),
        ("format: 1\nnamespaces:\n  kube-system: {}", 3, "is reserved"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(text, line, words):
    (problem,) = faults(text)
    assert problem.line == line
    assert words in problem.describe()


def test_every_fault_comes_at_once_from_top_to_bottom():
    text = "format: 1\ndefault:\n  job:\n    cpu: 1Gi\n    gpu: 1\nnamespaces:\n  Bob: {}\n  eve: 1"
    assert [problem.line for problem in faults(text)] == [4, 5, 7, 8]


@given(st.text("ab.", max_size=6), st.text("ab.*", max_size=5))
def test_only_a_star_is_special_in_a_pattern_which_must_match_the_whole(text, pattern):
    expected = re.fullmatch(pattern.replace(".", r"\.").replace("*", ".*"), text)
    assert limits.matches(text, [pattern]) == bool(expected)


@pytest.mark.parametrize(
    ("text", "pattern"), [("aba", "ab*ba"), ("ab", "*ab*b"), ("a" + "/" * 511, "*/" * 20 + "*:*")]
)
def test_the_pieces_of_a_pattern_neither_overlap_nor_backtrack(text, pattern):
    assert not limits.matches(text, [pattern])


def test_amounts_are_rounded_up_and_fall_back_on_a_default():
    assert Amounts.read({"cpu": "0.0011", OLD_GPU: 2}, Amounts(1, 7, 0)) == Amounts(2, 7, 2)
    assert Amounts.read({GPU: 0}, Amounts(gpus=4)) == Amounts()


@given(st.builds(Amounts, *[st.integers(0, 2**50)] * 3))
def test_amounts_survive_being_written_and_summed(amounts):
    assert Amounts.read(amounts.write()) == amounts
    assert amounts * 3 - amounts == amounts + amounts


@pytest.mark.parametrize(("written", "size"), [("0", 0), ("1.5Gi", 3 * 2**29), ("2T", 2 * 10**12)])
def test_the_storage_quota_is_read_in_bytes(written, size):
    assert (
        limits.parse(f"format: 1\ndefault: {{quota: {{storage: {written}}}}}").default.quota.storage == size
    )


@pytest.mark.parametrize("written", ["100", "500m", "-1Gi", "10GB", "1e30"])
def test_a_storage_quota_that_cannot_be_meant_is_refused(written):
    with pytest.raises(InputError) as caught:
        limits.parse(f"format: 1\ndefault: {{quota: {{storage: {written}}}}}")
    assert [problem.path for problem in caught.value.problems] == [("default", "quota", "storage")]
