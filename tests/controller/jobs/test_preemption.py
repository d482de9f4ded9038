"""A preempted job's way back to the queue, and what the scheduler is told about a job."""

from dataclasses import replace

import pytest

from paddle_controller.jobs import pod_environment, scheduler_input
from paddle_controller.jobs.job_informer import validate_job
from paddle_controller.jobs.observed import Membership
from paddle_controller.jobs.pod_state import Member
from paddle_controller.jobs.state_machine import is_schedulable, next_step
from paddle_controller.scheduler.model import HIGH, Decision, Share
from paddle_core import job_images, limits
from paddle_core.job_status import Phase, Preemption, Reason, Status, Termination
from paddle_core.priorities import Priority
from paddle_core.training_job import TrainingJob
from tests.controller.jobs.observed_jobs import NOW, exited_pod, make_spec, released_pod, running, waiting
from tests.controller.scheduler import gpu_queue
from tests.support.jobs import job

KEY = ("al", "j")
SPEC = make_spec(1, preemptible=True, fault_tolerant=False)
YIELD = Decision(0, Reason.PREEMPTED, "a guarantee is needed")
WHY = "Preempted, because a guarantee is needed."
POD = released_pod("trainer-0")
LIMITS = limits.parse(limits.shipped_text()).default.job


def stopping(**status):
    return next_step(running(SPEC, POD, decision=YIELD, now=NOW + 100, status=status)).status


def requeued(**status):
    return next_step(waiting(SPEC, stopping(**status), now=NOW + 110)).status


def test_a_preempted_job_keeps_its_logs_and_stops_its_pods():
    step = next_step(running(SPEC, POD, decision=YIELD, now=NOW + 100))
    assert (step.archive_logs, step.delete) == ((POD,), (POD,))
    assert (step.status.preemptions, step.status.last_preemption) == (1, Preemption(1, NOW + 100, WHY))


@pytest.mark.parametrize("code", [0, 1, 137, 143])
def test_no_exit_code_ends_the_job_or_costs_a_retry(code):
    pods = (exited_pod("trainer-0", code, deletion_time=NOW + 130),)
    status = next_step(waiting(SPEC, stopping(), pods=pods, decision=YIELD, now=NOW + 105)).status
    status = next_step(waiting(SPEC, status, now=NOW + 110)).status
    assert (status.phase, status.reason, status.message) == (Phase.PENDING, Reason.PREEMPTED, WHY)
    assert (status.retries, status.last_failure, status.preemptions) == (0, None, 1)
    assert (status.run_seconds, status.waiting_since) == (100, NOW + 110)
    assert is_schedulable(waiting(SPEC, status, now=NOW + 110))


def test_a_pod_is_not_forced_within_a_long_grace_period():
    pods = (replace(POD, deletion_time=NOW + 700),)
    assert next_step(waiting(SPEC, stopping(), pods=pods, now=NOW + 700)).delete == ()
    assert next_step(waiting(SPEC, stopping(), pods=pods, now=NOW + 730)).delete == pods


def test_a_job_that_is_not_preemptible_ignores_the_decision():
    step = next_step(running(make_spec(1), POD, decision=YIELD))
    assert (step.status.reason, step.delete) == (Reason.RUNNING, ())


def test_a_job_that_has_succeeded_is_not_preempted():
    status = next_step(running(SPEC, exited_pod("trainer-0", 0), decision=YIELD)).status
    assert (status.phase, status.preemptions) == (Phase.SUCCEEDED, 0)


def test_switching_preemptible_off_past_the_proxy_counts_only_after_the_job_has_stopped():
    borrowed = next_step(running(SPEC, POD)).status
    observed = waiting(make_spec(1), borrowed, pods=(POD,), decision=YIELD)
    assert scheduler_input.build_admitted_job(KEY, observed).preemptible
    status = next_step(waiting(make_spec(1), next_step(observed).status)).status
    assert status.reason == Reason.PREEMPTED
    assert not scheduler_input.build_pending_job(KEY, make_spec(1), status, NOW).preemptible


def test_a_job_that_restarts_to_resize_can_be_preempted():
    observed = running(SPEC, POD, decision=YIELD)
    resizing = Termination(Phase.RESTARTING, Reason.RESIZING, "", trainers=2)
    status = next_step(observed.with_attempt(replace(observed.attempt, ending=resizing))).status
    assert (status.current.ending.reason, status.current.ending.trainers) == (Reason.PREEMPTED, 0)


def test_the_message_says_why_for_as_long_as_the_job_waits():
    decision = Decision(0, Reason.WAITING_FOR_NODES, "Waiting: needs 1 GPU.")
    status = next_step(waiting(SPEC, requeued(), decision=decision)).status
    assert status.message == f"Waiting: needs 1 GPU. {WHY}"


def test_a_preempted_job_keeps_its_image_and_its_run_limit_and_waits_for_free():
    status, now = requeued(image="old:1", run_limit_seconds=500), NOW + 9000
    assert job_images.pin(replace(LIMITS, default_image="new:2"), status).default_image == "old:1"
    status = next_step(waiting(SPEC, status, decision=Decision(1), run_limit_seconds=50, now=now)).status
    assert (status.attempt, status.run_limit_seconds, status.total_run_seconds(now)) == (2, 500, 100)


@pytest.mark.parametrize(("phase", "started_at"), [(Phase.RESTARTING, NOW), (Phase.PENDING, NOW + 100)])
def test_a_restart_renews_neither_the_minimum_run_time_nor_the_service(phase, started_at):
    before = Status(phase, attempt=1, run_seconds=150, admit_time=NOW)
    status = next_step(waiting(SPEC, before, decision=Decision(1), now=NOW + 100)).status
    admitted = scheduler_input.build_admitted_job(KEY, waiting(SPEC, status))
    assert (admitted.started_at, admitted.run_seconds + NOW + 100 - started_at) == (started_at, 150)


def test_freed_room_stays_with_its_job_after_a_restart_of_the_controller():
    spec, status = make_spec(1, priority="high"), Status(reason=Reason.MAKING_ROOM)
    pending = scheduler_input.build_pending_job(KEY, spec, status, NOW)
    assert (pending.is_making_room, pending.priority) == (True, HIGH)
    later = Decision(0, Reason.QUEUED)
    assert not scheduler_input.build_pending_job(KEY, spec, status, NOW, later).is_making_room


@pytest.mark.parametrize(
    ("rival", "share", "preemptible", "granted", "keeps_room"),
    [
        ("b/new", Share(), False, 1, True),
        ("b/new", Share(), True, 1, True),
        ("a/new", Share(), False, 1, True),
        ("b/new", gpu_queue.guarantee(4), False, 1, True),
        ("b/new", gpu_queue.guarantee(4), True, 1, False),
        pytest.param("b/new", Share(), False, 0, False, id="a retry"),
    ],
)
def test_a_job_that_restarts_to_resize_keeps_its_room(rival, share, preemptible, granted, keeps_room):
    spec = make_spec(1, preemptible=preemptible)
    status = Status(Phase.RESTARTING, attempt=1, next_trainers=granted)
    pending = scheduler_input.build_pending_job(("a", "j"), spec, status, gpu_queue.NOW)
    pending = replace(pending, trainer=gpu_queue.gpus(4))
    others = gpu_queue.running("c/1", 4, 1), gpu_queue.waiting(rival, 4, priority=HIGH)
    decisions = gpu_queue.decide(pending, *others, a=Share(recent_use=0.5), b=share)
    assert gpu_queue.started(decisions) == {"a/j" if keeps_room else rival}


@pytest.mark.parametrize("guaranteed", [4, 8])
def test_a_guarantee_set_after_a_job_began_does_not_stop_it_at_a_resize(guaranteed):
    resizing = gpu_queue.waiting("a/j", 4, keeps_its_room=True, is_making_room=True)
    other = gpu_queue.running("c/1", 4, preemptible=False)
    decisions = gpu_queue.decide(resizing, other, b=gpu_queue.guarantee(guaranteed))
    assert gpu_queue.started(decisions) == {"a/j"}


def test_the_controller_holds_a_job_to_the_limits_on_priority_and_grace():
    manifest = job("j", priority="high", terminationGracePeriodSeconds=601)
    cached = validate_job(TrainingJob.read(manifest), LIMITS)
    assert "spec.priority" in cached.limit_violations and "spec.termination" in cached.limit_violations
    assert (cached.spec.priority, cached.spec.grace_seconds) == (Priority.NORMAL, 600)


def test_a_limit_below_the_default_grace_period_shortens_it_and_refuses_nothing():
    cached = validate_job(TrainingJob.read(job("j")), replace(LIMITS, grace_seconds=10))
    assert (cached.limit_violations, cached.spec.grace_seconds) == ("", 10)


@pytest.mark.parametrize(("grace", "told"), [(30, None), (120, "120")])
def test_torchrun_is_told_of_a_long_grace_period(grace, told):
    spec = make_spec(1, terminationGracePeriodSeconds=grace)
    variables = pod_environment.build(spec, Membership("j", 1, 0), Member("trainer", 0), 1, "dc")
    assert {each.name: each.value for each in variables}.get("TORCH_ELASTIC_SHUTDOWN_TIMEOUT") == told
