"""What new limits would hold against a job, and reading the usage of many namespaces."""

import asyncio
import time

import pytest

from paddle_core import job_status, limits
from paddle_core.training_job import TrainingJob
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import limits_effect
from tests.support.jobs import job

TRAINER = {"min-instance": 2, "max-instance": 4, "resources": {"limits": {"nvidia.com/gpu": 2}}}
RULE = "{message: no latest, action: %s, schema: {properties: {spec: {properties: {image: {const: x}}}}}}"


def review(old, new):
    started = job_status.format_time(time.time() - 7200)
    attempt = {"trainers": 2, "pservers": 0, "admitTime": started, "startTime": started}
    status = {"phase": "Running", "current": attempt, "image": "started:1"}
    running = TrainingJob.read(job("a", trainer=TRAINER, status=status, metadata={"namespace": "ann"}))
    before, after = (limits.parse(f"format: 1\ndefault: {{{text}}}").default for text in (old, new))
    return [
        (each.action, each.field, each.message) for each in limits_effect.review_job(running, before, after)
    ]


@pytest.mark.parametrize(
    ("new", "action", "field", "words"),
    [
        ("job: {trainers: 3}", "deny", "spec.trainer.max-instance", "limit of 3"),
        ("job: {runSeconds: 3600}", "deny", "", "longer than the limit"),
        ("job: {images: [new], defaultImage: new}", "deny", "spec.image", "started:1"),
        ("quota: {gpus: 3}", "deny", "", "quota.gpus is 3, and the job needs 4 to start"),
        (f"job: {{rules: [{RULE % 'deny'}]}}", "deny", "spec.image", "no latest"),
        (f"job: {{rules: [{RULE % 'warn'}]}}", "warn", "spec.image", "no latest"),
    ],
)
def test_a_running_job_is_held_against_each_kind_of_limit(new, action, field, words):
    [found] = review("", new)
    assert found[:2] == (action, field)
    assert words in found[2]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", "job: {trainers: 4, runSeconds: 86400}, quota: {gpus: 4}"),
        ("job: {trainers: 3}", "job: {trainers: 3, pservers: 1}"),
        ("quota: {gpus: 3}", "quota: {gpus: 3, pods: 9}"),
    ],
)
def test_a_limit_that_the_job_meets_or_was_already_over_is_not_reported(old, new):
    assert review(old, new) == []


async def test_a_namespace_that_cannot_be_read_is_named_and_the_rest_are_kept():
    async def read(namespace):
        if namespace == "broken":
            raise Refusal(503, "the storage does not answer")
        return {"storage": 1}

    excess, deadline = limits_effect.Excess(), asyncio.get_running_loop().time() + 60
    assert await limits_effect._read_each(["broken", "ann"], read, deadline, "files", excess) == {
        "ann": {"storage": 1}
    }
    assert excess.warnings == ["the files of broken were not checked: the storage does not answer"]


async def test_reading_stops_at_the_deadline_and_says_so():
    excess = limits_effect.Excess()
    assert await limits_effect._read_each(["ann"], lambda _: asyncio.Event().wait(), 0, "files", excess) == {}
    assert excess.warnings == ["the files of ann were not checked: reading stops after 30 s"]
