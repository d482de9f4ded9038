"""The kinds of node that a namespace's jobs can use, from the summary that the controller keeps."""

import time
from dataclasses import dataclass
from pathlib import Path

from paddle_core import node_summary
from paddle_core.limits import JobLimits
from paddle_core.node_summary import NodeKind
from paddle_proxy.base.calls import RESOURCE_QUOTAS
from paddle_proxy.services import authorization, summary_files
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, rule


@dataclass(frozen=True)
class NodeReport:
    kinds: list[NodeKind]
    # The patterns of the namespace's `job.nodeSelectors`.
    selectors: tuple[str, ...]
    # When the controller wrote the figures, in seconds since the epoch.
    updated: int
    stale: bool


# Like a quota, this says what a namespace may use. Every shipped role has the rule, in every release.
@operation(rule("list", RESOURCE_QUOTAS))
async def list_nodes(context: Context, namespace: str) -> NodeReport:
    authorization.require_tenant(context, namespace)
    allowed = context.state.policy.current.limits.of(namespace).job
    with context.state.disks.open(context.user) as disk:
        return await disk.run(read_report, context.settings.storage_dir, allowed)


def read_summary(storage: Path) -> node_summary.Summary:
    """This blocks."""
    return summary_files.read(
        storage / node_summary.FOLDER / node_summary.FILE, node_summary.decode, "the nodes"
    )


def read_report(storage: Path, allowed: JobLimits) -> NodeReport:
    """This blocks."""
    summary = read_summary(storage)
    return NodeReport(
        node_summary.restrict(summary.kinds, allowed),
        allowed.node_selectors,
        int(summary.time),
        stale=time.time() - summary.time > node_summary.STALE_SECONDS,
    )
