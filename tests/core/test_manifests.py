"""Files of manifests, and the line and column of each fault in them."""

import json

import pytest

from paddle_core import manifests, validation
from paddle_core.problems import InputError
from tests.support.jobs import job

TEXT = """\
apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata:
  name: mnist
spec:
  env:
    - name: EPOCHS
      value: 3
  trainer:
    min-instanse: 2
    resources:
      limits: {cpu: 1Gi, memory: 600m}
"""
FAULTS = [
    (8, 7, "spec.env[0].value"),
    (9, 3, "spec.trainer.entrypoint"),
    (10, 5, "spec.trainer.min-instanse"),
    (12, 16, "spec.trainer.resources.limits.cpu"),
    (12, 26, "spec.trainer.resources.limits.memory"),
]


def located(data):
    return [item.locate(problem) for item in manifests.read(data) for problem in validation.check(item.value)]


def as_list(kind):
    return f"kind: {kind}\nitems:\n-\n" + "".join(f"  {line}\n" for line in TEXT.splitlines())


@pytest.mark.parametrize(
    ("data", "down", "right"),
    [
        (TEXT.encode(), 0, 0),
        (TEXT.replace("\n", "\r\n").encode("utf-8-sig"), 0, 0),
        (TEXT.encode("utf-16"), 0, 0),
        (f"---\n{json.dumps(job('a'))}\n---\n# A comment.\n{TEXT}---\n".encode(), 4, 0),
        (as_list("List").encode(), 3, 2),
        (as_list("TrainingJobList").encode(), 3, 2),
    ],
    ids=["plain", "windows", "utf-16", "second document", "list", "typed list"],
)
def test_each_fault_is_placed_at_its_field_or_at_the_parent_that_lacks_it(data, down, right):
    found = sorted((problem.line, problem.column, problem.field) for problem in located(data))
    assert found == [(line + down, column + right, field) for line, column, field in FAULTS]


def test_a_fault_reads_as_file_line_column_field_and_cure():
    assert 'job.yaml:10:5: spec.trainer.min-instanse: unknown field; did you mean "min-instance"?' in [
        problem.describe("job.yaml") for problem in located(TEXT.encode())
    ]


@pytest.mark.parametrize(
    "text", ["kind: Trainingjob", "kind: TrainJob", "spec: {}", "kind: 3", "[1]", "words"]
)
def test_a_manifest_that_may_be_meant_as_a_job_is_checked_as_one(text):
    (item,) = manifests.read(text.encode())
    assert item.is_job
    assert item.metadata == {}


@pytest.mark.parametrize("kind", ["Pod", "Job", "CronJob", "PodGroup", "TFJob"])
def test_another_kind_is_named_at_its_line(kind):
    (item,) = manifests.read(f"apiVersion: v1\nkind: {kind}\n".encode())
    assert not item.is_job
    assert item.wrong_kind().describe().startswith(f'2:1: kind: users may not create a "{kind}"')


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("", 0),
        ("# Nothing.\n---\n", 0),
        ("kind: List\nitems: []", 0),
        (f"kind: List\nitems: {[{}] * 201}", 201),
    ],
    ids=["empty", "comments", "empty list", "long list"],
)
def test_a_file_with_no_manifest_or_too_many_is_refused(text, count):
    with pytest.raises(InputError, match=f"this one holds {count}$"):
        manifests.read(text.encode())


def test_a_name_may_be_used_once_in_each_namespace():
    items = manifests.read("\n".join([json.dumps(job("a"))] * 3).encode())
    (problem,) = manifests.repeats(items, ["alice", "team", "alice"])
    assert (problem.line, problem.message) == (3, '"a" is used twice')
