"""What the controller makes of a job that was stored past the proxy, or under other limits."""

from dataclasses import replace

import pytest

from paddle_controller.jobs.job_informer import validate_job
from paddle_core import limits
from paddle_core.training_job import TrainingJob
from tests.support.jobs import job

LIMITS = replace(limits.parse(limits.shipped_text()).default.job, trainers=2)


def validate(name="j", **spec):
    return validate_job(TrainingJob.read(job(name, metadata={"namespace": "al", "uid": "u"}, **spec)), LIMITS)


def test_an_invalid_job_has_no_spec_and_says_why():
    cached = validate("dotted.name", trainer={"max-instance": 3})
    assert (cached.spec, cached.limit_violations) == (None, "")
    assert cached.validation_errors.startswith("metadata.name")


@pytest.mark.parametrize(
    ("spec", "violation", "pods_forbidden"),
    [
        ({}, "", False),
        ({"trainer": {"max-instance": 3}}, "spec.trainer.max-instance", False),
        ({"tolerations": [{"key": "control-plane"}]}, "spec.tolerations[0].key", True),
    ],
)
def test_only_a_limit_other_than_the_trainer_count_forbids_more_pods(spec, violation, pods_forbidden):
    cached = validate(**spec)
    assert (cached.spec.name, cached.validation_errors) == ("j", "")
    assert (cached.limit_violations.partition(":")[0], cached.pods_forbidden) == (violation, pods_forbidden)
