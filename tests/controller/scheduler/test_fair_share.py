"""Who gets the spare room, and who gives it back."""

import random

import pytest

from paddle_controller.scheduler import explanations
from paddle_controller.scheduler.model import ForeignPendingPod
from paddle_core.job_spec import Placement
from tests.controller.scheduler.fake_cluster import (
    AMPLE,
    FakeCluster,
    FakeJob,
    nodes,
    pod,
    random_cluster,
    random_job,
)

N0, N1 = ["n0"], ["n1"]
ON_N1 = Placement((("name", "n1"),))
SIX_CPUS = AMPLE._replace(millicores=6000)


@pytest.mark.parametrize(
    ("cluster", "history"),
    [
        pytest.param(
            FakeCluster(nodes(8), [FakeJob("a/1", 1, 5)]), [[5]], id="a new job starts above its minimum"
        ),
        pytest.param(
            FakeCluster(nodes(5, 5), [FakeJob("a/1", 1, 9, pod(2))]), [[4]], id="each pod fits one node"
        ),
        pytest.param(FakeCluster(nodes(8), [FakeJob("a/1", 1, 9)], SIX_CPUS), [[6]], id="within the quota"),
        pytest.param(
            FakeCluster(nodes(8), [FakeJob("a/1", 1, 9), FakeJob("b/1", 7, 7)]), [[1, 7]], id="minimums first"
        ),
        pytest.param(
            FakeCluster(nodes(15), [FakeJob("a/1", 1, 20), FakeJob("a/2", 1, 20), FakeJob("b/1", 1, 20)]),
            [[4, 4, 7]],
            id="namespaces, then jobs",
        ),
        pytest.param(
            FakeCluster(nodes(16), [FakeJob("a/1", 1, 20), FakeJob("b/1", 1, 20, pod(3))]),
            [[7, 3]],
            id="by share, not by count",
        ),
        pytest.param(
            FakeCluster(nodes(8), [FakeJob("a/1", 1, 8, ranks=N0 * 8), FakeJob("b/1", 3, 3)]),
            [[5, 0], [5, 0], [5, 3]],
            id="a minimum starts once the extras have gone",
        ),
        pytest.param(
            FakeCluster(nodes(20), [FakeJob("a/1", 1, 8, ranks=N0 * 6), FakeJob("a/2", 2, 2)], SIX_CPUS),
            [[4, 0], [4, 0], [4, 2]],
            id="a minimum takes quota back",
        ),
        pytest.param(
            FakeCluster(nodes(8), [FakeJob("a/1", 1, 8, ranks=N0 * 8), FakeJob("b/1", 8, 8)]),
            [],
            id="nothing is taken for a minimum that cannot fit",
        ),
        pytest.param(
            FakeCluster(
                nodes(6, 3),
                [
                    FakeJob("a/rich", 1, 6, ranks=N0 * 6),
                    FakeJob("b/poor", 1, 3, ranks=N1 * 3, may_grow=False),
                    FakeJob("c/1", 1, 1, placement=ON_N1),
                ],
            ),
            [[6, 2, 0], [6, 2, 0], [6, 2, 1]],
            id="only the job on a usable node shrinks",
        ),
        pytest.param(
            FakeCluster(
                nodes(4, 4, 4),
                [
                    FakeJob("a/spread", 1, 8, ranks=(N0 + N1) * 4, may_grow=False),
                    FakeJob("b/packed", 1, 4, ranks=["n2"] * 4, may_grow=False),
                    FakeJob("c/1", 1, 1, pod(3)),
                ],
            ),
            [[8, 1, 0], [8, 1, 0], [8, 1, 1]],
            id="the node that costs fewest trainers is cleared",
        ),
        pytest.param(
            FakeCluster(nodes(8), [FakeJob("a/1", 1, 8, ranks=N0 * 7), FakeJob("b/1", 1, 8, ranks=N0 * 1)]),
            [[4, 1], [4, 1], [4, 4]],
            id="shares are evened out",
        ),
        pytest.param(
            FakeCluster(
                nodes(20), [FakeJob("a/1", 1, 8, ranks=N0 * 5), FakeJob("a/2", 1, 8, ranks=N0 * 1)], SIX_CPUS
            ),
            [[3, 1], [3, 1], [3, 3]],
            id="and so is a quota",
        ),
        pytest.param(
            FakeCluster(nodes(5), [FakeJob("a/1", 1, 8, ranks=N0 * 3), FakeJob("b/1", 1, 8, ranks=N0 * 2)]),
            [],
            id="an odd one stays where it is",
        ),
        pytest.param(
            FakeCluster(
                nodes(8),
                [FakeJob("a/1", 1, 8, ranks=N0 * 7, may_donate=False), FakeJob("b/1", 1, 8, ranks=N0 * 1)],
            ),
            [],
            id="a job in its cool-down is not shrunk for fairness",
        ),
        pytest.param(
            FakeCluster(
                nodes(8), [FakeJob("a/1", 1, 8, ranks=N0 * 8, may_donate=False), FakeJob("b/1", 1, 1)]
            ),
            [[7, 0], [7, 0], [7, 1]],
            id="but it is for a minimum",
        ),
        pytest.param(
            FakeCluster(
                nodes(10),
                [FakeJob("a/1", 1, 8, ranks=N0 * 7), FakeJob("b/1", 1, 8, ranks=N0 * 1, live=False)],
            ),
            [[5, 1], [5, 1], [5, 5]],
            id="a collective job may_grow in one restart",
        ),
        pytest.param(
            FakeCluster(
                nodes(8),
                [FakeJob("a/1", 1, 6, ranks=N0 * 6), FakeJob("b/1", 4, 4, ranks=N0 * 2, may_grow=False)],
            ),
            [[4, 2], [4, 2], [4, 4]],
            id="a raised minimum is a minimum",
        ),
        pytest.param(
            FakeCluster(nodes(8), [FakeJob("a/1", 1, 8, ranks=N0 * 8)], SIX_CPUS),
            [[6]],
            id="a lowered quota",
        ),
        pytest.param(
            FakeCluster(
                nodes(8), [FakeJob("a/1", 1, 8, ranks=N0 * 4)], foreign_pods=(ForeignPendingPod(pod(3)),)
            ),
            [[5]],
            id="room is left for another workload",
        ),
        pytest.param(
            FakeCluster(
                nodes(8), [FakeJob("a/1", 1, 8, ranks=N0 * 7)], foreign_pods=(ForeignPendingPod(pod(3)),)
            ),
            [],
            id="which may preempt by itself",
        ),
        pytest.param(
            FakeCluster(
                nodes(8),
                [FakeJob("a/1", 1, 8, ranks=N0 * 8)],
                foreign_pods=(ForeignPendingPod(pod(3), unschedulable=True),),
            ),
            [[5], [5], [5]],
            id="and is made room for if it cannot",
        ),
        pytest.param(
            FakeCluster(
                nodes(8),
                [FakeJob("a/1", 1, 8)],
                foreign_pods=(ForeignPendingPod(pod(9), unschedulable=True),),
            ),
            [[8]],
            id="unless it fits nowhere",
        ),
    ],
)
def test_sizes_settle_by_the_shortest_way(cluster, history):
    def changes(sizes):
        return [after for before, after in zip([start, *sizes], sizes, strict=False) if after != before]

    start = cluster.sizes()
    assert changes(cluster.settle()[1:]) == changes(history)


@pytest.mark.parametrize(
    ("others", "foreign_pods", "max_trainers", "cause"),
    [
        ([FakeJob("b/1", 1, 1)], (), 8, explanations.FOR_A_MINIMUM),
        ([], (ForeignPendingPod(pod(), unschedulable=True),), 8, explanations.FOR_A_FOREIGN_POD),
        ([], (), 7, explanations.NEW_MAXIMUM),
    ],
)
def test_a_change_comes_with_its_cause(others, foreign_pods, max_trainers, cause):
    decision = FakeCluster(
        nodes(8), [FakeJob("a/1", 1, max_trainers, ranks=N0 * 8), *others], foreign_pods=foreign_pods
    ).plan()["a", "1"]
    assert (decision.trainers, decision.message) == (7, cause)


@pytest.mark.parametrize("seed", range(150))
def test_as_jobs_come_and_go_plans_keep_every_bound_waste_nothing_and_come_to_rest(seed):
    rng = random.Random(seed)
    cluster = random_cluster(rng)
    for number in range(12):
        if cluster.jobs and rng.random() < 0.25:
            cluster.jobs.pop(rng.randrange(len(cluster.jobs)))
        else:
            cluster.jobs.append(random_job(rng, number))
        started = {job.name for job in cluster.jobs if job.ranks}
        for _ in range(30):
            moved = cluster.step()
            assert not any(left.overdrawn() for left in cluster.left(cluster.leaving)[1].values())
            for job in cluster.jobs:
                assert job.min_trainers <= len(job.ranks) <= job.max_trainers or not (
                    job.ranks or job.name in started
                )
            if not moved:
                break
        assert not moved

        rooms, quotas = cluster.left()
        for job in cluster.jobs:
            if 0 < len(job.ranks) < job.max_trainers and not quotas[job.key[0]].lacks(job.size):
                assert all(
                    rooms[one.name].lacks(job.size) for one in cluster.nodes if one.matches(job.placement)
                )
        # No job waits that would start if there were no extras.
        kept = [job.ranks for job in cluster.jobs]
        for job in cluster.jobs:
            job.ranks = job.ranks[: job.min_trainers]
        decisions = cluster.plan()
        assert not [job.name for job in cluster.jobs if not job.ranks and decisions[job.key].trainers]
        for job, ranks in zip(cluster.jobs, kept, strict=True):
            job.ranks = ranks
