"""How long one plan takes for many jobs of varied shapes on many nodes, in process time."""

import random
import time
from dataclasses import replace
from statistics import median

import click

from paddle_controller.planning.deciding import plan
from paddle_controller.planning.demands import Cluster, Demand, Holding, Node, Room, Span, Taint
from paddle_core.jobs import Placement, Toleration

GI = 2**30
_RUNS = 5


def _node(rng: random.Random, index: int) -> Node:
    cores, gpus = rng.choice([32, 64, 96]), rng.choice([0, 0, 4, 8])
    room = Room(cores * 1000 - rng.randrange(2000), cores * 4 * GI, gpus, 110)
    return Node(f"n{index}", room, {"zone": rng.choice("abcd")}, (Taint("gpu"),) if gpus == 8 else ())


def _demand(rng: random.Random, index: int, namespaces: int) -> Demand:
    gpus, fewest, pservers = rng.choice([0, 0, 0, 0, 1, 2]), rng.randint(1, 6), rng.choice([0, 0, 1, 2, 4])
    trainer = Room(rng.randint(2, 24) * 500, rng.randint(1, 32) * GI, gpus, 1)
    pserver = Room(rng.randint(1, 4) * 1000, rng.randint(1, 16) * GI, 0, 1)
    selector = (("zone", rng.choice("abcd")),) if rng.random() < 0.3 else ()
    placement = Placement(selector, (Toleration("gpu", "Exists"),) if gpus else ())
    key, most = (f"team-{rng.randrange(namespaces)}", f"job-{index}"), fewest * rng.choice([1, 2, 4, 10])
    return Demand(key, index, trainer, fewest, pserver, pservers, placement, most, live=pservers > 0)


def _with_running(cluster: Cluster, demands: list[Demand]) -> tuple[Cluster, list[Demand]]:
    """The cluster once these jobs have started as planned, and those that still wait."""
    verdicts, holdings = plan(cluster, demands, lambda _: False), []
    for one in demands:
        if (verdict := verdicts[one.key]).trainers:
            kept = one.trainers + one.pservers
            extras = tuple(node for node, _ in verdict.seats[kept:])
            span = Span(one.trainer, one.trainers, one.most, verdict.trainers, extras, one.live)
            holdings.append(Holding(one.key, verdict.seats[:kept], placement=one.placement, span=span))
    return replace(cluster, holdings=holdings), [one for one in demands if not verdicts[one.key].trainers]


@click.command(help=__doc__)
@click.option("--jobs", type=click.IntRange(10, 10_000), default=1000)
@click.option("--nodes", type=click.IntRange(1, 10_000), default=1000)
@click.option("--namespaces", type=click.IntRange(1, 10_000), default=100)
def main(jobs: int, nodes: int, namespaces: int) -> None:
    rng = random.Random(0)
    # Twice an even part of the cluster, so that some namespaces meet their quota and most do not.
    quota = Room(*(2 * amount * nodes // namespaces for amount in (64_000, 256 * GI, 3, 110)))
    empty = Cluster([_node(rng, i) for i in range(nodes)], {f"team-{i}": quota for i in range(namespaces)})
    demands = [_demand(rng, index, namespaces) for index in range(jobs)]
    print(
        f"{jobs} jobs in {namespaces} namespaces on {nodes} nodes; process time of {_RUNS} plans; target 1 s"
    )
    for title, running in [
        ("all arrive at an empty cluster", 0),
        ("all have been planned before", jobs),
        ("a tenth arrive at a full cluster", jobs * 9 // 10),
        ("half arrive at a full cluster", jobs // 2),
    ]:
        cluster, waiting = _with_running(empty, demands[:running])
        seconds = []
        for _ in range(_RUNS):
            began = time.process_time()
            verdicts = plan(cluster, waiting + demands[running:], lambda _: False)
            seconds.append(time.process_time() - began)
        trainers = sum(verdict.trainers for verdict in verdicts.values())
        print(f"  {title:34} median {median(seconds):.2f} s, worst {max(seconds):.2f} s, {trainers} trainers")


if __name__ == "__main__":
    main()
