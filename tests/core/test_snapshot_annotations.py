"""A job's record of its code cannot change, and the refusal says what was wrong."""

import pytest

from paddle_core import snapshots


def job(snapshot=None):
    return {"metadata": {"annotations": {"paddlepaddle.org/snapshot": snapshot} if snapshot else {}}}


@pytest.mark.parametrize(
    ("new", "old", "words"),
    [
        (job(), job("a" * 64), "or be left out"),
        (job("b" * 64), job("a" * 64), "cannot change, because"),
        (job("b" * 64), job(), "cannot change, because"),
    ],
)
def test_an_update_must_keep_the_snapshot(new, old, words):
    (problem,) = snapshots.check_annotations(new, old)
    assert words in problem.message
