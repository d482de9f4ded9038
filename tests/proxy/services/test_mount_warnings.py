"""What the policy's reports say of `job.mounts`."""

from paddle_core import limits
from paddle_core.training_job import TrainingJob
from paddle_proxy.services import limits_effect, mount_warnings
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
