"""What `doctor --job` concludes from its pods' reports."""

import pytest

from paddle_core.problems import RULE_REASON
from paddle_core.training_job import TrainingJob
from paddlecloud.errors import RefusedWithCauses
from paddlectl.cluster import job_verdicts
from paddlectl.cluster.probe_jobs import NoReport, Report, parse_reports

SOUND = {"peer": "yes", "stranger": "no", "write": "yes", "read-peer": "yes", "read-proxy": "yes"}


def pair(**second):
    """A sound pod, and one with these answers."""
    answers = SOUND | {step.replace("_", "-"): answer for step, answer in second.items()}
    return [{step: Report(answer) for step, answer in pod.items()} for pod in (SOUND, answers)]


def stopped(**status):
    metadata = {"name": "pair", "namespace": "a", "uid": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    return NoReport("it stopped", TrainingJob.read({"metadata": metadata, "status": status}))


def test_only_whole_lines_of_the_probe_are_read():
    log = "noise\ndoctor: listener yes\ndoctor: listener no timed out\nmore\ndoctor: gpu yes unfinis"
    assert parse_reports(log) == {"listener": Report("no", "timed out", 2)}


@pytest.mark.parametrize(
    ("pods", "listener", "status"),
    [
        (pair(), "yes", "ok"),
        (pair(stranger="yes"), "yes", "fail"),
        (pair(stranger="yes"), None, "fail"),
        (pair(), "no", "warn"),
        (pair(), None, "warn"),
        (pair(peer="no"), "yes", "warn"),
        (pair(peer="unable", stranger="unable"), "yes", "warn"),
    ],
)
def test_an_unanswered_call_is_isolation_only_beside_answered_ones(pods, listener, status):
    found = job_verdicts.judge_isolation(pods, {"listener": Report(listener)} if listener else {})
    assert found.status == status and found.message.startswith("not checked") == (status == "warn")


@pytest.mark.parametrize(("answer", "status"), [("yes", "ok"), ("no", "fail"), ("unable", "warn")])
def test_both_pods_must_reach_each_other_by_name(answer, status):
    assert job_verdicts.judge_peers(pair(peer=answer)).status == status


@pytest.mark.parametrize(
    ("pods", "unseen", "words"),
    [
        (pair(write="no"), [1], "pod 1 cannot write"),
        (pair(read_peer="no"), [], "pod 1 does not see the other pod's"),
        (pair(read_proxy="no"), [], "pod 1 does not see the file that the proxy"),
        (pair(), [0], "the proxy does not see"),
    ],
)
def test_a_volume_that_is_not_shared_fails(pods, unseen, words):
    found = job_verdicts.judge_volume(pods, unseen, 2)
    assert found.status == "fail" and words in found.message


def test_a_volume_that_was_tried_on_one_node_says_so():
    assert "one node" in job_verdicts.judge_volume(pair(), [], 1).message
    assert "one node" not in job_verdicts.judge_volume(pair(), [], 2).message


def test_a_job_that_dns_stopped_fails_that_check():
    found = job_verdicts.judge_stopped_job(stopped(phase="Failed", reason="DnsFailed"))
    assert found["job-dns"].status == "fail" and "PADDLE_DNS" in found["job-dns"].fix
    assert job_verdicts.judge_stopped_job(stopped(phase="Failed", reason="PodFailed")).keys() == {"job"}


def test_busy_gpus_are_neither_a_pass_nor_a_failure():
    waiting = job_verdicts.judge_stopped_gpu_job(stopped(phase="Pending", reason="WaitingForNodes"))
    assert waiting.status == "warn" and waiting.message.startswith("not checked")
    assert job_verdicts.judge_stopped_gpu_job(stopped(phase="Failed")).status == "fail"


@pytest.mark.parametrize(
    ("reason", "fix"), [(RULE_REASON, "meet the rule"), ("FieldValueInvalid", "default limits")]
)
def test_a_job_that_a_rule_refuses_has_a_fix_of_its_own(reason, fix):
    refusal = RefusedWithCauses("the job is invalid", 422)
    refusal.causes = [{"reason": reason, "message": "no"}]
    assert fix in job_verdicts.describe_refusal(refusal).fix
