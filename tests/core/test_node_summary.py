"""The summary of the nodes, and what one tenant sees of it."""

import json
from dataclasses import replace

import pytest

from paddle_core import limits, node_summary
from paddle_core.node_summary import NodeKind, Summary

GI = 2**30
GPU = "nvidia.com/gpu"


def node(gpus=4, free_gpus=4, memory=64 * GI, taints=(), **labels):
    size = {"millicores": 8000, "memory": memory}
    total, free = (size | ({GPU: count} if gpus else {}) for count in (gpus, free_gpus))
    return NodeKind(1, total, free, labels, taints)


def allowing(selectors=(), tolerations=()):
    shipped = limits.parse(limits.shipped_text()).default.job
    return replace(shipped, node_selectors=selectors, tolerations=tolerations)


def test_nodes_of_one_model_are_added_up_and_those_with_devices_come_first():
    kinds = node_summary.merge([node(0), node(free_gpus=1), node(8, 8), node(memory=64 * GI - 2**22)])
    assert [(kind.count, kind.free.get(GPU), kind.total.get(GPU)) for kind in kinds] == [
        (2, 5, 8),
        (1, 8, 8),
        (1, None, None),
    ]
    assert kinds[0].total["millicores"] == 16000


def test_a_label_that_the_tenant_may_not_select_does_not_even_split_a_kind():
    nodes = [node(model="a100", team="red"), node(model="a100", team="blue"), node(model="t4")]
    kinds = node_summary.restrict(nodes, allowing(("model=a*",)))
    assert [(kind.count, kind.labels) for kind in kinds] == [(1, {}), (2, {"model": "a100"})]


def test_a_node_is_left_out_unless_the_tenant_may_tolerate_all_of_its_taints():
    nodes = [node(), node(taints=("spot",)), node(taints=("spot", "team-red"))]
    assert [kind.taints for kind in node_summary.restrict(nodes, allowing())] == [()]
    assert [kind.taints for kind in node_summary.restrict(nodes, allowing((), ("spot",)))] == [(), ("spot",)]


@pytest.mark.parametrize(("pattern", "count"), [("*", 1), ("kubernetes.io/hostname=*", 2)])
def test_host_names_show_only_for_a_pattern_that_names_them(pattern, count):
    nodes = [node(**{"kubernetes.io/hostname": name}) for name in "ab"]
    assert len(node_summary.restrict(nodes, allowing((pattern,)))) == count


def test_the_first_format_is_read_and_written():
    size = {"millicores": 8000, "memory": 64 * GI, GPU: 4}
    kind = {"count": 1, "total": size, "free": size, "labels": {"model": "t4"}, "taints": ["spot"]}
    stored, summary = (
        {"format": 1, "time": 5, "kinds": [kind]},
        Summary(5, [node(model="t4", taints=("spot",))]),
    )
    assert node_summary.decode(json.dumps(stored).encode()) == summary
    assert json.loads(node_summary.encode(summary)) == stored


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "damaged"),
        (b"[]", "damaged"),
        (
            b'{"format":1,"time":1,"kinds":[{"count":1,"total":{},"free":{},"labels":{},"taints":[]}]}',
            "damaged",
        ),
        (b'{"format":2}', "another release"),
    ],
)
def test_a_summary_that_cannot_be_read_says_why(data, words):
    with pytest.raises(ValueError, match=words):
        node_summary.decode(data)
