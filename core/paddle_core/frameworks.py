"""The values of `spec.framework`, and what each asks of a job's other fields. No I/O."""

import re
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

# torchrun's options, and their variables, that would replace what an Elastic job sets.
_RENDEZVOUS_OPTION = re.compile(
    r"--(standalone|rdzv[-_](backend|endpoint|id)|max[-_]restarts|local[-_]addr)\b"
    r"|--nnodes[= ]+1(:1)?(?![\w:])"
)
_RENDEZVOUS_VARIABLE = re.compile(r"PET_(STANDALONE|RDZV_(BACKEND|ENDPOINT|ID)|MAX_RESTARTS|LOCAL_ADDR)")
_TORCHRUN = re.compile(r"torchrun|torch\.distributed\.(run|launch)")


def check(spec: dict[str, Any]) -> Iterator[Problem]:
    """List the fields that contradict the job's framework. `spec` has passed the schema."""
    framework, pservers = spec.get("framework"), job_spec.count_pservers(spec)
    if framework in BUILT_ON_PYTORCH and pservers:
        yield Problem(("spec", "pserver"), "a PyTorch job has no parameter servers; remove this field")
    if spec.get("resizePolicy") == job_spec.ResizePolicy.ELASTIC:
        yield from _check_elastic(spec)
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


def _check_elastic(spec: dict[str, Any]) -> Iterator[Problem]:
    if spec.get("framework") != PYTORCH:
        message = f"Elastic needs torchrun and the framework {PYTORCH}; set that framework, or use Restart"
        yield Problem(("spec", "resizePolicy"), message)
        return
    advice = "an Elastic job sets torchrun's rendezvous and restarts itself, so remove it"
    launcher = launchers.find(spec.get("trainer", {}).get("entrypoint", ""))
    if launcher and launcher.name == "torchrun":
        for option in _RENDEZVOUS_OPTION.finditer(launcher.options):
            yield Problem(("spec", "trainer", "entrypoint"), f"has {option[0]}; {advice}")
    for index, variable in enumerate(spec.get("env", ())):
        if _RENDEZVOUS_VARIABLE.fullmatch(variable["name"]):
            yield Problem(("spec", "env", index), f"sets {variable['name']}; {advice}")


def warnings(spec: JobSpec) -> Iterator[Problem]:
    """Warn of a valid job that its framework is likely to hang in, or to leave GPUs idle in."""
    if spec.framework == TENSORFLOW and spec.pservers:
        message = (
            f"gives the job no chief; for ParameterServerStrategy use {TENSORFLOW_PS},"
            " and for MultiWorkerMirroredStrategy give the job no parameter servers"
        )
        yield Problem(("spec", "framework"), message)
    if spec.regroups and not _TORCHRUN.search(spec.trainer.entrypoint):
        message = (
            "does not name torchrun, and an Elastic job's trainers join each other only through it;"
            " unless a script of yours runs it, write a line such as `torchrun train.py`, or use Restart"
        )
        yield Problem(("spec", "trainer", "entrypoint"), message)
    gpus = spec.trainer.requests.accelerators
    if spec.framework == PYTORCH and gpus > 1 and launchers.is_plain_python(spec.trainer.entrypoint):
        message = (
            f"starts one process for a trainer's {gpus} GPUs; for one on each GPU use torchrun,"
            f" or for a Lightning script the framework {LIGHTNING}"
        )
        yield Problem(("spec", "trainer", "entrypoint"), message)
