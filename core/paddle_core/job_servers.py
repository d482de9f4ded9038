"""Tells the jobs that run Jupyter or TensorBoard from others, for the client and the console. No I/O."""

from paddle_core import names
from paddle_core.training_job import TrainingJob

NOTEBOOK, TENSORBOARD = "notebook", "tensorboard"
# Its value is one of those two words, each of which is also the paddlectl command that connects to the job.
KIND_ANNOTATION = f"{names.GROUP}/server"
# This says whose server it is, so that each member of a team finds their own. It grants nothing.
USER_ANNOTATION = f"{names.GROUP}/server-for"


def kind_of(job: TrainingJob) -> str:
    """Return NOTEBOOK or TENSORBOARD. The result is empty for any other job."""
    kind = _annotation(job, KIND_ANNOTATION)
    return kind if kind in (NOTEBOOK, TENSORBOARD) else ""


def user_of(job: TrainingJob) -> str:
    return _annotation(job, USER_ANNOTATION)


def _annotation(job: TrainingJob, name: str) -> str:
    return str((job.manifest["metadata"].get("annotations") or {}).get(name, ""))
