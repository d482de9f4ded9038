"""The plan: one pure function from the cluster's state to a trainer count for each job.

Room goes, in this order, to the pods that running jobs must keep, to minimums, to other workloads' waiting
pods, to the extras that exist, and to new extras. Nobody is told to add a pod before its room is free:
the scheduler would make room by itself, and would not choose the highest rank of the richest job.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from paddle_controller.planning import explaining, reclaiming, sharing
from paddle_controller.planning.admitting import Door
from paddle_controller.planning.demands import Cluster, Demand, Group, Span, Verdict
from paddle_controller.planning.ledgers import Ledger, Stretch
from paddle_core.jobs import Placement
from paddle_core.kube.mirrors import Key


def plan(
    cluster: Cluster, demands: Iterable[Demand], overdue: Callable[[Demand], bool]
) -> dict[Key, Verdict]:
    """Answers every demand, and every holding that has a span."""
    ledger = Ledger(cluster)
    _enforce_bounds(cluster, ledger)
    for holding in sorted(cluster.holdings, key=lambda one: one.key):
        for group in holding.unbound:
            _reserve(ledger, group, holding.placement, explaining.FOR_A_MINIMUM if holding.stuck else "")

    door = Door(cluster, ledger)
    verdicts = {
        key: _raise_to_minimum(door, stretch)
        for key, stretch in ledger.stretches.items()
        if stretch.span.trainers < stretch.span.fewest
    }
    for demand in sorted(demands, key=lambda one: (one.since, one.key)):
        verdicts[demand.key] = verdict = door.judge(demand, overdue(demand))
        if 0 < verdict.trainers < demand.most:
            span = Span(demand.trainer, demand.trainers, demand.most, demand.trainers, live=demand.live)
            ledger.open(demand.key, span, demand.placement).new = True

    for rival, count in Counter(cluster.rivals).items():
        _reserve(ledger, (rival.size, count), rival.placement, explaining.FOR_A_RIVAL if rival.stuck else "")
    sharing.seat_unbound(ledger)
    sharing.share(ledger)
    for key, stretch in ledger.stretches.items():
        if stretch.new or key not in verdicts:
            verdicts[key] = _verdict(cluster, stretch, verdicts.get(key, Verdict(0)))
    return verdicts


def _enforce_bounds(cluster: Cluster, ledger: Ledger) -> None:
    for stretch in ledger.stretches.values():
        if stretch.span.trainers > stretch.span.most:
            ledger.cut(stretch, max(0, stretch.span.most - stretch.base), explaining.NEW_MAXIMUM)
    for namespace in cluster.quotas:
        reclaiming.free_quota(ledger, namespace, explaining.OVER_QUOTA)


def _reserve(ledger: Ledger, group: Group, placement: Placement, cause: str) -> None:
    """Keeps room for as many as fit of pods that wait for a node. With a `cause`, extras are taken back."""
    size, count = group
    for floor in (ledger.now, ledger.soon):
        if count:
            seats = floor.seat(size, count, placement)
            floor.take(seats, -1)
            ledger.settle(seats)
            count -= sum(seat[2] for seat in seats)
    if count and (proof := ledger.firm.seat(size, count, placement)):
        if cause:
            reclaiming.seat(ledger, [group], placement, proof, cause)
        else:
            ledger.soon.take(proof)
            ledger.now.take(proof)


def _raise_to_minimum(door: Door, stretch: Stretch) -> Verdict:
    """A running job whose minimum was raised asks for the difference as a waiting job would, but first."""
    span, stretch.grows = stretch.span, False
    lacking = Demand(stretch.key, 0, span.trainer, span.fewest - span.trainers, placement=stretch.placement)
    verdict = door.judge(lacking, overdue=False)
    if not verdict.trainers:
        return replace(verdict, trainers=span.trainers)
    return Verdict(span.fewest, "ScaledUp", explaining.NEW_MINIMUM, verdict.seats)


def _verdict(cluster: Cluster, stretch: Stretch, admission: Verdict) -> Verdict:
    span = stretch.span
    added = [node for at, node in enumerate(stretch.nodes) if at >= stretch.real and at not in stretch.late]
    if stretch.late and not span.live and not stretch.new:
        # One restart, when all of the room is there.
        added = []
    trainers = stretch.base + stretch.real + len(added)
    seats = (*admission.seats, *((cluster.nodes[node].name, span.trainer) for node in added))
    if trainers == span.trainers:
        return Verdict(trainers, seats=seats)
    return Verdict(trainers, "ScaledUp" if trainers > span.trainers else "ScaledDown", stretch.cause, seats)
