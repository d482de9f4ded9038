"""What each framework asks of a job's other fields."""

import pytest

from paddle_core import frameworks, schemas, validation
from tests.support.jobs import job

ONE, TWO = {"min-instance": 1, "max-instance": None}, {"min-instance": 2, "max-instance": None}


def test_the_schema_allows_exactly_the_known_frameworks():
    fields = schemas.load("trainingjob")["properties"]["spec"]["properties"]
    assert tuple(fields["framework"]["enum"]) == frameworks.NAMES


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"framework": "lightning", "pserver": ONE}, "spec.pserver"),
        ({"framework": "tensorflow-ps", "trainer": TWO, "pserver": ONE}, None),
        ({"framework": "tensorflow-ps", "trainer": TWO}, "spec.pserver"),
        ({"framework": "tensorflow-ps", "trainer": ONE, "pserver": ONE}, "spec.trainer.min-instance"),
        ({"framework": "tensorflow-ps", "trainer": TWO, "pserver": ONE, "resizePolicy": "Live"},
         "spec.resizePolicy"),
        ({"framework": "tensorflow", "trainer": ONE, "pserver": ONE, "resizePolicy": "Live"}, None),
    ],
)  # fmt: skip
def test_a_field_that_contradicts_the_framework_is_refused(spec, field):
    assert [".".join(one.path) for one in validation.check(job("a", **spec))] == ([field] if field else [])


def gpu_job(framework, entrypoint, gpus=2):
    trainer = {"entrypoint": entrypoint, "resources": {"limits": {"nvidia.com/gpu": gpus}}}
    return job("a", framework=framework, trainer=trainer)


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (job("a", framework="tensorflow", pserver=ONE), "tensorflow-ps"),
        (job("a", framework="tensorflow"), None),
        (gpu_job("pytorch", "python train.py"), "the framework lightning"),
        (gpu_job("pytorch", "python train.py", 1), None),
        (gpu_job("pytorch", "python train.py", "many"), None),
        (gpu_job("pytorch", "python -m torch.distributed.run train.py"), None),
        (gpu_job("pytorch", "python prepare.py && bash run.sh"), None),
        (gpu_job("lightning", "python train.py"), None),
    ],
)
def test_a_job_that_its_framework_may_hang_in_is_warned_of(manifest, words):
    assert [words in one.message for one in validation.warnings(manifest)] == ([True] if words else [])
