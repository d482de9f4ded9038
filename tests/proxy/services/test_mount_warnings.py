"""What the policy's reports say of `job.mounts`."""

import pytest

from paddle_core import limits
from paddle_core.training_job import TrainingJob
from paddle_proxy.services import limits_effect, mount_warnings
from tests.support import policies
from tests.support.jobs import job

BEFORE = limits.parse("format: 1\nnamespaces: {al: {job: {mounts: [vision]}}, bo: {quota: {gpus: 1}}}")
AFTER = limits.parse("format: 1\ndefault: {job: {mounts: [data]}}\nnamespaces: {bo: {quota: {gpus: 1}}}")


def test_each_home_that_is_opened_or_closed_is_named():
    assert mount_warnings.describe_changes(BEFORE, AFTER) == [
        "by default, jobs could read every file of data, whatever the rules on files say",
        "jobs in al could read every file of data, whatever the rules on files say",
        "jobs in al could no longer mount vision, and the running ones that do would be stopped",
    ]
    assert mount_warnings.describe_changes(BEFORE, BEFORE) == []


def test_a_name_that_no_tenant_has_brings_a_warning():
    (warning,) = mount_warnings.find_unknown_homes(BEFORE, {"al"}.__contains__)
    assert '"vision", which is no user or team' in warning
    assert mount_warnings.find_unknown_homes(BEFORE, {"vision"}.__contains__) == []


def test_a_job_that_would_lose_a_home_is_listed():
    reader = TrainingJob.read(job("j", metadata={"namespace": "al"}, mounts=["vision"]))
    (excess,) = limits_effect.review_job(reader, BEFORE.of("al"), AFTER.of("al"))
    assert (excess.action, excess.field) == ("deny", "spec.mounts[0]")


@pytest.mark.heavy
def test_the_report_and_the_answer_to_a_change_carry_the_warnings(admin, before, tmp_path):
    (draft := tmp_path / "limits.yaml").write_text("format: 1\ndefault: {job: {mounts: [alice, nobody]}}")
    report = admin.paddlectl("admin", "policy", "diff", "-f", draft, "--effect", check=False)
    assert "could read every file of alice, nobody" in report.stdout + report.stderr
    answer = admin.request("PUT", policies.PATH, {"files": {"limits.yaml": draft.read_text()}, "force": True})
    assert ['"nobody"' in warning["message"] for warning in answer.json["warnings"]] == [True]
