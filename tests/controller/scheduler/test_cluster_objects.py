"""Reading other workloads' pods into the scheduler's types."""

import math

import pytest

from paddle_controller.scheduler.cluster_objects import pod_requests, preemption_threshold, read_foreign_pod
from paddle_controller.scheduler.model import Resources


@pytest.mark.parametrize(
    ("spec", "status", "unschedulable"),
    [
        ({}, {}, False),
        ({}, {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]}, True),
        ({}, {"nominatedNodeName": "n"}, None),
        ({"nodeName": "n"}, {}, None),
        ({"priority": -100}, {}, None),
        ({"schedulingGates": [{"name": "g"}]}, {}, None),
    ],
)
def test_only_a_pod_that_seeks_a_node_and_outranks_extras_is_a_foreign_pending_pod(
    spec, status, unschedulable
):
    foreign_pod = read_foreign_pod({"metadata": {}, "spec": {"containers": [{}], **spec}, "status": status})
    assert (foreign_pod and foreign_pod.unschedulable) is unschedulable


def test_another_pods_requests_are_counted_as_the_scheduler_does():
    def asks(cpu, **more):
        return {"resources": {"requests": {"cpu": cpu}}, **more}

    spec = {"initContainers": [asks(1, restartPolicy="Always"), asks(5)], "containers": [asks(2), {}]}
    assert pod_requests(spec | {"overhead": {"cpu": "100m"}}) == Resources(6100, 0, 0, 1)


def test_an_init_containers_other_resources_count_only_where_they_are_the_larger():
    def asks(**requests):
        return {"resources": {"requests": requests}}

    spec = {"initContainers": [asks(**{"a/x": 3, "a/y": 1})], "containers": [asks(**{"a/y": 1})] * 2}
    assert pod_requests(spec).others == (("a/x", 3), ("a/y", 2))


@pytest.mark.parametrize(
    ("classes", "threshold"),
    [
        ([{"value": -100}, {"value": 50}], 0),
        ([{"value": 50, "globalDefault": True}, {"value": 20, "globalDefault": True}], 20),
        ([{"value": 50, "globalDefault": True, "preemptionPolicy": "Never"}], -math.inf),
    ],
)
def test_a_minimum_preempts_what_the_clusters_default_priority_does(classes, threshold):
    assert preemption_threshold(classes) == threshold
