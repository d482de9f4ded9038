"""Which nodes the scheduler plans for a job: device taints, packing, domains and lower-priority pods."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from paddle_controller.scheduler.cycle import plan
from paddle_controller.scheduler.model import AdmittedJob, Cluster, Node, PendingJob, Resources, Taint
from tests.controller.scheduler.fake_cluster import AMPLE, GI, RDMA, FakeCluster, FakeJob, nodes, pod

MIG, AMD = "nvidia.com/mig-1g.10gb", "amd.com/gpu"


def having(size, **others):
    return size._replace(others=tuple(sorted(others.items())))


def racks(**gpus_by_rack):
    """Nodes named a0, a1, b0 and so on, after their racks."""
    return [
        Node(f"{rack}{index}", Resources(64_000, 64 * GI, gpus, 100), domain=rack)
        for rack, counts in gpus_by_rack.items()
        for index, gpus in enumerate(counts)
    ]


def decide(cluster_nodes, *jobs, quota=AMPLE, admitted=(), overdue=False):
    pending = [PendingJob(("al", str(age)), age, *job) for age, job in enumerate(jobs)]
    decisions = plan(Cluster(cluster_nodes, {"al": quota}, admitted), pending, lambda _: overdue)
    return [decisions[job.key] for job in pending]


def planned(decision):
    return [node for node, _ in decision.assignments]


@pytest.mark.parametrize(
    ("size", "taint", "starts"),
    [
        (pod(gpus=1), Taint("nvidia.com/gpu", "present"), True),
        (having(pod(), **{AMD: 1}), Taint(AMD), True),
        (having(pod(), **{MIG: 1}), Taint("nvidia.com/gpu"), True),
        (pod(), Taint("nvidia.com/gpu"), False),
        (having(pod(), **{RDMA: 1}), Taint("nvidia.com/gpu"), False),
        (pod(gpus=1), Taint("nvidia.com/gpu", effect="NoExecute"), False),
        (pod(gpus=1), Taint("reserved"), False),
        (having(pod(), **{"ephemeral-storage": GI}), Taint("ephemeral-storage"), False),
    ],
)
def test_a_pod_tolerates_only_the_taints_of_its_own_devices(size, taint, starts):
    capacity = having(AMPLE, **{AMD: 1, MIG: 1, RDMA: 1, "ephemeral-storage": GI})
    (decision,) = decide([Node("n", capacity, taints=(taint,))], (size, 1))
    assert decision.trainers == starts


def test_a_gpu_jobs_pservers_stay_off_the_tainted_gpu_nodes():
    gpu_node, cpu_node = (
        replace(nodes(8, gpus=2)[0], name="gpu", taints=(Taint("nvidia.com/gpu"),)),
        *nodes(8),
    )
    job = (pod(gpus=1), 2, pod(), 1)
    assert planned(*decide([gpu_node, cpu_node], job)) == ["gpu", "gpu", "n0"]
    (decision,) = decide([gpu_node], job)
    assert (
        decision.message
        == "Waiting: the nodes are kept for pods that ask for nvidia.com/gpu, and a pserver does not."
    )


@pytest.mark.parametrize(
    ("asked", "count", "quota", "reason", "text"),
    [
        ({AMD: 1}, 1, {}, "NeverFits", "a trainer needs 1 of amd.com/gpu; the most on one of the nodes is 0"),
        ({RDMA: 1}, 3, {}, "NeverFits", "needs 3 of rdma/hca; the nodes have 2"),
        ({RDMA: 1}, 2, {}, "WaitingForNodes", "needs 2 of rdma/hca; the nodes have 1 free"),
        ({RDMA: 1}, 1, {RDMA: 0}, "NeverFits", "needs 1 of rdma/hca; quota is 0"),
        ({RDMA: 1}, 1, {RDMA: 1}, "WaitingForQuota", "needs 1 of rdma/hca; quota is 1, with 1 taken"),
        (
            {"hugepages-2Mi": 2 * GI}, 1, {},
            "NeverFits", "a trainer needs 2Gi of hugepages-2Mi; the most on one of the nodes is 1Gi",
        ),
    ],
)  # fmt: skip
def test_a_job_that_waits_for_another_resource_names_it(asked, count, quota, reason, text):
    node = Node("n", having(AMPLE, **{RDMA: 2, "hugepages-2Mi": GI}))
    busy = [AdmittedJob(("al", "busy"), (("n", having(pod(), **{RDMA: 1})),))]
    (decision,) = decide([node], (having(pod(), **asked), count), quota=having(AMPLE, **quota), admitted=busy)
    assert (decision.reason, decision.message) == (reason, f"Waiting: {text}.")


def test_elastic_jobs_share_another_vendors_gpus_evenly_within_the_quota():
    node, size = Node("n", having(AMPLE, **{AMD: 8})), having(pod(), **{AMD: 1})
    cluster = FakeCluster([node], [FakeJob("a/1", 1, 8, size)], having(AMPLE, **{AMD: 6}))
    assert cluster.settle()[-1] == [6]
    cluster.jobs.append(FakeJob("b/1", 1, 8, size))
    assert cluster.settle()[-1] == [4, 4]


@pytest.mark.parametrize("together", [True, False])
def test_four_small_jobs_leave_two_of_three_nodes_free(together):
    cluster = FakeCluster(nodes(16, 16, 16, gpus=4), [])
    for number in range(4):
        cluster.jobs.append(FakeJob(f"a/{number}", 1, 1, pod(gpus=1)))
        if not together:
            cluster.settle()
    cluster.settle()
    assert len({node for job in cluster.jobs for node in job.ranks}) == 1


@pytest.mark.parametrize(
    ("gpus", "taken", "expected"),
    [
        ([4, 4, 4], {"a2": 1}, "a2"),
        ([4, 4, 4], {"a1": 1, "a2": 3}, "a2"),
        ([2, 8], {"a1": 1}, "a1"),
        ([8, 2], {}, "a1"),
    ],
)
def test_a_pod_fills_the_fullest_node_in_use_before_it_opens_the_smallest_idle_one(gpus, taken, expected):
    busy = [AdmittedJob(("bo", "busy"), tuple((node, pod(gpus=count)) for node, count in taken.items()))]
    assert planned(*decide(racks(a=gpus), (pod(gpus=1), 1), admitted=busy)) == [expected]


def test_extra_trainers_fill_their_node_before_they_open_another():
    cluster = FakeCluster(nodes(16, 16, 16, gpus=4), [FakeJob("a/1", 1, 4, pod(gpus=1), ranks=["n2"])])
    cluster.settle()
    assert cluster.jobs[0].ranks == ["n2"] * 4


@pytest.mark.parametrize(
    ("gpus_by_rack", "trainers", "expected"),
    [
        ({"a": [2], "b": [2, 2, 2], "c": [2, 2]}, 2, {"c": 2}),
        ({"a": [2], "b": [2, 2, 2], "c": [2, 2]}, 3, {"b": 3}),
        ({"a": [2], "b": [2, 2, 2], "c": [2, 2]}, 5, {"b": 3, "c": 2}),
        ({"": [2, 2], "b": [2]}, 3, {"b": 1, "0": 1, "1": 1}),
    ],
)
def test_a_job_takes_the_smallest_rack_that_holds_it_or_else_the_fewest(gpus_by_rack, trainers, expected):
    (decision,) = decide(racks(**gpus_by_rack), (pod(gpus=2), trainers))
    assert Counter(node[0] for node in planned(decision)) == expected


def test_an_elastic_job_starts_in_a_rack_that_it_can_grow_in():
    cluster = FakeCluster(racks(a=[1, 1], b=[1, 1, 1, 1], c=[1]), [FakeJob("x/1", 1, 4, pod(gpus=1))])
    cluster.settle()
    assert sorted(cluster.jobs[0].ranks) == ["b0", "b1", "b2", "b3"]


@pytest.mark.parametrize("seed", range(40))
def test_racks_never_keep_a_job_waiting(seed):
    rng = random.Random(seed)
    labelled = racks(**{rack: rng.choices([0, 1, 2, 4], k=rng.randint(1, 3)) for rack in "abc"})
    job = (
        pod(rng.choice([1, 30]), rng.randint(0, 2)),
        rng.randint(1, 6),
        pod(rng.choice([1, 40])),
        rng.randint(0, 3),
    )
    (plain,), (racked,) = decide([replace(node, domain="") for node in labelled], job), decide(labelled, job)
    assert (racked.trainers, len(racked.assignments)) == (plain.trainers, len(plain.assignments))


@pytest.mark.parametrize(
    ("trainers", "expected"), [(1, {"a1"}), (2, {"b0", "b1"}), (4, {"a0", "a1", "b0", "b1"})]
)
def test_a_node_that_has_refused_a_pod_is_planned_only_if_the_others_are_too_few(trainers, expected):
    first, *others = racks(a=[1, 1], b=[1, 1])
    assert (
        set(planned(*decide([replace(first, is_avoided=True), *others], (pod(gpus=1), trainers)))) == expected
    )


def padded(node, gpus):
    return replace(node, preemptible=pod(gpus=gpus))


def test_a_minimum_takes_the_room_of_lower_priority_pods_and_extras_do_not():
    cluster = FakeCluster([padded(*nodes(16, gpus=4), 3)], [FakeJob("a/1", 2, 4, pod(gpus=1))])
    assert cluster.settle()[-1] == [2]
    cluster = FakeCluster([padded(*nodes(16, gpus=4), 1)], [FakeJob("a/1", 2, 4, pod(gpus=1))])
    assert cluster.settle()[-1] == [3]


def test_a_free_node_is_planned_before_one_where_a_pod_must_be_preempted():
    first, second = nodes(16, 16, gpus=4)
    assert planned(*decide([padded(first, 4), second], (pod(gpus=1), 1))) == ["n1"]


@pytest.mark.parametrize("overdue", [False, True])
def test_jobs_ask_for_nodes_only_as_far_as_the_quota_would_let_them_start(overdue):
    busy = [AdmittedJob(("al", "busy"), (("n0", pod(gpus=2)),))]
    jobs = [
        (pod(gpus=2), 1),
        (pod(gpus=4), 1),
        (pod(gpus=2), 2),
        (pod(gpus=1), 1),
        (pod(gpus=8), 2),
        (pod(), 1),
    ]
    decisions = decide(nodes(8, gpus=2), *jobs, quota=AMPLE._replace(gpus=9), admitted=busy, overdue=overdue)
    assert [decision.needs_nodes for decision in decisions] == [True, True, False, True, False, False]
