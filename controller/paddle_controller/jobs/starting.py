"""From an admitted job to running code: make the pods, let the pservers begin, then the trainers. No I/O."""

from collections.abc import Iterable
from dataclasses import replace

from paddle_controller.jobs import ending, sizing, times
from paddle_controller.jobs.members import PSERVER, Member
from paddle_controller.jobs.pods import Pod
from paddle_controller.jobs.sights import Sight, Step
from paddle_controller.jobs.statuses import FAILED, RUNNING, Ending, Joiner
from paddle_core.jobs import Job

# Tells a pod to begin without looking up anyone.
NO_PEERS = "-"
# An annotation holds 256 KiB. By the time that this many names resolve, the rest do.
_MAX_PEERS = 1000
_RETRY_SECONDS = 1
# A sound parameter server needs a moment to listen too.
_ADVICE_SECONDS = 8


def advance(sight: Sight, job: Job) -> Step | Ending:
    # Extras that can join later are not waited for.
    optional = set(sizing.extras(sight, job) if job.live else ())
    absent = [member for member in sight.roster.members() if member not in sight.own]
    missing = [member for member in absent if member not in optional]
    pods = sorted(
        (pod for pod in sight.own.values() if pod.member not in optional), key=lambda pod: pod.member
    )
    up = not missing and all(pod.running and pod.address and not pod.deadline for pod in pods)
    pservers = [pod for pod in pods if pod.member.role == PSERVER]
    if up and all(pod.listening for pod in pservers):
        started = int(sight.now)
        joiners = {member.rank: Joiner(member.rank, started) for member in sorted(optional)}
        joiners |= {one.rank: one for one in sight.attempt.joining}
        current = replace(sight.attempt, started=started, joining=tuple(joiners.values()))
        return Step(
            replace(sight.status, phase=RUNNING, current=current, started=sight.status.started or started)
        )

    obstacle = _obstacle(sight, job, missing, pods, up)
    advise_at = max(pod.created for pod in pservers) + _ADVICE_SECONDS if up else 0
    if 0 < advise_at <= sight.now:
        obstacle += f". {ending.NO_ROLE}"
    unbound = [pod.created for pod in pods if not pod.node]
    unbound += [sight.attempt.admitted] if missing and sight.refusal else []
    # Stored times are rounded down, and no deadline may come early.
    bind_by = min(unbound, default=sight.now) + sight.bind_seconds + 1
    start_by = min((pod.created for pod in pods), default=sight.now) + job.start_seconds + 1
    if sight.now >= bind_by:
        return ending.requeue(sight, "NotBound", f"for {times.span(sight.bind_seconds)} {obstacle}")
    if sight.now >= start_by and not unbound:
        message = f"Not started within {times.span(job.start_seconds)}: {obstacle}."
        return Ending(FAILED, "StartDeadlineExceeded", message)

    stuck = bool(missing and sight.refusal) or any(pod.obstacle for pod in pods)
    status = replace(
        sight.status, reason="Stalled" if stuck else "Starting", message=f"Starting: {obstacle}."
    )
    # A name that a pod of an earlier attempt or job still holds is taken.
    taken = {pod.member for pod in sight.pods}
    peers = peers_of(sight, pods) if up else ""
    wake = sight.now + _RETRY_SECONDS if absent else bind_by if unbound else start_by
    return Step(
        status,
        create=(
            *_largest_first(job, (member for member in missing if member not in taken)),
            *(member for member in absent if member in optional and member not in taken),
        ),
        release=tuple(pod for pod in pservers if up and pod.peers != peers),
        peers=peers,
        wake=min(wake, advise_at) if advise_at > sight.now else wake,
    )


def peers_of(sight: Sight, pods: list[Pod]) -> str:
    """Nobody waits for the name of a trainer that may leave at any moment."""
    roster, job = sight.roster, sight.job
    pods = [pod for pod in pods if not (job and ending.is_replaceable(job, pod.member)) and not pod.exit]
    if roster.alone or not pods:
        return NO_PEERS
    return " ".join(f"{roster.host(pod.member)}={pod.address}" for pod in pods[:_MAX_PEERS])


def _largest_first(job: Job, members: Iterable[Member]) -> tuple[Member, ...]:
    """The scheduler spreads pods out, so small ones placed first could leave no node for a large one."""

    def size(member: Member) -> tuple[int, ...]:
        requests = (job.pserver if member.role == PSERVER else job.trainer).requests
        return -requests.gpus, -requests.millicores, -requests.memory

    return tuple(sorted(members, key=size))


def _obstacle(sight: Sight, job: Job, missing: list[Member], pods: list[Pod], up: bool) -> str:
    if missing and sight.refusal:
        return f"the cluster refused to make its pods ({sight.refusal})"
    for pod in sorted(pods, key=lambda pod: bool(pod.node)):
        if pod.obstacle:
            return f"{pod.member} {pod.obstacle}"
    if up:
        deaf = next(pod for pod in pods if pod.member.role == PSERVER and not pod.listening)
        return f"{deaf.member} is not listening on port {job.port}"
    count = len(sight.roster.members())
    return "its pod is not running yet" if count == 1 else f"its {count} pods are not all running yet"
