"""Keeps the summary of the nodes on the shared volume, from which the proxy answers `paddlectl get nodes`."""

import asyncio
import contextlib
import functools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

from paddle_controller.base import disk_calls
from paddle_controller.informers.limits_informer import LimitsInformer
from paddle_controller.informers.node_informer import NodeInformer
from paddle_controller.jobs.job_informer import JobInformer
from paddle_controller.scheduler.model import Node, Resources
from paddle_core import device_taints, homes, node_summary
from paddle_core.job_spec import Placement
from paddle_core.node_summary import MEMORY, MILLICORES, NodeKind, Summary

logger = logging.getLogger(__name__)

_MIN_PAUSE_SECONDS = 2
# The pause after a summary is this many times its length, so a large cluster is summed up less often.
_PAUSE_RATIO = 20


class NodePublisher:
    def __init__(self, nodes: NodeInformer, jobs: JobInformer, limits: LimitsInformer, storage: Path) -> None:
        self._nodes = nodes
        self._jobs = jobs
        self._limits = limits
        self._storage = storage
        self._wakeup = asyncio.Event()
        for listeners in (nodes.listeners, limits.listeners, jobs.runtime_classes.listeners):
            listeners.append(self._wakeup.set)
        jobs.listeners.append(lambda _: self._wakeup.set())

    async def run(self) -> None:
        """Write the summary when it has changed, and now and then to show that it is current."""
        written, refresh_at, last_error = None, 0.0, ""
        while True:
            self._wakeup.clear()
            began = time.process_time()
            kinds = node_summary.merge(self._describe_nodes())
            pause = max(_MIN_PAUSE_SECONDS, (time.process_time() - began) * _PAUSE_RATIO)
            if kinds != written or time.monotonic() >= refresh_at:
                try:
                    await disk_calls.run(
                        functools.partial(_store, self._storage, Summary(time.time(), kinds))
                    )
                    written, last_error = kinds, ""
                    refresh_at = time.monotonic() + node_summary.REFRESH_SECONDS
                except OSError as error:
                    self._wakeup.set()
                    if last_error != (last_error := error.strerror or str(error)):
                        logger.error("cannot write the summary of the nodes: %s", last_error)
            await asyncio.sleep(min(pause, node_summary.REFRESH_SECONDS))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(refresh_at - time.monotonic()):
                    await self._wakeup.wait()

    def _describe_nodes(self) -> Iterator[NodeKind]:
        held: defaultdict[str, Resources] = defaultdict(Resources)
        for pods in self._jobs.pods.values():
            for pod in pods.values():
                if pod.node and not pod.ended:
                    held[pod.node] = held[pod.node].plus(pod.requests)
        limits = self._limits.current
        patterns = {
            pattern
            for own in (limits.default, *limits.namespaces.values())
            for pattern in own.job.node_selectors
        }
        for node in self._nodes.nodes():
            total = self._nodes.allocatable(node.name)
            taints = list_own_taints(node, total.devices, self._jobs.runtime_classes.placement_for)
            if taints is not None:
                free = _list_amounts(node.capacity.plus(held[node.name], -1), total.devices)
                labels = node_summary.selectable_labels(node.labels, patterns)
                yield NodeKind(1, _list_amounts(total, total.devices), free, labels, taints)


def list_own_taints(
    node: Node, devices: tuple[str, ...], placement_for: Callable[[Collection[str]], Placement]
) -> tuple[str, ...] | None:
    """List the keys of the node's taints that neither a device nor a RuntimeClass makes a pod tolerate.

    Return None if no pod may use the node, because of its RuntimeClass's selector.
    """
    choices = []
    for requested in ((), *((device,) for device in devices)):
        placement = device_taints.tolerate(placement_for(requested), requested)
        if replace(node, taints=()).matches(placement):
            keys = {
                taint.key for taint in node.taints if not replace(node, taints=(taint,)).matches(placement)
            }
            choices.append(tuple(sorted(keys)))
    return min(choices, key=len, default=None)


def _list_amounts(resources: Resources, devices: tuple[str, ...]) -> dict[str, int]:
    amounts = {MILLICORES: resources.millicores, MEMORY: resources.memory}
    amounts |= {name: resources.amount(name) for name in devices}
    return {name: max(0, amount) for name, amount in amounts.items()}


def _store(storage: Path, summary: Summary) -> None:
    with homes.folder(storage, (node_summary.FOLDER,), create=True) as folder:
        homes.write(folder, node_summary.FILE, node_summary.encode(summary))
