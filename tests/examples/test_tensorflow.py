"""TensorFlow's two strategies for several machines."""

import pytest

from tests.support.examples import assert_learned_the_line, assert_learned_together, train
from tests.support.waiting import eventually

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1200)]


def test_workers_that_all_reduce_each_learn_the_whole_line(tensorflow_farm):
    assert_learned_together(train(tensorflow_farm, "tensorflow-allreduce"))


def test_a_chief_learns_the_line_from_its_workers_and_its_end_stops_them(tensorflow_farm):
    user = tensorflow_farm.new_user()
    (chief,) = train(tensorflow_farm, "tensorflow-pserver", user=user)
    assert chief.world_size == 2
    assert_learned_the_line(chief)
    only_the_chief = ["pod/tensorflow-pserver-trainer-0"]
    eventually(lambda: user.kubectl("get", "pods", "-o", "name").stdout.split() == only_the_chief, timeout=60)
