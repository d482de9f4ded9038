import math

import pytest

from paddle_core import metric_files
from paddle_core.stored_formats import NewerFormatError
from tests.support.metrics import as_lines


def read(*attempts):
    curves = {}
    for content in attempts:
        metric_files.add_attempt(curves, [content[at : at + 7] for at in range(0, len(content), 7)])
    return {name: list(curve.points()) for name, curve in curves.items()}


def test_an_attempt_replaces_only_the_steps_that_it_repeats_of_each_metric():
    first = as_lines((step, {"loss": 1, "accuracy": 1}) for step in range(4))
    assert read(first, as_lines([(2, {"loss": 2}), (0, {"loss": 3})])) == {
        "loss": [(0, 1), (1, 1), (2, 2), (0, 3)],
        "accuracy": [(step, 1) for step in range(4)],
    }


def test_points_with_no_step_follow_on_across_attempts():
    assert read(*[as_lines([(None, {"loss": 1})])] * 2) == {"loss": [(0, 1), (1, 1)]}


@pytest.mark.parametrize(
    "line",
    [
        b"\xff\x00",
        b'{"values":[1,2,3,4,5,6]}',
        b'{"values":{"loss":NaN}}',
        b'{"values":{"loss":1e999}}',
        b'{"values":{"loss":"=1+1","a":[1],"b":null}}',
        b'{"values":{"\\u001b[2J":1,"":1,"%s":1}}' % (b"n" * 101),
        b'{"values":' + b"[" * 4000,
        b'{"values":{"long":1}}' + b" " * 5000,
    ],
    ids=lambda line: repr(line)[:30],
)
def test_a_damaged_line_is_passed_over(line):
    good = as_lines([(1, {"loss": "-Infinity"})])
    assert read(line + b"\n" + good + good[:-1]) == {"loss": [(1, -math.inf)]}


def test_names_beyond_the_limit_are_left_out():
    assert len(read(as_lines((0, {f"m{n}": 1}) for n in range(1100)))) == metric_files.MAX_NAMES


def test_the_lowest_rank_stands_for_the_job_with_its_attempts_in_order():
    processes = ("pserver-0.0", "trainer-10.0", "trainer-2.10", "trainer-2.9")
    names = [f"attempt-{attempt}.{process}.v1.jsonl" for attempt in (10, 9) for process in processes]
    files = metric_files.find_files([*names, "attempt-1.trainer-0.0.v1.last", "notes.txt"])
    assert metric_files.list_processes(files) == ["trainer-2.9", "trainer-2.10", "trainer-10", "pserver-0"]
    assert [file.name for file in metric_files.select_files(files)] == [names[7], names[3]]


def test_a_later_format_is_not_guessed_at():
    with pytest.raises(NewerFormatError):
        metric_files.select_files(metric_files.find_files(["attempt-1.trainer-0.0.v2.jsonl"]))
