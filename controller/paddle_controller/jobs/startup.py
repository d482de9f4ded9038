"""From an admitted job to running code: make the pods, let the pservers begin, then the trainers. No I/O."""

from collections.abc import Iterable
from dataclasses import replace

from paddle_controller.jobs import resize, termination
from paddle_controller.jobs.members import PSERVER, Member
from paddle_controller.jobs.observed import ObservedJob, Step
from paddle_controller.jobs.pod_state import Pod
from paddle_core import durations
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Joiner, Phase, Reason, Termination

# Tells a pod to begin without looking up anyone.
NO_PEERS = "-"
# An annotation holds 256 KiB. By the time that this many names resolve, the rest do.
_MAX_PEERS = 1000
_RETRY_SECONDS = 1
# A sound parameter server needs a moment to listen too.
_ADVICE_SECONDS = 8


def advance(observed: ObservedJob, job: JobSpec) -> Step | Termination:
    # Extras that can join later are not waited for.
    optional = set(resize.list_extras(observed, job) if job.resizes_live else ())
    absent = [member for member in observed.membership.members() if member not in observed.own]
    missing = [member for member in absent if member not in optional]
    pods = sorted(
        (pod for pod in observed.own.values() if pod.member not in optional), key=lambda pod: pod.member
    )
    up = not missing and all(pod.running and pod.address and not pod.deadline for pod in pods)
    pservers = [pod for pod in pods if pod.member.role == PSERVER]
    if up and all(pod.listening for pod in pservers):
        started = int(observed.now)
        joiners = {member.rank: Joiner(member.rank, started) for member in sorted(optional)}
        joiners |= {one.rank: one for one in observed.attempt.joining}
        current = replace(observed.attempt, start_time=started, joining=tuple(joiners.values()))
        return Step(
            replace(
                observed.status,
                phase=Phase.RUNNING,
                current=current,
                start_time=observed.status.start_time or started,
            )
        )

    obstacle = _obstacle(observed, job, missing, pods, up)
    advise_at = max(pod.created for pod in pservers) + _ADVICE_SECONDS if up else 0
    if 0 < advise_at <= observed.now:
        obstacle += f". {termination.NO_ROLE}"
    unbound = [pod.created for pod in pods if not pod.node]
    unbound += [observed.attempt.admit_time] if missing and observed.refusal else []
    # Stored times are rounded down, and no deadline may come early.
    bind_by = min(unbound, default=observed.now) + observed.bind_seconds + 1
    start_by = min((pod.created for pod in pods), default=observed.now) + job.start_deadline_seconds + 1
    if observed.now >= bind_by:
        return termination.requeue(
            observed, Reason.NOT_BOUND, f"for {durations.exact(observed.bind_seconds)} {obstacle}"
        )
    if observed.now >= start_by and not unbound:
        message = f"Not started within {durations.exact(job.start_deadline_seconds)}: {obstacle}."
        return Termination(Phase.FAILED, Reason.START_DEADLINE_EXCEEDED, message)

    stuck = bool(missing and observed.refusal) or any(pod.obstacle for pod in pods)
    status = replace(
        observed.status, reason=Reason.STALLED if stuck else Reason.STARTING, message=f"Starting: {obstacle}."
    )
    # A name that a pod of an earlier attempt or job still holds is taken.
    taken = {pod.member for pod in observed.pods}
    peers = peers_of(observed, pods) if up else ""
    wake = observed.now + _RETRY_SECONDS if absent else bind_by if unbound else start_by
    return Step(
        status,
        create=(
            *_largest_first(job, (member for member in missing if member not in taken)),
            *(member for member in absent if member in optional and member not in taken),
        ),
        release=tuple(pod for pod in pservers if up and pod.peers != peers),
        peers=peers,
        wake=min(wake, advise_at) if advise_at > observed.now else wake,
    )


def peers_of(observed: ObservedJob, pods: list[Pod]) -> str:
    """Nobody waits for the name of a trainer that may leave at any moment."""
    membership, job = observed.membership, observed.job
    pods = [pod for pod in pods if not (job and termination.is_replaceable(job, pod.member)) and not pod.exit]
    if membership.alone or not pods:
        return NO_PEERS
    return " ".join(f"{membership.host(pod.member)}={pod.address}" for pod in pods[:_MAX_PEERS])


def _largest_first(job: JobSpec, members: Iterable[Member]) -> tuple[Member, ...]:
    """kube-scheduler spreads pods out, so small ones placed first could leave no node for a large one."""

    def size(member: Member) -> tuple[int, ...]:
        requests = (job.pserver if member.role == PSERVER else job.trainer).requests
        return -requests.gpus, -requests.millicores, -requests.memory

    return tuple(sorted(members, key=size))


def _obstacle(observed: ObservedJob, job: JobSpec, missing: list[Member], pods: list[Pod], up: bool) -> str:
    if missing and observed.refusal:
        return f"the cluster refused to make its pods ({observed.refusal})"
    for pod in sorted(pods, key=lambda pod: bool(pod.node)):
        if pod.obstacle:
            return f"{pod.member} {pod.obstacle}"
    if up:
        deaf = next(pod for pod in pods if pod.member.role == PSERVER and not pod.listening)
        return f"{deaf.member} is not listening on port {job.port}"
    count = len(observed.membership.members())
    return "its pod is not running yet" if count == 1 else f"its {count} pods are not all running yet"
