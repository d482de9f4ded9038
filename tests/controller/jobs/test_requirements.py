"""What the controller does for a job with requirements."""

import dataclasses
import json
from dataclasses import replace

from paddle_controller.jobs import pod_builder
from paddle_controller.jobs.observed import Membership
from paddle_controller.jobs.pod_state import Exit, Member
from paddle_controller.jobs.state_machine import next_step
from paddle_core import job_folders, job_status
from paddle_core.job_status import Phase, Reason
from paddle_core.training_job import TrainingJob
from paddle_requirements import INSTALL_SECONDS
from tests.controller.base.test_volumes import settings_for
from tests.controller.jobs.observed_jobs import (
    NOW,
    admitted,
    exited_pod,
    make_spec,
    new_pod,
    running,
    running_pod,
)
from tests.support.jobs import job

SETTINGS = dataclasses.replace(settings_for("hostpath:///srv"), package_index="https://me:s3cret@h/simple")
LAST_LINES = "ERROR: No matching distribution\n[paddlecloud] install failed: No matching distribution"
FAILED = replace(exited_pod("trainer-0", 125), exit=Exit(125, "Error", "", LAST_LINES))


def test_a_failed_install_ends_the_job_although_it_has_retries_left():
    status = next_step(running(make_spec(1, requirements="r.txt", backoffLimit=5), FAILED)).status
    assert (status.phase, status.reason, status.retries) == (Phase.FAILED, Reason.INSTALL_FAILED, 0)
    assert status.message == "trainer-0 could not install r.txt: No matching distribution."
    assert status.last_failure.last_lines == LAST_LINES


def test_a_job_without_requirements_that_prints_the_same_is_retried():
    assert next_step(running(make_spec(1, backoffLimit=5), FAILED)).status.phase == Phase.RESTARTING


def test_a_pservers_install_does_not_count_against_the_start_deadline():
    spec = make_spec(1, 1, requirements="r.txt", startDeadlineSeconds=60)
    pods = running_pod("pserver-0", peers="some"), running_pod("trainer-0")
    status = next_step(admitted(spec, *pods, now=NOW + 100)).status
    assert status.reason == Reason.STARTING and "may still be installing r.txt" in status.message
    for observed in (
        admitted(spec, *pods, now=NOW + 100 + INSTALL_SECONDS),
        admitted(spec, pods[0], new_pod("trainer-0", node="n"), now=NOW + 100),
    ):
        assert next_step(observed).status.current.ending.reason == Reason.START_DEADLINE_EXCEEDED


def test_the_index_is_in_the_library_of_a_job_that_needs_it_and_never_in_a_pod():
    spec = make_spec(1, requirements="r.txt")
    assert pod_builder.build_library(spec, SETTINGS)["data"] == {"package-index": SETTINGS.package_index}
    assert pod_builder.build_library(make_spec(1), SETTINGS)["data"] == {}
    pod = pod_builder.build_pod(spec, Membership("j", 1, 0), Member("trainer", 0), 1, SETTINGS)
    assert "s3cret" not in json.dumps(pod)


def test_the_cache_counts_as_in_use_while_a_job_with_requirements_has_pods():
    def describe_users(**spec):
        manifest = job("j", metadata={"namespace": "al", "generation": 1}, **spec)
        manifest["status"] = job_status.write(running(make_spec()).status, manifest, NOW)
        return job_folders.describe_jobs_using("/pfs/dc/home/al/.cache", [TrainingJob.read(manifest)], "dc")

    assert (describe_users(requirements="r.txt"), describe_users()) == ("the unfinished job j (Running)", "")
