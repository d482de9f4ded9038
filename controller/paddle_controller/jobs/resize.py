"""Changes the trainers of a running job: follows the scheduler's decisions, and replaces lost ones. No I/O.

A job that resizes live lets trainers above rank 0 leave and join while the rest keep running. Any other job
changes its size by restarting. An *extra* is a trainer above the job's minimum.

A rank that waits for a pod has a `Joiner` in the status. That tells it from a rank whose pod was deleted, and
names the pod that it replaces, so that no loss or crash is counted twice.
"""

from dataclasses import replace
from itertools import count, islice

from paddle_controller.jobs.observed import JobEvent, Membership, ObservedJob
from paddle_controller.jobs.pod_state import TRAINER, Member, PodState
from paddle_core.formatting import format_count
from paddle_core.job_spec import DEFAULT_BACKOFF_LIMIT, JobSpec
from paddle_core.job_status import Attempt, Joiner, Phase, Reason, Status, Termination

# A job that resizes live does not grow for this long after it has lost an extra. The workload that the
# resources were freed for needs a moment to claim them, as when a Deployment creates its pods in batches.
LIVE_HOLD_SECONDS = 10


# What a job's size may be.


def apply_limit(spec: JobSpec, status: Status, max_allowed: int) -> JobSpec:
    """Hold the job's bounds to the admin's limit on trainers, even if they were written past the proxy."""
    if status.elastic and not spec.fault_tolerant_is_explicit and not spec.fault_tolerant:
        # Pinning an elastic job to one size must not take away its default of being fault-tolerant.
        spec = replace(spec, fault_tolerant=True, backoff_limit=DEFAULT_BACKOFF_LIMIT)
    if not status.current and status.phase != Phase.RESTARTING:
        return spec
    # A tightened limit takes away extras, but not the minimum that the job was admitted with.
    minimum = min(spec.min_trainers, max(1, max_allowed, status.min_trainers or spec.min_trainers))
    return replace(spec, min_trainers=minimum, max_trainers=max(minimum, min(spec.max_trainers, max_allowed)))


def can_resize(observed: ObservedJob, spec: JobSpec) -> bool:
    """A job is not restarted once a trainer has succeeded, since that would throw finished work away."""
    attempt = observed.attempt
    return spec.resizable and not attempt.ending and (spec.resizes_live or not attempt.succeeded)


def can_grow(observed: ObservedJob) -> bool:
    """A job does not grow once a trainer has succeeded, since a new trainer would only keep it alive."""
    return not observed.attempt.succeeded and not observed.pods_forbidden


def cooldown_end(observed: ObservedJob, spec: JobSpec) -> int:
    """When the job may next take extras."""
    attempt = observed.attempt
    if spec.resizes_live:
        return attempt.held_until
    return (attempt.start_time or attempt.admit_time) + observed.cooldown_seconds + 1


def is_extra(spec: JobSpec, membership: Membership, member: Member) -> bool:
    return spec.resizable and member in membership.with_role(TRAINER)[spec.min_trainers :]


def list_extras(observed: ObservedJob, spec: JobSpec) -> list[Member]:
    """List the unfinished extras. They are removed from the end: first those with no node, then by rank."""

    def has_no_node(member: Member) -> bool:
        pod = observed.member_pods.get(member)
        return not (pod and pod.node and not pod.ended)

    extras = observed.membership.with_role(TRAINER)[spec.min_trainers :]
    return sorted(
        (extra for extra in extras if extra.rank not in observed.attempt.succeeded), key=has_no_node
    )


def describe_unmet_bounds(observed: ObservedJob, spec: JobSpec) -> str:
    """The sentence for the job's message if its size is outside its bounds and stays there."""
    trainers, decision = observed.attempt.trainers, observed.decision
    if spec.min_trainers <= trainers <= spec.max_trainers or observed.attempt.succeeded:
        return ""
    if not spec.resizable:
        return " Its new size needs a restart, and it is not fault_tolerant."
    if decision and decision.trainers == trainers and decision.reason != Reason.NONE:
        return f" It is {spec.min_trainers - trainers} short of its minimum. {decision.message}"
    return ""


# Following the scheduler's decision.


def resize_by_restart(observed: ObservedJob, spec: JobSpec) -> Termination | None:
    if spec.resizes_live or not (size := _requested_size(observed, spec)):
        return None
    message = f"Restarting to go {_describe_change(observed, size)}"
    return Termination(Phase.RESTARTING, Reason.RESIZING, message, trainers=size)


def resize_live(observed: ObservedJob, spec: JobSpec) -> tuple[Attempt, list[JobEvent]]:
    attempt = observed.attempt
    if not spec.resizes_live or not (size := _requested_size(observed, spec)):
        return attempt, []
    if size < attempt.trainers:
        leaving = list_extras(observed, spec)[size - attempt.trainers :]
        if not leaving:
            return attempt, []
        attempt = replace(_remove_trainers(attempt, leaving), held_until=_hold_end(observed))
        message = f"Going {_describe_change(observed, attempt.trainers)}"
        return attempt, [JobEvent(Reason.SCALED_DOWN, message)]
    ranks = {member.rank for member in observed.membership.with_role(TRAINER)}
    new_ranks = list(islice((rank for rank in count() if rank not in ranks), size - attempt.trainers))
    # A pod that had the rank before may still be terminating.
    old_uids = {pod.member.rank: pod.uid for pod in observed.attempt_pods if pod.member.role == TRAINER}
    joiners = (Joiner(rank, int(observed.now), old_uids.get(rank, "")) for rank in new_ranks)
    attempt = replace(_with_ranks(attempt, ranks | set(new_ranks)), joining=(*attempt.joining, *joiners))
    return attempt, [JobEvent(Reason.SCALED_UP, f"Going {_describe_change(observed, size)}")]


def _requested_size(observed: ObservedJob, spec: JobSpec) -> int:
    """The number of trainers to change to; 0 for no change."""
    size, present = observed.decision.trainers if observed.decision else 0, observed.attempt.trainers
    if not size or size == present or not can_resize(observed, spec):
        return 0
    return size if size < present or can_grow(observed) else 0


def _describe_change(observed: ObservedJob, size: int) -> str:
    assert observed.decision
    change = f"from {observed.attempt.trainers} to {format_count(size, 'trainer')}"
    return f"{change}, because {observed.decision.message}."


def _hold_end(observed: ObservedJob) -> int:
    return int(observed.now) + min(LIVE_HOLD_SECONDS, observed.cooldown_seconds) + 1


def _remove_trainers(attempt: Attempt, members: list[Member]) -> Attempt:
    removed = {member.rank for member in members}
    ranks = set(range(attempt.trainers + len(attempt.vacant))) - set(attempt.vacant) - removed
    joining = tuple(joiner for joiner in attempt.joining if joiner.rank not in removed)
    return replace(_with_ranks(attempt, ranks), joining=joining)


def _with_ranks(attempt: Attempt, ranks: set[int]) -> Attempt:
    vacant = tuple(rank for rank in range(max(ranks)) if rank not in ranks)
    return replace(attempt, trainers=len(ranks), vacant=vacant)


# Replacing the trainers that a live job has lost.


def is_replaceable(spec: JobSpec, member: Member) -> bool:
    """Whether this member can get a new pod while the rest keep running.

    A new trainer 0 would silently reset the model, and a new pserver would not have the model.
    """
    return spec.resizes_live and member.role == TRAINER and member.rank > 0


def can_replace(observed: ObservedJob, spec: JobSpec, pods: list[PodState]) -> bool:
    return bool(observed.attempt.start_time) and all(is_replaceable(spec, pod.member) for pod in pods)


def replace_crashed_trainers(observed: ObservedJob, pods: list[PodState], pause_seconds: int) -> Attempt:
    attempt = replace(observed.attempt, fail_time=0)
    for pod in pods:
        attempt = _add_joiner(attempt, Joiner(pod.member.rank, int(observed.now) + pause_seconds, pod.uid))
    return attempt


def handle_lost_trainers(observed: ObservedJob, spec: JobSpec) -> tuple[Attempt, list[JobEvent]]:
    """Replace each lost trainer within the minimum, and drop each lost extra. No loss costs a retry.

    The scheduler adds a dropped extra again if it fits.
    """
    attempt, now, events = observed.attempt, int(observed.now), list[JobEvent]()
    if not spec.resizes_live:
        return attempt, events
    extras, joiners = set(list_extras(observed, spec)), {joiner.rank: joiner for joiner in attempt.joining}
    for member in observed.membership.with_role(TRAINER)[1:]:
        if member.rank in attempt.succeeded:
            continue
        pod, joiner = observed.member_pods.get(member), joiners.get(member.rank)
        should_have_pod = attempt.start_time and not joiner
        loss = pod.loss if pod else "was deleted" if should_have_pod else ""
        # A node that has refused a pod may well refuse the next one too.
        was_refused = bool(pod and loss and not pod.peers and not pod.deletion_time)
        if member not in extras:
            if loss and attempt.start_time:
                pause = observed.requeue_seconds if was_refused else 0
                attempt = _add_joiner(attempt, Joiner(member.rank, now + pause, pod.uid if pod else ""))
                events.append(JobEvent(Reason.POD_LOST, f"Replacing {member}, which {loss}."))
        elif cause := loss or _describe_late_extra(observed, spec, pod, joiner):
            # The scheduler does not know what kept a late extra from starting, and that may well last, so
            # the job then waits for a whole cooldown before it grows.
            hold_end = (
                _hold_end(observed) if loss and not was_refused else now + observed.cooldown_seconds + 1
            )
            attempt = replace(
                _remove_trainers(attempt, [member]), held_until=max(hold_end, attempt.held_until)
            )
            change = f"Going from {attempt.trainers + 1} to {format_count(attempt.trainers, 'trainer')}"
            events.append(JobEvent(Reason.SCALED_DOWN, f"{change}, because {member} {cause}."))
    return attempt, events


def _describe_late_extra(
    observed: ObservedJob, spec: JobSpec, pod: PodState | None, joiner: Joiner | None
) -> str:
    """Say why the job gives up on an extra that has not begun; empty if it has begun or still may."""
    if pod and pod.exit and pod.exit.dns_failure:
        return f"got no usable answer from the cluster's DNS ({pod.exit.dns_failure})"
    if pod and (pod.peers or pod.exit):
        return ""
    if observed.attempt.succeeded:
        return "had not begun when another trainer succeeded"
    if pod and not pod.running and observed.now >= start_deadline(observed, spec, pod):
        return pod.obstacle or "did not start in time"
    is_refused = not pod and observed.create_error
    if is_refused and joiner and observed.now >= joiner.not_before + observed.bind_seconds + 1:
        return f"was refused by the cluster ({observed.create_error})"
    return ""


def start_deadline(observed: ObservedJob, spec: JobSpec, pod: PodState) -> int:
    """When a joiner's pod must have a node by or, once it has one, be running by."""
    return pod.created + (spec.start_deadline_seconds if pod.node else observed.bind_seconds) + 1


def _add_joiner(attempt: Attempt, joiner: Joiner) -> Attempt:
    others = (other for other in attempt.joining if other.rank != joiner.rank)
    return replace(attempt, joining=(*others, joiner))


def joiner_pod(observed: ObservedJob, joiner: Joiner) -> PodState | None:
    return observed.member_pods.get(Member(TRAINER, joiner.rank))


def remaining_joiners(observed: ObservedJob) -> tuple[Joiner, ...]:
    """The joiners whose own pods have not been released yet."""
    return tuple(
        joiner
        for joiner in observed.attempt.joining
        if not ((pod := joiner_pod(observed, joiner)) and pod.peers)
    )


def joiners_to_create(observed: ObservedJob) -> tuple[Member, ...]:
    """The joiners whose back-off is over, and whose pod name is free."""
    taken = {pod.member for pod in observed.pods}
    due = (
        Member(TRAINER, joiner.rank)
        for joiner in observed.attempt.joining
        if observed.now >= joiner.not_before
    )
    return tuple(sorted(member for member in due if member not in taken))


def joiner_wake_times(observed: ObservedJob, spec: JobSpec) -> list[float]:
    """When to try again to create a joiner's pod, when a back-off ends, and when a pod's deadline passes."""
    unreleased = [pod for pod in observed.member_pods.values() if not pod.peers]
    return [
        *([observed.now + 1] if joiners_to_create(observed) else []),
        *(joiner.not_before for joiner in observed.attempt.joining),
        *(start_deadline(observed, spec, pod) for pod in unreleased),
    ]


def describe_joiners(observed: ObservedJob) -> str:
    """The sentence for the job's message about the trainers that are not running yet."""
    pods = (joiner_pod(observed, joiner) for joiner in observed.attempt.joining)
    if not (not_running := [pod for pod in pods if not (pod and pod.running)]):
        return ""
    obstacle = next((f": {pod.member} {pod.obstacle}" for pod in not_running if pod and pod.obstacle), "")
    refusal = (
        f": the cluster refused to make a pod ({observed.create_error})" if observed.create_error else ""
    )
    return f" {len(not_running)} more on the way{obstacle or refusal}."
