"""Records in a TrainingJob who wrote it. Every write of a job takes its annotations from `record`. No I/O."""

from typing import Any

import orjson

from paddle_core import job_attribution, job_status, schemas
from paddle_core.job_attribution import (
    ANNOTATIONS,
    CHANGED_AT,
    CHANGED_BY,
    KILLED_AT,
    KILLED_BY,
    SUBMITTED_BY,
    SUBMITTED_FIELDS,
    SWITCHES,
)
from paddle_core.kube.api import Object
from paddle_core.problems import Problem

# This is the API server's limit on the keys and values of an object's annotations.
MAX_ANNOTATION_BYTES = 256 * 1024
# This much of it is kept free for the three names and two times, so that they fit whenever they come.
RESERVED_BYTES = 2 * 1024

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def record(new: Object, old: Object | None, user: str, now: int) -> Object:
    """Return the admitted job `new` as it is to be stored. `old` is the stored job, if there is one.

    Whatever `new` says in the recorded annotations is dropped rather than refused, because a file that was
    saved with `kubectl get -o yaml` has them. A write that changes nothing records nothing.
    """
    stored = _select_records(old) if old else {SUBMITTED_BY: user}
    added, time = _keep_submitted_fields(new, old), str(job_status.format_time(now))
    if old and _describe_content(new) != _describe_content(old):
        added |= {CHANGED_BY: user, CHANGED_AT: time}
    if _is_killed(new) and not (old and (_is_killed(old) or job_status.read(old).is_finished)):
        added |= {KILLED_BY: user, KILLED_AT: time}
    own = job_attribution.users_annotations(_annotations(new))
    annotations = own | stored | added
    if old and _measure(annotations) > MAX_ANNOTATION_BYTES:
        # `check_size` lets only a job that was stored with no room get here. It must still be able to stop.
        annotations = own | stored
    return new | {"metadata": new["metadata"] | {"annotations": annotations}}


def check_size(new: Object, old: Object | None) -> list[Problem]:
    """Refuse a write that would take the room that the records need."""
    kept = {key: text for key, text in _annotations(old).items() if key == SUBMITTED_FIELDS}
    before = job_attribution.users_annotations(_annotations(old)) | kept
    after = job_attribution.users_annotations(_annotations(new)) | kept | _keep_submitted_fields(new, old)
    most = MAX_ANNOTATION_BYTES - RESERVED_BYTES
    if _measure(after) <= max(most, _measure(before)):
        return []
    included = ", with the submitted values that are kept for a rerun" if SUBMITTED_FIELDS in after else ""
    return [Problem(("metadata", "annotations"), f"would be larger than {most // 1024} KiB{included}")]


def warn_of_edits(new: Object, old: Object, *, is_whole: bool) -> list[Problem]:
    """Say that an edit of the records has no effect. A whole manifest may simply lack them."""
    given, stored = _select_records(new), _select_records(old)
    keys = given.keys() if is_whole else given.keys() | stored.keys()
    return [
        Problem(("metadata", "annotations", key), "is recorded by the cluster, so this edit of it is ignored")
        for key in sorted(keys)
        if given.get(key) != stored.get(key)
    ]


def _keep_submitted_fields(new: Object, old: Object | None) -> dict[str, str]:
    """Return the annotation that leads from the new spec back to the submitted one, if the spec changes."""
    spec = _spec_without(new, *SWITCHES)
    if not old or spec == _spec_without(old, *SWITCHES):
        return {}
    submitted = job_attribution.submitted_spec(old)
    fields = {
        key: submitted.get(key) for key in sorted(submitted | spec) if submitted.get(key) != spec.get(key)
    }
    return {SUBMITTED_FIELDS: orjson.dumps(fields).decode()}


def _describe_content(job: Object) -> tuple[object, ...]:
    """Return the parts in which a difference counts as a change."""
    annotations = job_attribution.users_annotations(_annotations(job))
    annotations.pop(_LAST_APPLIED, None)
    return _spec_without(job, "kill"), job["metadata"].get("labels") or {}, annotations


def _spec_without(job: Object, *keys: str) -> Object:
    spec: Object = schemas.without_nulls(job.get("spec") or {})
    return {key: value for key, value in spec.items() if key not in keys}


def _is_killed(job: Object) -> bool:
    return _spec_without(job).get("kill") is True


def _annotations(job: Object | None) -> dict[str, Any]:
    return (job["metadata"].get("annotations") or {}) if job else {}


def _select_records(job: Object) -> dict[str, str]:
    return {key: text for key, text in _annotations(job).items() if key in ANNOTATIONS}


def _measure(annotations: dict[str, Any]) -> int:
    return sum(len(f"{key}{text or ''}".encode()) for key, text in annotations.items())
