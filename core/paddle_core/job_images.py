"""Which image a job runs if its spec names none. No I/O.

The spec is stored as its user wrote it, so the controller records the image in `status.image`. A job that
waits follows the admin's job.defaultImage. From its admission on it keeps its image, through every restart
and preemption, until it is suspended or goes back to the queue for another reason.
"""

from dataclasses import replace

from paddle_core import job_spec
from paddle_core.job_status import Phase, Status
from paddle_core.limits import JobLimits
from paddle_core.training_job import TrainingJob


def default(limits: JobLimits) -> str:
    """The image that a new job gets if it names none."""
    return limits.default_image or _built_in()


def pin(limits: JobLimits, status: Status) -> JobLimits:
    """Return the limits for one job. If the job keeps its image, that takes the place of the default."""
    is_admitted = status.current or status.phase == Phase.RESTARTING
    if is_admitted or status.is_finished or (status.is_preempted and status.image):
        # A job with no recorded image was admitted by a release that had only the built-in one.
        return replace(limits, default_image=status.image or _built_in())
    return limits


def resolve(job: TrainingJob, limits: JobLimits) -> str:
    """The image that the job's next pod would run."""
    return _written(job) or default(pin(limits, job.status))


def record(job: TrainingJob, status: Status, image: str) -> Status:
    """Add the resolved image to the job's next status. An empty status and a final one stay as they are."""
    if status == Status() or job.status.is_finished:
        return status
    return replace(status, image="" if _written(job) else image)


def describe(job: TrainingJob) -> str:
    """Name the image for the job's user."""
    if written := _written(job):
        return written
    image = job.status.image or (_built_in() if job.status.attempt else "")
    return f"{image} (the default)" if image else "the namespace's default"


def _built_in() -> str:
    return str(job_spec.schema_defaults()["image"])


def _written(job: TrainingJob) -> str:
    return str((job.manifest.get("spec") or {}).get("image") or "")
