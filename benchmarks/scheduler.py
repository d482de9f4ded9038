"""How long one scheduling cycle takes for many jobs of varied shapes on many nodes, in process time."""

import random
import time
from dataclasses import replace
from statistics import median

import click

from paddle_controller.scheduler.cycle import plan
from paddle_controller.scheduler.model import (
    AdmittedJob,
    Cluster,
    ElasticRange,
    Node,
    PendingJob,
    Resources,
    Share,
    Taint,
)
from paddle_core.job_spec import Placement, Toleration
from paddle_core.job_status import Reason

GI = 2**30
_RUNS = 5
_DAY = 24 * 3600


def _node(rng: random.Random, index: int) -> Node:
    cores, gpus = rng.choice([32, 64, 96]), rng.choice([0, 0, 4, 8])
    capacity = Resources(cores * 1000 - rng.randrange(2000), cores * 4 * GI, gpus, 110)
    return Node(f"n{index}", capacity, {"zone": rng.choice("abcd")}, (Taint("gpu"),) if gpus == 8 else ())


def _pending_job(rng: random.Random, index: int, namespaces: int) -> PendingJob:
    gpus, minimum, pservers = rng.choice([0, 0, 0, 0, 1, 2]), rng.randint(1, 6), rng.choice([0, 0, 1, 2, 4])
    trainer = Resources(rng.randint(2, 24) * 500, rng.randint(1, 32) * GI, gpus, 1)
    pserver = Resources(rng.randint(1, 4) * 1000, rng.randint(1, 16) * GI, 0, 1)
    selector = (("zone", rng.choice("abcd")),) if rng.random() < 0.3 else ()
    placement = Placement(selector, (Toleration("gpu", "Exists"),) if gpus else ())
    key, maximum = (f"team-{rng.randrange(namespaces)}", f"job-{index}"), minimum * rng.choice([1, 2, 4, 10])
    return PendingJob(
        key, index, trainer, minimum, pserver, pservers, placement, maximum, resizes_live=pservers > 0
    )


def _with_running(cluster: Cluster, pending_jobs: list[PendingJob]) -> tuple[Cluster, list[PendingJob]]:
    """The cluster once these jobs have started as planned, and those that still wait."""
    decisions, admitted_jobs = plan(cluster, pending_jobs, lambda _: False), []
    for job in pending_jobs:
        if (decision := decisions[job.key]).trainers:
            required = job.min_trainers + job.pservers
            extras = tuple(node for node, _ in decision.assignments[required:])
            elastic_range = ElasticRange(
                job.trainer, job.min_trainers, job.max_trainers, decision.trainers, extras, job.resizes_live
            )
            admitted_jobs.append(
                AdmittedJob(
                    job.key,
                    decision.assignments[:required],
                    placement=job.placement,
                    elastic_range=elastic_range,
                    preemptible=job.preemptible,
                )
            )
    return replace(cluster, admitted_jobs=admitted_jobs), [
        job for job in pending_jobs if not decisions[job.key].trainers
    ]


def _time_plans(title: str, cluster: Cluster, pending_jobs: list[PendingJob]) -> None:
    seconds = []
    for _ in range(_RUNS):
        began = time.process_time()
        decisions = plan(cluster, pending_jobs, lambda _: cluster.now > 0)
        seconds.append(time.process_time() - began)
    trainers = sum(decision.trainers for decision in decisions.values())
    preempted = sum(decision.reason == Reason.PREEMPTED for decision in decisions.values())
    print(
        f"  {title:38} median {median(seconds):.2f} s, worst {max(seconds):.2f} s, "
        f"{trainers} trainers, {preempted} jobs preempted"
    )


def _time_long_queue(rng: random.Random, empty: Cluster, length: int, *, preemptible: bool) -> None:
    """Time a queue that has waited for a day at a full cluster, in which a few namespaces have guarantees."""
    namespaces, filling = len(empty.quotas), 3 * len(empty.nodes)
    jobs = [
        replace(_pending_job(rng, index, namespaces), preemptible=preemptible)
        for index in range(filling + length)
    ]
    cluster, _ = _with_running(empty, jobs[:filling])
    shares = {
        namespace: Share(
            rng.choice([1, 2, 4]), Resources(gpus=8 * (index % 10 == 0)), rng.random() / namespaces
        )
        for index, namespace in enumerate(empty.quotas)
    }
    title = f"{length} wait, {'all' if preemptible else 'none'} preemptible"
    _time_plans(title, replace(cluster, shares=shares, now=_DAY), jobs[filling:])


@click.command(help=__doc__)
@click.option("--jobs", type=click.IntRange(10, 10_000), default=1000)
@click.option("--nodes", type=click.IntRange(1, 10_000), default=1000)
@click.option("--namespaces", type=click.IntRange(1, 10_000), default=100)
@click.option("--queue", type=click.IntRange(1, 100_000), default=10_000, help="Jobs in the long queue.")
def main(jobs: int, nodes: int, namespaces: int, queue: int) -> None:
    rng = random.Random(0)
    # Twice an even part of the cluster, so that some namespaces meet their quota and most do not.
    quota = Resources().plus(Resources(64_000, 256 * GI, 3, 110), max(1, 2 * nodes // namespaces))
    empty = Cluster([_node(rng, i) for i in range(nodes)], {f"team-{i}": quota for i in range(namespaces)})
    pending_jobs = [_pending_job(rng, index, namespaces) for index in range(jobs)]
    print(
        f"{jobs} jobs in {namespaces} namespaces on {nodes} nodes; process time of {_RUNS} plans; target 1 s"
    )
    for title, running in [
        ("all arrive at an empty cluster", 0),
        ("all have been planned before", jobs),
        ("a tenth arrive at a full cluster", jobs * 9 // 10),
        ("half arrive at a full cluster", jobs // 2),
    ]:
        cluster, waiting = _with_running(empty, pending_jobs[:running])
        _time_plans(title, cluster, waiting + pending_jobs[running:])
    long_queue = [_pending_job(rng, index, namespaces) for index in range(queue)]
    _time_plans(f"{queue} arrive at an empty cluster", empty, long_queue)
    for preemptible in (False, True):
        _time_long_queue(rng, empty, queue, preemptible=preemptible)


if __name__ == "__main__":
    main()
