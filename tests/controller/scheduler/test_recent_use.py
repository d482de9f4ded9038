"""The decaying average of each namespace's dominant share."""

import pytest

from paddle_controller.scheduler.model import Resources
from paddle_controller.scheduler.recent_use import HALF_LIFE_SECONDS, advance, dominant_share

CLUSTER = Resources(8000, 2**30, 4, 10, (("amd.com/gpu", 2),))


@pytest.mark.parametrize(
    ("held", "expected"),
    [
        (Resources(), 0),
        (Resources(1000, gpus=2, pods=9), 0.5),
        (Resources(6000, gpus=1), 0.75),
        (Resources(others=(("amd.com/gpu", 1), ("rdma/hca", 5))), 0.5),
        (Resources(gpus=5), 1),
    ],
)
def test_the_dominant_share_is_the_largest_part_of_a_resource_that_the_cluster_has(held, expected):
    assert dominant_share(held, CLUSTER) == expected


def test_a_half_life_takes_the_average_half_way_to_what_is_held():
    assert advance({"idle": 0.8}, {"busy": 0.5}, HALF_LIFE_SECONDS) == {"idle": 0.4, "busy": 0.25}


def test_many_short_steps_give_the_same_average_as_one_long_step():
    recent, held = {"a": 0.8}, {"b": 0.001}
    expected = advance(recent, held, 1000)
    for _ in range(1000):
        recent = advance(recent, held, 1)
    assert recent == pytest.approx(expected)


def test_a_clock_that_goes_back_changes_nothing():
    assert advance({"a": 0.5}, {"a": 1}, -3600) == {"a": 0.5}


def test_a_long_idle_namespace_is_forgotten():
    assert advance({"a": 1}, {}, 20 * HALF_LIFE_SECONDS) == {}


def test_a_half_life_of_zero_remembers_nothing():
    assert advance({"a": 1}, {"a": 1}, 5, 0) == {}
