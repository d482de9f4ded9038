"""Reading other workloads' pods into the scheduler's types."""

import pytest

from paddle_controller.scheduler.cluster_objects import pod_requests, read_foreign_pod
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
