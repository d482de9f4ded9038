"""The rows of `paddlectl get quota`."""

from paddle_core.compute_resources import GPU, list_uncapped, summarize_quotas


def test_only_a_resource_that_is_held_and_has_no_cap_gets_a_further_row():
    rows = summarize_quotas([{"spec": {"hard": {"requests.cpu": "4", "requests.amd.com/gpu": "3"}}}])
    held = {"millicores": 500, "memory": 2**30, GPU: 1, "amd.com/gpu": 2, "rdma/hca": 1}
    assert list_uncapped(rows, held) == [{"resource": "rdma/hca", "used": 1, "allowed": None}]
