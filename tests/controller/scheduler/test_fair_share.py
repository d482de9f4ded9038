"""Who gets the spare room, and who gives it back."""

import random

import pytest

from paddle_controller.node_informer import read_foreign_pod
from paddle_controller.scheduler import reasons
from paddle_controller.scheduler.model import ForeignPendingPod
from paddle_core.job_spec import Placement
from tests.controller.scheduler.worlds import AMPLE, Toy, World, nodes, pod, random_job, random_world

N0, N1 = ["n0"], ["n1"]
ON_N1 = Placement((("name", "n1"),))
SIX_CPUS = AMPLE._replace(millicores=6000)


@pytest.mark.parametrize(
    ("world", "history"),
    [
        pytest.param(World(nodes(8), [Toy("a/1", 1, 5)]), [[5]], id="a new job starts above its minimum"),
        pytest.param(World(nodes(5, 5), [Toy("a/1", 1, 9, pod(2))]), [[4]], id="each pod fits one node"),
        pytest.param(World(nodes(8), [Toy("a/1", 1, 9)], SIX_CPUS), [[6]], id="within the quota"),
        pytest.param(World(nodes(8), [Toy("a/1", 1, 9), Toy("b/1", 7, 7)]), [[1, 7]], id="minimums first"),
        pytest.param(
            World(nodes(15), [Toy("a/1", 1, 20), Toy("a/2", 1, 20), Toy("b/1", 1, 20)]),
            [[4, 4, 7]], id="namespaces, then jobs",
        ),
        pytest.param(
            World(nodes(16), [Toy("a/1", 1, 20), Toy("b/1", 1, 20, pod(3))]),
            [[7, 3]], id="by share, not by count",
        ),
        pytest.param(
            World(nodes(8), [Toy("a/1", 1, 8, ranks=N0 * 8), Toy("b/1", 3, 3)]),
            [[5, 0], [5, 0], [5, 3]], id="a minimum starts once the extras have gone",
        ),
        pytest.param(
            World(nodes(20), [Toy("a/1", 1, 8, ranks=N0 * 6), Toy("a/2", 2, 2)], SIX_CPUS),
            [[4, 0], [4, 0], [4, 2]], id="a minimum takes quota back",
        ),
        pytest.param(
            World(nodes(8), [Toy("a/1", 1, 8, ranks=N0 * 8), Toy("b/1", 8, 8)]),
            [], id="nothing is taken for a minimum that cannot fit",
        ),
        pytest.param(
            World(nodes(6, 3), [
                Toy("a/rich", 1, 6, ranks=N0 * 6), Toy("b/poor", 1, 3, ranks=N1 * 3, grows=False),
                Toy("c/1", 1, 1, placement=ON_N1),
            ]),
            [[6, 2, 0], [6, 2, 0], [6, 2, 1]], id="only the job on a usable node shrinks",
        ),
        pytest.param(
            World(nodes(4, 4, 4), [
                Toy("a/spread", 1, 8, ranks=(N0 + N1) * 4, grows=False),
                Toy("b/packed", 1, 4, ranks=["n2"] * 4, grows=False), Toy("c/1", 1, 1, pod(3)),
            ]),
            [[8, 1, 0], [8, 1, 0], [8, 1, 1]], id="the node that costs fewest trainers is cleared",
        ),
        pytest.param(
            World(nodes(8), [Toy("a/1", 1, 8, ranks=N0 * 7), Toy("b/1", 1, 8, ranks=N0 * 1)]),
            [[4, 1], [4, 1], [4, 4]], id="shares are evened out",
        ),
        pytest.param(
            World(nodes(20), [Toy("a/1", 1, 8, ranks=N0 * 5), Toy("a/2", 1, 8, ranks=N0 * 1)], SIX_CPUS),
            [[3, 1], [3, 1], [3, 3]], id="and so is a quota",
        ),
        pytest.param(
            World(nodes(5), [Toy("a/1", 1, 8, ranks=N0 * 3), Toy("b/1", 1, 8, ranks=N0 * 2)]),
            [], id="an odd one stays where it is",
        ),
        pytest.param(
            World(nodes(8), [Toy("a/1", 1, 8, ranks=N0 * 7, shares=False), Toy("b/1", 1, 8, ranks=N0 * 1)]),
            [], id="a job in its cool-down is not shrunk for fairness",
        ),
        pytest.param(
            World(nodes(8), [Toy("a/1", 1, 8, ranks=N0 * 8, shares=False), Toy("b/1", 1, 1)]),
            [[7, 0], [7, 0], [7, 1]], id="but it is for a minimum",
        ),
        pytest.param(
            World(nodes(10), [Toy("a/1", 1, 8, ranks=N0 * 7), Toy("b/1", 1, 8, ranks=N0 * 1, live=False)]),
            [[5, 1], [5, 1], [5, 5]], id="a collective job grows in one restart",
        ),
        pytest.param(
            World(nodes(8), [Toy("a/1", 1, 6, ranks=N0 * 6), Toy("b/1", 4, 4, ranks=N0 * 2, grows=False)]),
            [[4, 2], [4, 2], [4, 4]], id="a raised minimum is a minimum",
        ),
        pytest.param(
            World(nodes(8), [Toy("a/1", 1, 8, ranks=N0 * 8)], SIX_CPUS), [[6]], id="a lowered quota",
        ),
        pytest.param(
            World(nodes(8), [Toy("a/1", 1, 8, ranks=N0 * 4)], foreign_pods=(ForeignPendingPod(pod(3)),)),
            [[5]], id="room is left for another workload",
        ),
        pytest.param(
            World(nodes(8), [Toy("a/1", 1, 8, ranks=N0 * 7)], foreign_pods=(ForeignPendingPod(pod(3)),)),
            [], id="which may preempt by itself",
        ),
        pytest.param(
            World(nodes(8), [Toy("a/1", 1, 8, ranks=N0 * 8)],
                  foreign_pods=(ForeignPendingPod(pod(3), stuck=True),)),
            [[5], [5], [5]], id="and is made room for if it cannot",
        ),
        pytest.param(
            World(nodes(8), [Toy("a/1", 1, 8)], foreign_pods=(ForeignPendingPod(pod(9), stuck=True),)),
            [[8]], id="unless it fits nowhere",
        ),
    ],
)  # fmt: skip
def test_sizes_settle_by_the_shortest_way(world, history):
    def changes(sizes):
        return [after for before, after in zip([start, *sizes], sizes, strict=False) if after != before]

    start = world.sizes()
    assert changes(world.settle()[1:]) == changes(history)


@pytest.mark.parametrize(
    ("others", "foreign_pods", "most", "cause"),
    [
        ([Toy("b/1", 1, 1)], (), 8, reasons.FOR_A_MINIMUM),
        ([], (ForeignPendingPod(pod(), stuck=True),), 8, reasons.FOR_A_FOREIGN_POD),
        ([], (), 7, reasons.NEW_MAXIMUM),
    ],
)
def test_a_change_comes_with_its_cause(others, foreign_pods, most, cause):
    decision = World(
        nodes(8), [Toy("a/1", 1, most, ranks=N0 * 8), *others], foreign_pods=foreign_pods
    ).plan()["a", "1"]
    assert (decision.trainers, decision.message) == (7, cause)


@pytest.mark.parametrize(
    ("spec", "status", "stuck"),
    [
        ({}, {}, False),
        ({}, {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]}, True),
        ({}, {"nominatedNodeName": "n"}, None),
        ({"nodeName": "n"}, {}, None),
        ({"priority": -100}, {}, None),
        ({"schedulingGates": [{"name": "g"}]}, {}, None),
    ],
)
def test_only_a_pod_that_seeks_a_node_and_outranks_extras_is_a_rival(spec, status, stuck):
    foreign_pod = read_foreign_pod({"metadata": {}, "spec": {"containers": [{}], **spec}, "status": status})
    assert (foreign_pod and foreign_pod.stuck) is stuck


@pytest.mark.parametrize("seed", range(150))
def test_as_jobs_come_and_go_plans_keep_every_bound_waste_nothing_and_come_to_rest(seed):
    rng = random.Random(seed)
    world = random_world(rng)
    for number in range(12):
        if world.jobs and rng.random() < 0.25:
            world.jobs.pop(rng.randrange(len(world.jobs)))
        else:
            world.jobs.append(random_job(rng, number))
        started = {job.name for job in world.jobs if job.ranks}
        for _ in range(30):
            moved = world.step()
            assert all(min(left) >= 0 for left in world.left(world.leaving)[1].values())
            for job in world.jobs:
                assert job.fewest <= len(job.ranks) <= job.most or not (job.ranks or job.name in started)
            if not moved:
                break
        assert not moved

        rooms, quotas = world.left()
        for job in world.jobs:
            if 0 < len(job.ranks) < job.most and not quotas[job.key[0]].lacks(job.size):
                assert all(rooms[one.name].lacks(job.size) for one in world.nodes if one.suits(job.placement))
        # No job waits that would start if there were no extras.
        kept = [job.ranks for job in world.jobs]
        for job in world.jobs:
            job.ranks = job.ranks[: job.fewest]
        decisions = world.plan()
        assert not [job.name for job in world.jobs if not job.ranks and decisions[job.key].trainers]
        for job, ranks in zip(world.jobs, kept, strict=True):
            job.ranks = ranks
