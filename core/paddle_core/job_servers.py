"""Tells the jobs that run Jupyter or TensorBoard from others, for the client and the console. No I/O."""

import shlex

from paddle_core.training_job import TrainingJob

# Each of these is also the paddlectl command that connects to such a job.
NOTEBOOK, TENSORBOARD = "notebook", "tensorboard"

_PROGRAM = ("python3", "-m", "paddle_servers")


def build_entry(kind: str, *arguments: str) -> str:
    return shlex.join((*_PROGRAM, kind, *arguments))


def entry_of(job: TrainingJob) -> str:
    return str(job.manifest.get("spec", {}).get("trainer", {}).get("entrypoint", ""))


def kind_of(job: TrainingJob) -> str:
    """Return NOTEBOOK or TENSORBOARD, as the job's command says. The result is empty for any other job."""
    words = tuple(entry_of(job).split()[: len(_PROGRAM) + 1])
    return next((kind for kind in (NOTEBOOK, TENSORBOARD) if words == (*_PROGRAM, kind)), "")
