"""Which image a job gets if it names none."""

from dataclasses import replace

import pytest

from paddle_controller.jobs.job_informer import validate_job
from paddle_core import job_images, limits, validation
from paddle_core.job_status import Reason, Status
from paddle_core.training_job import TrainingJob
from tests.support.jobs import job

BUILT_IN = "paddlepaddle/paddlecloud-job"
SHIPPED = limits.parse(limits.shipped_text()).default.job
LIMITS = replace(SHIPPED, default_image="new:2")
ATTEMPT = {"trainers": 1}


def stored(status, image=None):
    return TrainingJob.read(job("j", metadata={"namespace": "al"}, image=image) | {"status": status})


@pytest.mark.parametrize(
    ("status", "image"),
    [
        ({}, "new:2"),
        ({"phase": "Pending", "image": "old:1"}, "new:2"),
        ({"phase": "Suspended", "attempt": 1, "image": "old:1"}, "new:2"),
        ({"phase": "Pending", "current": ATTEMPT, "image": "old:1"}, "old:1"),
        ({"phase": "Running", "current": ATTEMPT, "image": "old:1"}, "old:1"),
        ({"phase": "Restarting", "image": "old:1"}, "old:1"),
        ({"phase": "Running", "current": ATTEMPT}, BUILT_IN),
    ],
)
def test_a_job_follows_the_default_until_it_is_admitted(status, image):
    assert validate_job(stored(status), LIMITS).spec.image == image
    assert validate_job(stored(status, "own:3"), LIMITS).spec.image == "own:3"


def test_with_no_default_a_job_gets_the_built_in_image():
    assert validate_job(stored({}), SHIPPED).spec.image == BUILT_IN


def test_the_allowed_images_are_held_against_the_default():
    manifest = job("j", image=None)
    assert validation.check(manifest, replace(LIMITS, images=("new:*",))) == []
    (problem,) = validation.check(manifest, replace(LIMITS, images=(BUILT_IN,)))
    assert problem.describe().startswith('spec.image: is missing, and the default "new:2" is not allowed')


def test_the_allowed_images_are_held_against_the_image_that_a_running_job_keeps():
    running = stored({"phase": "Running", "current": ATTEMPT, "image": "old:1"})
    assert not validate_job(running, replace(LIMITS, images=("old:*",))).pods_forbidden
    assert validate_job(running, replace(LIMITS, images=("new:*",))).pods_forbidden


def test_only_a_default_is_recorded_and_never_in_an_empty_or_a_final_status():
    queued = Status(reason=Reason.QUEUED, image="old:1")
    assert job_images.record(stored({}), queued, "new:2").image == "new:2"
    assert job_images.record(stored({}, "own:3"), queued, "own:3").image == ""
    assert job_images.record(stored({}), Status(), "new:2") == Status()
    ended = stored({"phase": "Succeeded"})
    assert job_images.record(ended, ended.status, "new:2") == ended.status


@pytest.mark.parametrize(
    ("status", "image", "shown"),
    [
        ({"image": "old:1"}, "own:3", "own:3"),
        ({"image": "old:1"}, None, "old:1 (the default)"),
        ({"phase": "Succeeded", "attempt": 1}, None, f"{BUILT_IN} (the default)"),
        ({}, None, "the namespace's default"),
    ],
)
def test_users_are_shown_the_image_that_runs(status, image, shown):
    assert job_images.describe(stored(status, image)) == shown
