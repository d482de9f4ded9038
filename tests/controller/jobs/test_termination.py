"""Why a pod ended, from the statuses that a kubelet writes to what becomes of the job."""

from dataclasses import replace

import pytest

from paddle_controller.jobs import pod_state, termination
from paddle_controller.jobs.state_machine import is_schedulable, next_step
from paddle_core import names
from paddle_core.job_status import Attempt, format_time
from tests.controller.jobs import kubelet_statuses as kubelet
from tests.controller.jobs.kubelet_statuses import RUNNING, crashed, disruption, exited, status
from tests.controller.jobs.observed_jobs import NOW, admitted, make_spec, running

DEFAULT, TOLERANT = make_spec(), make_spec(backoffLimit=2)
LIVE = make_spec(2, resizePolicy="Live", trainer={"max-instance": 3})
UP, CRASHED = status(RUNNING), status(crashed(), "Failed")
NO_DNS = status(
    exited(125, "[paddlecloud] DNS failure: j-trainer-0.j did not resolve to fd00::1 within 120 s\n"),
    "Failed",
)


def pod(rank, written, released=True, deleted=False):
    labels = {names.ROLE_LABEL: "trainer", names.RANK_LABEL: str(rank), names.ATTEMPT_LABEL: "1"}
    metadata = {
        "name": f"j-trainer-{rank}",
        "uid": str(rank),
        "labels": labels,
        "annotations": {pod_state.PEERS_ANNOTATION: "a=b\n120"} if released else {},
        "ownerReferences": [{"uid": "u"}],
        "creationTimestamp": format_time(NOW),
    } | ({"deletionTimestamp": format_time(NOW + 30)} if deleted else {})
    spec = {"nodeName": "gpu-1", "containers": [{"name": "main"}]}
    return pod_state.read({"metadata": metadata, "spec": spec, "status": written})


def later(observed, seconds, *pods, **fields):
    """The job after its next step, `seconds` on, when its pods are these."""
    return replace(
        observed, status=next_step(observed).status, now=observed.now + seconds, pods=pods, **fields
    )


def outcome(observed):
    result = next_step(observed).status
    ending = result.current.ending if result.current else result
    return ending and (ending.phase, ending.reason, result.retries, result.last_failure is not None)


def message(observed):
    return next_step(observed).status.message.removeprefix("Stopping its pods. ")


def ranks(pods):
    return [one.member.rank for one in pods]


FREE_RESTART = "Restarting", "PodLost", 0, False
BLAMED = "Failed", "PodFailed", 0, True


@pytest.mark.parametrize(
    "written",
    [
        kubelet.DISK_PRESSURE,
        status(exited(137, reason="ContainerStatusUnknown")) | kubelet.DISK_PRESSURE,
        kubelet.refused("OutOfcpu", "Node didn't have enough resource: cpu"),
        kubelet.refused("UnexpectedAdmissionError", "Allocate failed due to no healthy devices present"),
        kubelet.refused("NodeAffinity", "Predicate NodeAffinity failed"),
        kubelet.refused("NodeShutdown", "Pod was rejected as the node is shutting down."),
    ],
)
@pytest.mark.parametrize("spec", [DEFAULT, make_spec(fault_tolerant=False)])
def test_a_refused_pod_sends_its_job_back_to_waiting_after_a_pause(written, spec):
    observed = admitted(spec, pod(0, UP, released=False), pod(1, written, released=False))
    assert outcome(observed) == ("Pending", "PodLost", 0, False)
    assert f"trainer-1 was refused by the node gpu-1 ({written['reason']}: " in message(observed)
    assert next_step(observed).archive_logs == ()
    gone = later(observed, 0)
    assert (is_schedulable(later(gone, 29)), is_schedulable(later(gone, 30))) == (False, True)


def test_a_refused_replacement_is_made_again_only_after_a_pause():
    observed = running(LIVE, pod(0, UP), pod(1, kubelet.DISK_PRESSURE, released=False))
    assert ranks(next_step(observed).delete) == [1]
    assert next_step(later(observed, 29, pod(0, UP))).create == ()
    assert [member.rank for member in next_step(later(observed, 30, pod(0, UP))).create] == [1]


def test_a_job_that_keeps_losing_pods_at_once_restarts_ever_more_slowly():
    def pause(attempt, seconds):
        observed = running(DEFAULT, status={"attempt": attempt}, now=NOW + seconds)
        return max(0, next_step(observed).status.not_before - observed.now)

    assert [pause(1, 5), pause(5, 5), pause(500, 5), pause(500, 600)] == [0, 4, 30, 0]


@pytest.mark.parametrize(
    "lost",
    [
        pod(1, status(RUNNING, conditions=disruption("EvictionByEvictionAPI")), deleted=True),
        pod(1, status(RUNNING, conditions=disruption("PreemptionByScheduler")), deleted=True),
        pod(1, status(RUNNING, conditions=disruption("DeletionByTaintManager")), deleted=True),
        pod(1, status(RUNNING, "Failed", conditions=disruption("DeletionByPodGC"))),
        pod(1, UP, deleted=True),
        pod(1, kubelet.SHUT_DOWN),
        pod(1, kubelet.stopped_by_kubelet("Preempting", "Preempted in order to admit critical pod")),
        pod(1, kubelet.stopped_by_kubelet("Evicted", kubelet.LOW_ON_MEMORY)),
        pod(1, status(exited(137), "Failed", reason="Evicted", message=kubelet.LOW_ON_MEMORY)),
        pod(1, status(exited(255, reason="Unknown"), "Failed")),
    ],
)
def test_a_lost_pod_and_the_peer_that_it_brings_down_cost_a_default_job_nothing(lost):
    assert outcome(running(DEFAULT, pod(0, CRASHED), lost)) == FREE_RESTART
    opted_out = running(make_spec(fault_tolerant=False), pod(0, CRASHED), lost)
    assert outcome(opted_out) == ("Failed", "PodLost", 0, False)


@pytest.mark.parametrize(
    ("text", "is_own"),
    [
        ('Usage of EmptyDir volume "shm" exceeds the limit "1Gi". ', True),
        ("Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. ", True),
        ('Container main exceeded its local ephemeral storage limit "1Gi". ', True),
        ('Container istio-proxy exceeded its local ephemeral storage limit "1Gi". ', False),
    ],
)
def test_only_a_pod_that_outgrew_its_own_storage_is_the_users_fault(text, is_own):
    observed = running(make_spec(1), pod(0, status(exited(137), "Failed", reason="Evicted", message=text)))
    assert outcome(observed) == (BLAMED if is_own else FREE_RESTART)
    assert ("used more storage than it may" in message(observed)) is is_own


@pytest.mark.parametrize("code", [143, 137])
@pytest.mark.parametrize("sidecar", [None, RUNNING])
def test_a_stopped_container_is_not_judged_before_its_kubelet_gives_the_reason(code, sidecar):
    pods = pod(0, CRASHED), pod(1, status(exited(code), sidecar=sidecar))
    waiting = later(running(DEFAULT, *pods), 60, *pods)
    assert (outcome(waiting), next_step(waiting).delete) == (None, ())
    assert outcome(later(waiting, 1, pods[0], pod(1, kubelet.SHUT_DOWN))) == FREE_RESTART
    assert outcome(later(waiting, 1, pods[0], pod(1, status(exited(code), "Failed")))) == BLAMED
    # With no sidecar, only a dead node leaves such a pod unfinished.
    overdue = replace(waiting, now=next_step(waiting).wake_at)
    assert outcome(overdue) == (BLAMED if sidecar else FREE_RESTART)


@pytest.mark.parametrize("spec", [DEFAULT, TOLERANT])
@pytest.mark.parametrize("written", [kubelet.SHUT_DOWN, kubelet.SILENT])
@pytest.mark.parametrize("is_gone", [False, True])
def test_a_peers_crash_is_forgiven_when_the_loss_shows_only_later(spec, written, is_gone):
    pods = pod(0, CRASHED), pod(1, UP)
    blamed = later(running(spec, *pods), 3, *pods)
    assert outcome(blamed)[1] == "PodFailed"
    lost = pod(1, written, deleted=True)
    news = later(blamed, 50, last_disrupted=lost) if is_gone else later(blamed, 50, pods[0], lost)
    assert outcome(news) == FREE_RESTART
    assert message(news).startswith("trainer-1 ")
    assert outcome(later(news, 1)) == FREE_RESTART


@pytest.mark.parametrize(
    "written",
    [
        status(exited(143), "Failed"),
        status(exited(137, reason="ContainerStatusUnknown"), "Failed"),
        status(
            RUNNING, conditions=[{"type": kind, "status": "False"} for kind in ("Ready", "ContainersReady")]
        ),
    ],
)
def test_a_crash_is_not_forgiven_for_what_the_controller_itself_stopped(written):
    pods = pod(0, CRASHED), pod(1, UP)
    blamed = later(running(DEFAULT, *pods), 3, *pods)
    assert outcome(later(blamed, 5, pods[0], pod(1, written, deleted=True))) == BLAMED


@pytest.mark.parametrize(
    ("state", "phase"),
    [
        (exited(0), "Succeeded"),
        (crashed(), "Failed"),
        (crashed(code=137), "Failed"),
        (exited(137, reason="OOMKilled"), "Failed"),
    ],
)
def test_a_sidecar_neither_hides_the_end_of_a_job_nor_keeps_its_room(state, phase):
    observed = running(make_spec(1), pod(0, status(state, sidecar=RUNNING)))
    step = next_step(observed)
    assert (ranks(step.archive_logs), ranks(step.delete)) == ([0], [0])
    assert next_step(later(observed, 1)).status.phase == phase


def test_a_trainer_that_finishes_early_gives_up_its_room_in_spite_of_a_sidecar():
    done, busy = status(exited(0), sidecar=RUNNING), pod(1, status(RUNNING, sidecar=RUNNING))
    observed = running(DEFAULT, pod(0, done), busy)
    step = next_step(observed)
    assert (ranks(step.archive_logs), ranks(step.delete), step.status.trainers) == ([0], [0], 1)
    last = later(observed, 1, pod(0, done, deleted=True), pod(1, done))
    assert (outcome(last)[0], ranks(next_step(last).archive_logs)) == ("Succeeded", [1])


def test_a_pod_with_no_sidecar_is_kept_for_its_log_although_its_phase_lags():
    step = next_step(running(make_spec(1), pod(0, status(exited(0)))))
    assert (step.status.phase, step.delete) == ("Succeeded", ())


def test_an_injected_init_container_that_fails_is_named_and_costs_nothing():
    init = [{"name": "istio-init", "state": exited(1)}]
    written = status({"waiting": {"reason": "PodInitializing"}}, "Failed", initContainerStatuses=init)
    observed = admitted(make_spec(1), pod(0, written, released=False))
    assert outcome(observed) == ("Pending", "PodLost", 0, False)
    assert "istio-init, a container that the cluster added" in message(observed)


@pytest.mark.parametrize("spec", [DEFAULT, TOLERANT])
def test_a_name_that_does_not_resolve_fails_the_job_with_no_retry(spec):
    observed = running(spec, pod(0, NO_DNS), pod(1, NO_DNS))
    assert outcome(observed)[:3] == ("Failed", "DnsFailed", 0)
    assert "the cluster's DNS: j-trainer-0.j did not resolve to fd00::1 within 120 s" in message(observed)


def test_a_live_job_goes_on_without_an_extra_that_has_no_dns():
    current = {"current": Attempt(3, 0, NOW, NOW)}
    step = next_step(running(LIVE, pod(0, UP), pod(1, UP), pod(2, NO_DNS), status=current))
    assert (step.status.phase, step.status.retries, ranks(step.delete)) == ("Running", 0, [2])
    assert "the cluster's DNS" in step.events[0].message


@pytest.mark.parametrize(("deadline", "elapsed", "seconds"), [(1800, 5, 121), (60, 20, 30), (60, 59, 5)])
def test_the_lookups_end_before_the_start_deadline(deadline, elapsed, seconds):
    spec = make_spec(startDeadlineSeconds=deadline)
    observed = admitted(spec, now=NOW + elapsed)
    assert termination.lookup_seconds(observed, spec, pod(0, UP), "a=1 b=2") == seconds
