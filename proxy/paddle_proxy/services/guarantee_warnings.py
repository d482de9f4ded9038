"""Warnings about guarantees that cannot be kept, because of a quota or of the cluster's size."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from paddle_core import compute_resources, node_summary
from paddle_core.compute_resources import GPU
from paddle_core.limits import Limits, NamespaceLimits
from paddle_core.node_summary import NodeKind
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import nodes
from paddle_proxy.services.context import Context

_MAX_WARNINGS = 20
# The change may be stored already, so its answer does not wait long for the shared volume.
_READ_SECONDS = 5
# The keys of limits.yaml that the summary of the nodes spells differently.
_NODE_KEYS = {"cpu": node_summary.MILLICORES, "memory": node_summary.MEMORY, "gpus": GPU}


async def find_warnings(context: Context, limits: Limits) -> list[str]:
    accounts = context.state.accounts
    total = add_up(limits, filter(accounts.is_tenant, accounts.all))
    warnings: list[str] = []
    if total:
        try:
            async with asyncio.timeout(_READ_SECONDS):
                with context.state.disks.open(context.user) as disk:
                    summary = await disk.run(nodes.read_summary, context.settings.storage_dir)
            warnings += compare_with_nodes(total, summary.kinds)
        except (Refusal, TimeoutError) as error:
            cause = error.message if isinstance(error, Refusal) else "the shared volume does not answer"
            warnings.append(f"the guarantees were not compared with the cluster's size: {cause}")
    return [*warnings, *compare_with_quotas(limits)][:_MAX_WARNINGS]


def add_up(limits: Limits, tenants: Iterable[str]) -> Counter[str]:
    """Sum the guarantees by key. A namespace that the file names counts even before it has an account."""
    total: Counter[str] = Counter()
    for name in {*tenants, *limits.namespaces}:
        total.update(limits.of(name).share.guaranteed.by_key())
    # The plus sign drops the keys of which nothing is guaranteed.
    return +total


def compare_with_nodes(total: Mapping[str, int], kinds: Sequence[NodeKind]) -> Iterator[str]:
    for key, amount in sorted(total.items()):
        # The summary has no figures for huge pages or scratch disk.
        if key not in _NODE_KEYS and not compute_resources.is_device(key):
            continue
        if amount > (offered := sum(kind.total.get(_NODE_KEYS.get(key, key), 0) for kind in kinds)):
            yield (
                f"the guarantees of {key} add up to {compute_resources.format_amount(key, amount)}, more than"
                f" the cluster's {compute_resources.format_amount(key, offered)}, so not all can be kept"
            )


def compare_with_quotas(limits: Limits) -> Iterator[str]:
    """A namespace that only inherits the default's fault gets no warning of its own."""
    inherited = list(_find_above_quota(limits.default))
    yield from (f"by default, {fault}" for fault in inherited)
    for name, own in limits.namespaces.items():
        yield from (f"in {name}, {fault}" for fault in _find_above_quota(own) if fault not in inherited)


def _find_above_quota(limits: NamespaceLimits) -> Iterator[str]:
    capped = limits.capped_guarantee.by_key()
    for key, amount in limits.share.guaranteed.by_key().items():
        if amount > (allowed := capped.get(key, 0)):
            guaranteed, cap = (compute_resources.format_amount(key, each) for each in (amount, allowed))
            yield f"the guarantee of {key} is {guaranteed}, but the quota allows only {cap}"
