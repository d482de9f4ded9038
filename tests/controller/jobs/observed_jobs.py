"""Builders for the state machine's input: job specs, pods in each state, and observed jobs."""

from dataclasses import replace

from paddle_controller.jobs.observed import ObservedJob
from paddle_controller.jobs.pod_state import Exit, Member, PodState
from paddle_core import job_spec, validation
from paddle_core.job_status import Attempt, Phase, Status
from tests.support.jobs import job

NOW = 1_800_000_000


def make_spec(trainers=2, pservers=0, **spec):
    trainer = {"min-instance": trainers, "max-instance": None, **spec.pop("trainer", {})}
    pserver = {"min-instance": pservers, **spec.pop("pserver", {})}
    manifest = job("j", metadata={"namespace": "al", "uid": "u"}, trainer=trainer, pserver=pserver, **spec)
    assert validation.check(manifest) == []
    return job_spec.read(manifest)


def new_pod(member, **fields):
    role, rank = member.split("-")
    pod = PodState(f"j-{member}", Member(role, int(rank)), job_uid="u", attempt=1, created=NOW)
    return replace(pod, **fields)


def running_pod(member, **fields):
    return new_pod(member, **{"node": "n", "ip": "10.0.0.1", "running": True} | fields)


def released_pod(member, **fields):
    return running_pod(member, peers="some", listening=True, **fields)


def exited_pod(member, code, reason="Error", time="2027-01-15T08:00:00.5", **fields):
    return new_pod(member, node="n", peers="some", ended=True, exit=Exit(code, reason, time), **fields)


def waiting(spec=None, status=None, **fields):
    return ObservedJob(
        **{"now": NOW, "uid": "u", "status": status or Status(), "spec": spec or make_spec()} | fields
    )


def admitted(spec, *pods, started=0, status=None, **fields):
    current = Attempt(spec.min_trainers, spec.pservers, NOW, started)
    base = Status(Phase.RUNNING if started else Phase.PENDING, attempt=1, current=current)
    return waiting(spec, replace(base, **status or {}), pods=pods, **fields)


def running(spec, *pods, **fields):
    return admitted(spec, *pods, started=NOW, **fields)
