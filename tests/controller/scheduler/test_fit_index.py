"""The index that speeds up a large cluster gives the same answers as looking at every node."""

import random

from paddle_controller.scheduler.bin_packing import NodeCapacity
from paddle_controller.scheduler.model import Node, PodGroup, Resources
from paddle_core.job_spec import Placement


def test_the_index_follows_every_change():
    rng = random.Random(0)

    def amounts(most):
        others = rng.choice([(), (("rdma/hca", rng.randint(1, 3)),)])
        return Resources(rng.randrange(most), rng.randrange(most), rng.randrange(4), 1, others)

    nodes = [Node(str(n), amounts(9000)._replace(pods=3), {"zone": rng.choice("ab")}) for n in range(70)]
    capacity, short = NodeCapacity(nodes), 0
    for _ in range(300):
        capacity.add(rng.randrange(70), amounts(3000), rng.choice([-2, -1, 1]))
        group = PodGroup(amounts(6000), 1, Placement(rng.choice([(), (("zone", "a"),)])))
        eligible = [index for index, node in enumerate(nodes) if node.matches(group.placement)]
        fitting = [node for node in eligible if capacity.free[node].fits(group.size)]
        assert list(capacity.eligible_fitting(group)) == fitting
        need = Resources().plus(group.size, 40)
        totals = {name: capacity.total(eligible, name) for name, _ in need.items()}
        expected = {name: total for name, total in totals.items() if total < need.amount(name)}
        assert capacity.shortfall([group], need) == expected
        short += bool(expected)
    assert 0 < short < 300
