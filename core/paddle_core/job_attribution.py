"""Who submitted, changed or killed a job, and its spec as it was submitted. No I/O.

The proxy keeps these in annotations. A job that was stored without passing the proxy has none of them.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from paddle_core import job_status, names
from paddle_core.job_status import Phase
from paddle_core.training_job import TrainingJob

SUBMITTED_BY = f"{names.GROUP}/submitted-by"
CHANGED_BY = f"{names.GROUP}/changed-by"
CHANGED_AT = f"{names.GROUP}/changed-at"
KILLED_BY = f"{names.GROUP}/killed-by"
KILLED_AT = f"{names.GROUP}/killed-at"
# A JSON object with the submitted value of each field of the spec that has changed since, or null for one
# that was added. A copy of the whole spec would double the size of every job that is scaled.
SUBMITTED_FIELDS = f"{names.GROUP}/submitted-fields"
ANNOTATIONS = frozenset({SUBMITTED_BY, CHANGED_BY, CHANGED_AT, KILLED_BY, KILLED_AT, SUBMITTED_FIELDS})

# These fields stop a job, and say nothing about what it runs.
SWITCHES = ("kill", "suspend")


@dataclass(frozen=True)
class Action:
    """Who did something to a job, and when, in seconds since the epoch."""

    user: str
    time: int


def submitter(job: TrainingJob) -> str:
    """The name of the user who submitted the job; empty if it is not known."""
    return _annotation(job.manifest, SUBMITTED_BY)


def last_change(job: TrainingJob) -> Action | None:
    """The latest change to the job's spec, labels or annotations, other than a kill."""
    return _read_action(job, CHANGED_BY, CHANGED_AT)


def kill(job: TrainingJob) -> Action | None:
    """The request to kill the job, unless the job ended by itself before that took effect."""
    if job.status.is_finished and job.status.phase is not Phase.KILLED:
        return None
    return _read_action(job, KILLED_BY, KILLED_AT)


def submitted_spec(manifest: dict[str, Any]) -> dict[str, Any]:
    """The spec of a stored job as it was submitted, without `kill` and `suspend`."""
    try:
        fields = json.loads(_annotation(manifest, SUBMITTED_FIELDS) or "{}")
    except (ValueError, RecursionError):
        # Only someone with direct access to the cluster can damage it, and the job must stay usable.
        fields = {}
    spec = manifest.get("spec", {}) | (fields if isinstance(fields, dict) else {})
    return {key: value for key, value in spec.items() if value is not None and key not in SWITCHES}


def users_annotations(annotations: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the annotations that the proxy records."""
    return {key: value for key, value in annotations.items() if key not in ANNOTATIONS}


def _annotation(manifest: dict[str, Any], key: str) -> str:
    return str(manifest["metadata"].get("annotations", {}).get(key, ""))


def _read_action(job: TrainingJob, user_key: str, time_key: str) -> Action | None:
    user = _annotation(job.manifest, user_key)
    return Action(user, job_status.parse_time(_annotation(job.manifest, time_key))) if user else None
