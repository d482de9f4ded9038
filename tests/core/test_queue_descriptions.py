"""How the queue's figures are written."""

import pytest

from paddle_core import queue_descriptions


@pytest.mark.parametrize(("part", "text"), [(0, "0%"), (0.0001, "<1%"), (1 / 3, "33%"), (1, "100%")])
def test_only_nothing_is_zero_percent(part, text):
    assert queue_descriptions.format_part(part) == text


def test_amounts_name_the_devices_first():
    amounts = {"memory": 2**32, "millicores": 500, "rdma/hca": 1, "nvidia.com/gpu": 2}
    assert queue_descriptions.format_amounts(amounts) == "2 GPUs, 1 rdma/hca, 0.5 CPUs, 4Gi memory"
