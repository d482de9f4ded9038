"""The order of a start. A new part needs a `Part` and a place in this list."""

from collections.abc import Callable
from dataclasses import dataclass

from paddle_sandbox import installer, people
from paddle_sandbox.clusters import Cluster
from paddle_sandbox.components import (
    API_SERVER,
    CONTROLLER,
    CONTROLLER_MANAGER,
    ETCD,
    NODES,
    PROXY,
    SCHEDULER,
    Part,
)
from paddle_sandbox.processes import Report


@dataclass(frozen=True)
class Task:
    """Work to do at every `up`, so it must be safe to repeat."""

    doing: str
    run: Callable[[Cluster, Report], None]
    # The parts whose logs may explain a failure.
    involves: tuple[Part, ...]


@dataclass(frozen=True)
class Stage:
    """Parts that start side by side, and what to do once all of them are ready."""

    parts: tuple[Part, ...]
    then: Task | None = None


STAGES = (
    Stage((ETCD,)),
    # The CRD comes before kube-controller-manager, which looks for new kinds only every 30 s.
    # Until it did, a quota on count/trainingjobs would refuse every job.
    Stage((API_SERVER,), Task("installing the CRD and RBAC", installer.install, (API_SERVER,))),
    Stage(
        (CONTROLLER_MANAGER, SCHEDULER, CONTROLLER, PROXY, NODES),
        Task("setting up the accounts", people.set_up, (CONTROLLER, PROXY)),
    ),
)

PARTS = {part.name: part for stage in STAGES for part in stage.parts}
