"""The queue as one caller may see it, from the summary that the controller keeps."""

import functools
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from paddle_core import queue_summary
from paddle_core.queue_summary import Tenant
from paddle_proxy.base.calls import JOBS, RESOURCE_QUOTAS
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import authorization, summary_files
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, rule, rule_anywhere

# Every caller reads the same bytes until the controller writes again, so they are decoded once.
_decode = functools.lru_cache(maxsize=1)(queue_summary.decode)


@dataclass(frozen=True)
class WaitingJob:
    """`queue_summary.Job` describes the fields."""

    namespace: str
    name: str
    ahead: int | None
    priority: str
    preemptible: bool
    since: int
    needs: Mapping[str, int]
    reason: str
    message: str


@dataclass(frozen=True)
class NamespaceShare:
    """`queue_summary.Tenant` describes the fields."""

    namespace: str
    weight: float
    share: float
    use: float
    recent: float
    guaranteed: Mapping[str, int]
    held: Mapping[str, int]
    waiting: int


@dataclass(frozen=True)
class Totals:
    waiting: int
    held: Mapping[str, int]


@dataclass(frozen=True)
class QueueReport:
    jobs: list[WaitingJob]
    shares: list[NamespaceShare]
    # The sums over the namespaces that are not in `shares`.
    others: Totals
    # When the controller wrote the figures, in seconds since the epoch.
    updated: int
    stale: bool

    @property
    def unlisted(self) -> int:
        """How many waiting jobs of these namespaces the summary had no room for."""
        return sum(share.waiting for share in self.shares) - len(self.jobs)


# A share says what a namespace may use, as a quota does. Every shipped role has both rules, in every release.
@operation(rule("list", JOBS, ("list", RESOURCE_QUOTAS)))
async def get_queue(context: Context, namespace: str) -> QueueReport:
    authorization.require_tenant(context, namespace)
    return await _report(context, [namespace])


@operation(rule_anywhere("list", JOBS))
async def get_whole_queue(context: Context) -> QueueReport:
    """Show every namespace for which the caller may call `get_queue`."""
    shown = set(authorization.allowed_namespaces(context, "list", JOBS))
    shown.intersection_update(authorization.allowed_namespaces(context, "list", RESOURCE_QUOTAS))
    if not shown:
        raise Refusal(403, "there is no namespace in which you may list both trainingjobs and resourcequotas")
    return await _report(context, shown)


async def _report(context: Context, namespaces: Iterable[str]) -> QueueReport:
    ids = {name: context.state.accounts.all[name].id for name in namespaces}
    with context.state.disks.open(context.user) as disk:
        return await disk.run(read_report, context.settings.storage_dir, ids)


def read_report(storage: Path, account_ids: Mapping[str, str]) -> QueueReport:
    """Show the namespaces in `account_ids`, and only totals of the rest. This blocks."""
    summary = summary_files.read(storage / queue_summary.FOLDER / queue_summary.FILE, _decode, "the queue")
    shown: dict[str, Tenant] = {}
    waiting, held = 0, Counter[str]()
    for name, tenant in sorted(summary.tenants.items()):
        # An old summary may describe an earlier account of the same name.
        if account_ids.get(name) == tenant.account:
            shown[name] = tenant
        else:
            waiting += tenant.waiting
            held.update(tenant.held)
    jobs = [WaitingJob(name, *job) for name, tenant in shown.items() for job in tenant.jobs]
    jobs.sort(key=lambda job: (job.ahead is None, job.ahead, job.since))
    shares = [
        NamespaceShare(
            name, own.weight, own.share, own.use, own.recent, own.guaranteed, own.held, own.waiting
        )
        for name, own in shown.items()
    ]
    stale = time.time() - summary.time > queue_summary.STALE_SECONDS
    # The resources are sorted, since their order would follow the names of other tenants.
    return QueueReport(jobs, shares, Totals(waiting, dict(sorted(held.items()))), int(summary.time), stale)
