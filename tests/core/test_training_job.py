"""The typed model of a stored job."""

import subprocess
import sys

from paddle_core.job_status import Phase, Status
from paddle_core.training_job import TrainingJob
from tests.support.jobs import job

METADATA = {
    "namespace": "al",
    "uid": "u",
    "resourceVersion": "7",
    "creationTimestamp": "1970-01-01T00:01:00Z",
}


def test_a_new_job_has_its_metadata_its_defaults_and_an_empty_status():
    stored = TrainingJob.read(job("j", metadata=METADATA))
    assert (stored.name, stored.namespace, stored.resource_version, stored.created) == ("j", "al", "7", 60)
    assert (stored.status, stored.deleting, stored.problems) == (Status(), False, ())
    assert (stored.spec.port, stored.spec.uid) == (7164, "u")


def test_an_invalid_job_can_be_listed_and_says_why_it_has_no_spec():
    stored = TrainingJob.read({"metadata": {"name": "j", **METADATA}, "status": {"phase": "Failed"}})
    assert (stored.name, stored.status.phase, stored.spec) == ("j", Phase.FAILED, None)
    assert [problem.field for problem in stored.problems] == ["spec"]


def test_the_model_imports_nothing_slow():
    program = "import sys, paddle_core.training_job; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert not {"jsonschema", "yaml", "aiohttp", "paddle_core.kube"} & set(imported.stdout.split())
