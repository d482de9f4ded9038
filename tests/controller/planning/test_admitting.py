"""Which waiting jobs the planner lets in, and what it tells the others."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_controller.planning.deciding import plan
from paddle_controller.planning.demands import Cluster, Demand, Holding, Node, Room, Taint
from paddle_controller.planning.nodes import requests_of
from paddle_core.jobs import Placement, Toleration

GI = 2**30
AMPLE = Room(10**6, 1000 * GI, 100, 100)
NODES = [Node(name, Room(4000, 8 * GI, 2, 10), {"name": name}) for name in "ab"]
BUSY = [Holding(("al", "busy"), (("a", Room(1000, GI, 1, 1)),))]


def pod(cpu=1, gpus=0, memory=1):
    return Room(int(cpu * 1000), memory * GI, gpus, 1)


def only(node):
    return Placement((("name", node),))


def verdicts(*wishes, quota=AMPLE, nodes=NODES, holdings=(), overdue=False):
    """A wish is a pod, a count and perhaps a placement. The first is the oldest."""
    demands = [
        Demand(("al", str(age)), age, size, count, placement=next(iter(rest), Placement()))
        for age, (size, count, *rest) in enumerate(wishes)
    ]
    answers = plan(Cluster(nodes, {"al": quota}, holdings), reversed(demands), lambda _: overdue)
    return [answers[demand.key] for demand in demands]


@pytest.mark.parametrize(
    ("wish", "cluster", "reason", "text"),
    [
        ((pod(gpus=1), 3), {"quota": AMPLE._replace(gpus=2)}, "NeverFits", "needs 3 GPUs; quota is 2"),
        ((pod(), 3), {"quota": AMPLE._replace(pods=2)}, "NeverFits", "needs 3 pods; quota is 2"),
        (
            (pod(gpus=1), 2), {"quota": AMPLE._replace(gpus=2), "holdings": BUSY},
            "WaitingForQuota", "needs 2 GPUs; quota is 2, with 1 taken",
        ),
        (
            (pod(memory=9), 1), {},
            "NeverFits", "a trainer needs 9Gi of memory; the most on one of the nodes is 8Gi",
        ),
        ((pod(1.5), 6), {}, "NeverFits", "needs 9 CPUs; the nodes have 8"),
        (
            (pod(2.5), 3), {},
            "NeverFits", "its pods (3 of 2.5 CPUs, 1Gi of memory) do not fit into what each of the nodes has",
        ),
        ((pod(gpus=1), 4), {"holdings": BUSY}, "WaitingForNodes", "needs 4 GPUs; the nodes have 3 free"),
        (
            (pod(gpus=1), 2), {"holdings": [Holding(("bo", "x"), (), ((pod(gpus=1), 3),))]},
            "WaitingForNodes", "needs 2 GPUs; the nodes have 1 free",
        ),
        ((pod(), 1), {"nodes": []}, "NeverFits", "the cluster has no ready node"),
    ],
)  # fmt: skip
def test_a_waiting_job_is_told_why_with_numbers(wish, cluster, reason, text):
    (verdict,) = verdicts(wish, **cluster)
    assert (verdict.trainers, verdict.reason, verdict.message) == (0, reason, f"Waiting: {text}.")


@pytest.mark.parametrize(
    ("older", "younger", "cluster", "passes"),
    [
        ((pod(gpus=1), 4), (pod(gpus=1), 1), {"overdue": False}, True),
        ((pod(gpus=1), 4), (pod(gpus=1), 1), {}, False),
        ((pod(gpus=1), 4), (pod(), 1), {}, True),
        ((pod(gpus=1), 5), (pod(gpus=1), 1), {}, True),
        ((pod(gpus=1), 2), (pod(gpus=1), 1), {"quota": AMPLE._replace(gpus=2)}, False),
        ((pod(gpus=1), 3), (pod(gpus=1), 1), {"quota": AMPLE._replace(gpus=2)}, True),
        ((pod(gpus=2), 1, only("a")), (pod(gpus=1), 1), {}, False),
        ((pod(gpus=2), 1, only("a")), (pod(gpus=1), 1, only("b")), {}, True),
    ],
)
def test_a_younger_job_passes_unless_it_takes_what_an_overdue_one_needs(older, younger, cluster, passes):
    first, second = verdicts(older, younger, holdings=BUSY, **{"overdue": True} | cluster)
    assert (first.trainers, second.reason) == (0, "" if passes else "Queued")


@pytest.mark.parametrize(
    ("toleration", "suits"),
    [
        (Toleration("k", value="v"), True),
        (Toleration("k", "Exists", effect="NoSchedule"), True),
        (Toleration("k"), False),
        (Toleration("other", "Exists"), False),
        (Toleration("k", "Exists", effect="NoExecute"), False),
    ],
)
def test_a_tainted_node_suits_only_a_job_that_tolerates_it(toleration, suits):
    assert Node("n", AMPLE, taints=(Taint("k", "v"),)).suits(Placement((), (toleration,))) is suits


def test_another_pods_requests_are_counted_as_the_scheduler_does():
    def asks(cpu, **more):
        return {"resources": {"requests": {"cpu": cpu}}, **more}

    spec = {"initContainers": [asks(1, restartPolicy="Always"), asks(5)], "containers": [asks(2), {}]}
    assert requests_of(spec | {"overhead": {"cpu": "100m"}}) == Room(6100, 0, 0, 1)


_WISHES = st.tuples(
    st.builds(pod, st.integers(1, 5), st.integers(0, 3), st.integers(1, 9)), st.integers(1, 4)
)


@given(st.lists(_WISHES, max_size=8), st.integers(0, 5), st.booleans())
def test_jobs_get_all_or_nothing_within_quota_and_nodes_and_hopeless_ones_change_nothing(
    wishes, gpus, overdue
):
    cluster = {"quota": AMPLE._replace(gpus=gpus), "holdings": BUSY, "overdue": overdue}
    answers, taken = verdicts(*wishes, **cluster), pod(gpus=1)
    for (size, count), verdict in zip(wishes, answers, strict=True):
        assert verdict.trainers in (0, count)
        taken = taken.plus(size, verdict.trainers)
    assert not Room(8000, 16 * GI, min(4, max(1, gpus)), 20).lacks(taken)
    hopeful = [pair for pair in zip(wishes, answers, strict=True) if pair[1].reason != "NeverFits"]
    assert verdicts(*(wish for wish, _ in hopeful), **cluster) == [verdict for _, verdict in hopeful]
