"""The three kinds of patch that a TrainingJob takes: amending one, pinning it, and guessing its result."""

from typing import Any

import jsonpatch

from paddle_core import job_attribution
from paddle_core.job_attribution import SWITCHES
from paddle_core.kube.api import APPLY_PATCH, MERGE_PATCH, Object
from paddle_proxy.base.refusals import Refusal

JSON_PATCH = "application/json-patch+json"
TYPES = (MERGE_PATCH, JSON_PATCH, APPLY_PATCH)
MAX_OPERATIONS = 1000
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

# No stored job has this version, so a write pinned to it can only create.
_NO_OBJECT = {"resourceVersion": "1"}


def check_shape(kind: str, patch: Any) -> None:
    if kind == JSON_PATCH:
        if not isinstance(patch, list) or not all(isinstance(step, dict) for step in patch):
            raise Refusal(400, "a JSON patch is a list of operations")
        if len(patch) > MAX_OPERATIONS:
            raise Refusal(413, f"a JSON patch has at most {MAX_OPERATIONS} operations")
    elif not isinstance(patch, dict) or not isinstance(patch.get("metadata", {}), dict):
        raise Refusal(400, "this kind of patch is a mapping of fields, and so is its metadata")


def without_records(kind: str, patch: Any) -> Any:
    """Drop the proxy's annotations from an apply, where a saved file's old values would be conflicts."""
    if kind != APPLY_PATCH or not isinstance(given := patch.get("metadata", {}).get("annotations"), dict):
        return patch
    return patch | {"metadata": patch["metadata"] | {"annotations": job_attribution.users_annotations(given)}}


def with_annotations(kind: str, patch: Any, wanted: Object, old: Object | None) -> Any:
    """Amend the patch, so that its result has the annotations of the job `wanted`."""
    annotations = wanted["metadata"]["annotations"]
    if kind == JSON_PATCH:
        return [*patch, {"op": "add", "path": "/metadata/annotations", "value": annotations}]
    metadata = patch.get("metadata", {})
    if kind == APPLY_PATCH:
        # An apply owns what it names, so it must not name the annotations of other field managers.
        records = {key: text for key, text in annotations.items() if key in job_attribution.ANNOTATIONS}
        annotations = (metadata.get("annotations") or {}) | records
    elif old:
        annotations = dict.fromkeys(old["metadata"].get("annotations", ())) | annotations
    return patch | {"metadata": metadata | {"annotations": annotations}}


def pinned(kind: str, patch: Any, old: Object | None) -> Any:
    """Make the patch fail with a conflict unless the stored job is still exactly `old`."""
    if kind == JSON_PATCH:
        assert old
        return [
            *patch,
            {"op": "add", "path": "/metadata/resourceVersion", "value": old["metadata"]["resourceVersion"]},
        ]
    # Without the UID, an apply that races a delete would create a job from the fields that it names.
    pin = {key: old["metadata"][key] for key in ("resourceVersion", "uid")} if old else _NO_OBJECT
    return patch | {"metadata": patch.get("metadata", {}) | pin}


def apply_switches(kind: str, patch: Any, old: Object | None) -> Object | None:
    """Return the result of a merge patch that only sets `kill` or `suspend`, and None for any other patch."""
    if kind != MERGE_PATCH or not old or not isinstance(old.get("spec"), dict):
        return None
    switches, others = patch.get("spec"), {key: value for key, value in patch.items() if key != "spec"}
    if not isinstance(switches, dict) or others not in ({}, {"metadata": {"uid": old["metadata"]["uid"]}}):
        return None
    if not all(key in SWITCHES and isinstance(value, bool) for key, value in switches.items()):
        return None
    return old | {"spec": old["spec"] | switches}


def preview(kind: str, patch: Any, old: Object | None) -> Any:
    """Apply the patch ourselves, or return None. This only explains a patch that the API server refused."""
    if kind != JSON_PATCH:
        return _merged(old or {}, patch)
    # Repeated copies double a value each time, which could exhaust memory.
    if any(step.get("op") == "copy" for step in patch):
        return None
    try:
        return jsonpatch.apply_patch(old, patch)
    except Exception:
        return None


def _merged(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    base = target if isinstance(target, dict) else {}
    merged = base | {key: _merged(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None}
