"""Which guarantees cannot be kept."""

from paddle_core import limits
from paddle_core.compute_resources import GPU
from paddle_core.node_summary import NodeKind
from paddle_proxy.services import guarantee_warnings

NODES = [NodeKind(2, {"millicores": 8000, "memory": 2**34, GPU: 4}, {}, {})] * 2
LIMITS = limits.parse("""
format: 1
default: {share: {guaranteed: {gpus: 2}}}
namespaces:
  al: {share: {guaranteed: {gpus: 4, cpu: 16, resources: {ephemeral-storage: 1Ti}}}}
  bo: {quota: {gpus: 1}}
""")


def against_nodes(parsed, *tenants):
    return list(guarantee_warnings.compare_with_nodes(guarantee_warnings.add_up(parsed, tenants), NODES))


def test_the_default_counts_once_for_each_tenant_and_an_exact_fit_passes():
    assert against_nodes(LIMITS, "al", "cy") == []
    assert against_nodes(LIMITS, "al", "cy", "di") == [
        "the guarantees of gpus add up to 10, more than the cluster's 8, so not all can be kept"
    ]


def test_a_device_that_no_node_has_cannot_be_guaranteed():
    parsed = limits.parse("format: 1\ndefault: {share: {guaranteed: {resources: {amd.com/gpu: 1}}}}")
    (warning,) = against_nodes(parsed, "al")
    assert "amd.com/gpu add up to 1, more than the cluster's 0" in warning


def test_a_guarantee_above_its_quota_is_named():
    assert list(guarantee_warnings.compare_with_quotas(LIMITS)) == [
        "in bo, the guarantee of gpus is 2, but the quota allows only 1"
    ]
