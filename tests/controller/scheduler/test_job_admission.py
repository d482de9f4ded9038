"""Which waiting jobs the scheduler lets in, and what it tells the others."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_controller.scheduler.cycle import plan
from paddle_controller.scheduler.model import (
    AdmittedJob,
    Cluster,
    Node,
    PendingJob,
    PodGroup,
    Resources,
    Taint,
)
from paddle_controller.scheduler.tally import Tally
from paddle_core.job_spec import Placement, Toleration

GI = 2**30
AMPLE = Resources(10**6, 1000 * GI, 100, 100)
NODES = [Node(name, Resources(4000, 8 * GI, 2, 10), {"name": name}) for name in "ab"]
BUSY = [AdmittedJob(("al", "busy"), (("a", Resources(1000, GI, 1, 1)),))]


def pod(cpu=1, gpus=0, memory=1):
    return Resources(int(cpu * 1000), memory * GI, gpus, 1)


def only(node):
    return Placement((("name", node),))


def decisions(*requests, quota=AMPLE, nodes=NODES, admitted_jobs=(), overdue=False):
    """A request is a pod, a count and perhaps a placement. The first is the oldest."""
    pending_jobs = [
        PendingJob(("al", str(age)), age, size, count, placement=next(iter(rest), Placement()))
        for age, (size, count, *rest) in enumerate(requests)
    ]
    answers = plan(Cluster(nodes, {"al": quota}, admitted_jobs), reversed(pending_jobs), lambda _: overdue)
    return [answers[pending_job.key] for pending_job in pending_jobs]


@pytest.mark.parametrize(
    ("job_request", "cluster", "reason", "text"),
    [
        ((pod(gpus=1), 3), {"quota": AMPLE._replace(gpus=2)}, "NeverFits", "needs 3 GPUs; quota is 2"),
        ((pod(), 3), {"quota": AMPLE._replace(pods=2)}, "NeverFits", "needs 3 pods; quota is 2"),
        (
            (pod(gpus=1), 2), {"quota": AMPLE._replace(gpus=2), "admitted_jobs": BUSY},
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
        ((pod(gpus=1), 4), {"admitted_jobs": BUSY}, "WaitingForNodes", "needs 4 GPUs; the nodes have 3 free"),
        (
            (pod(gpus=1), 2),
            {"admitted_jobs": [AdmittedJob(("bo", "x"), (), (PodGroup(pod(gpus=1), 3, Placement()),))]},
            "WaitingForNodes", "needs 2 GPUs; the nodes have 1 free",
        ),
        ((pod(), 1), {"nodes": []}, "NeverFits", "the cluster has no ready node"),
    ],
)  # fmt: skip
def test_a_waiting_job_is_told_why_with_numbers(job_request, cluster, reason, text):
    (decision,) = decisions(job_request, **cluster)
    assert (decision.trainers, decision.reason, decision.message) == (0, reason, f"Waiting: {text}.")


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
    first, second = decisions(older, younger, admitted_jobs=BUSY, **{"overdue": True} | cluster)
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
    assert Node("n", AMPLE, taints=(Taint("k", "v"),)).matches(Placement((), (toleration,))) is suits


_REQUESTS = st.tuples(
    st.builds(pod, st.integers(1, 5), st.integers(0, 3), st.integers(1, 9)), st.integers(1, 4)
)


@given(st.lists(_REQUESTS, max_size=8), st.integers(0, 5), st.booleans())
def test_jobs_get_all_or_nothing_within_quota_and_nodes_and_hopeless_ones_change_nothing(
    requests, gpus, overdue
):
    cluster = {"quota": AMPLE._replace(gpus=gpus), "admitted_jobs": BUSY, "overdue": overdue}
    answers, taken = decisions(*requests, **cluster), pod(gpus=1)
    for (size, count), decision in zip(requests, answers, strict=True):
        assert decision.trainers in (0, count)
        taken = taken.plus(size, decision.trainers)
    assert Tally(Resources(8000, 16 * GI, min(4, max(1, gpus)), 20)).fits(taken)
    hopeful = [pair for pair in zip(requests, answers, strict=True) if pair[1].reason != "NeverFits"]
    assert decisions(*(job_request for job_request, _ in hopeful), **cluster) == [
        decision for _, decision in hopeful
    ]
