"""The values of `spec.framework`, and what each asks of a job's other fields. No I/O."""

from collections.abc import Iterator
from typing import Any

from paddle_core import job_spec, launchers
from paddle_core.job_spec import JobSpec
from paddle_core.problems import Problem

PADDLE = "paddle"
PYTORCH = "pytorch"
# Lightning starts a pod's processes only if LOCAL_RANK is unset, and plain PyTorch scripts need it set.
LIGHTNING = "lightning"
TENSORFLOW = "tensorflow"
# This is for ParameterServerStrategy: trainer 0 is the chief, and the job ends when it does.
TENSORFLOW_PS = "tensorflow-ps"
CHIEF_RANK = 0

NAMES = (PADDLE, PYTORCH, LIGHTNING, TENSORFLOW, TENSORFLOW_PS)
BUILT_ON_PYTORCH = (PYTORCH, LIGHTNING)


def check(spec: dict[str, Any]) -> Iterator[Problem]:
    """List the fields that contradict the job's framework. `spec` has passed the schema."""
    framework, pservers = spec.get("framework"), job_spec.count_pservers(spec)
    if framework in BUILT_ON_PYTORCH and pservers:
        yield Problem(("spec", "pserver"), "a PyTorch job has no parameter servers; remove this field")
    if spec.get("resizePolicy") == job_spec.ResizePolicy.ELASTIC and framework != PYTORCH:
        message = f"Elastic needs torchrun and the framework {PYTORCH}; set that framework, or use Restart"
        yield Problem(("spec", "resizePolicy"), message)
    if framework != TENSORFLOW_PS:
        return
    if not pservers:
        yield Problem(("spec", "pserver"), f"a {TENSORFLOW_PS} job needs at least 1 parameter server")
    if job_spec.instance_range(spec.get("trainer", {}))[0] < 2:
        message = f"a {TENSORFLOW_PS} job needs at least 2 trainers: the chief and a worker"
        yield Problem(("spec", "trainer", "min-instance"), message)
    if spec.get("resizePolicy") == "Live":
        message = f"a {TENSORFLOW_PS} job's chief needs all of its workers from the start; use Restart"
        yield Problem(("spec", "resizePolicy"), message)


def warnings(spec: JobSpec) -> Iterator[Problem]:
    """Warn of a valid job that its framework is likely to hang in, or to leave GPUs idle in."""
    if spec.framework == TENSORFLOW and spec.pservers:
        message = (
            f"gives the job no chief; for ParameterServerStrategy use {TENSORFLOW_PS},"
            " and for MultiWorkerMirroredStrategy give the job no parameter servers"
        )
        yield Problem(("spec", "framework"), message)
    gpus = spec.trainer.requests.accelerators
    if spec.framework == PYTORCH and gpus > 1 and launchers.is_plain_python(spec.trainer.entrypoint):
        message = (
            f"starts one process for a trainer's {gpus} GPUs; for one on each GPU use torchrun,"
            f" or for a Lightning script the framework {LIGHTNING}"
        )
        yield Problem(("spec", "trainer", "entrypoint"), message)
