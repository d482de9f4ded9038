"""The graph that `spec.after` makes of one namespace's jobs. No I/O."""

import graphlib
from collections import defaultdict
from collections.abc import Iterable, Mapping

from paddle_core import sweeps
from paddle_core.training_job import TrainingJob

# For each name, what it waits for. A job waits for its `after`, and a sweep for its trials.
Graph = Mapping[str, list[str]]


class CycleError(Exception):
    def __init__(self, names: list[str]) -> None:
        # Each waits for the next, and the last for the first.
        self.names = names


def named(job: TrainingJob) -> list[str]:
    """Return the job's `spec.after`. This loads no schema, and works for a job that is invalid."""
    return list(dict.fromkeys((job.manifest.get("spec") or {}).get("after") or ()))


def awaited(job: TrainingJob) -> list[str]:
    """Return the names that the job still waits for. One that has succeeded once is not asked for again."""
    if job.status.is_finished:
        return []
    return [name for name in named(job) if name not in job.status.after_succeeded]


def describe(job: TrainingJob) -> str:
    """Such as `prepare (succeeded), lr`; empty if the job names none."""
    return ", ".join(name + " (succeeded)" * (name in job.status.after_succeeded) for name in named(job))


def build_graph(jobs: Iterable[TrainingJob]) -> Graph:
    graph: defaultdict[str, list[str]] = defaultdict(list)
    for job in jobs:
        graph[job.name] += awaited(job)
        if sweep := sweeps.sweep_name(job):
            graph[sweep].append(job.name)
    return dict(graph)


def find_depths(graph: Graph, starts: Iterable[str]) -> dict[str, int]:
    """Give `starts`, and all that they wait for, a greater number than whatever they wait for."""
    reachable: dict[str, list[str]] = {}
    unvisited = list(starts)
    while unvisited:
        if (name := unvisited.pop()) not in reachable:
            reachable[name] = graph.get(name, [])
            unvisited += reachable[name]
    depths: dict[str, int] = {}
    try:
        for name in graphlib.TopologicalSorter(reachable).static_order():
            depths[name] = 1 + max((depths[other] for other in reachable[name]), default=0)
    except graphlib.CycleError as error:
        raise CycleError(list(reversed(error.args[1][1:]))) from None
    return depths
