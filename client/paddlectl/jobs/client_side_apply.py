"""kubectl's client-side apply, with the same record of the last one, so that either tool can go next."""

import json
from typing import Any

from paddlectl.http_client import Object

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# In a file that was saved with `get -o yaml`.
_SERVERS_OWN = ("creationTimestamp", "finalizers", "generation", "managedFields", "resourceVersion", "uid")
# Go's encoder escapes these, and kubectl compares the record byte for byte.
_ESCAPES = {ord(one): f"\\u{ord(one):04x}" for one in "<>&\u2028\u2029"}


def recorded(job: Object, namespace: str) -> Object:
    """The job, with itself as its record."""
    metadata = {key: value for key, value in job["metadata"].items() if key not in _SERVERS_OWN}
    notes = {key: value for key, value in (metadata.get("annotations") or {}).items() if key != LAST_APPLIED}
    metadata |= {"namespace": namespace, "annotations": notes}
    job = {key: value for key, value in job.items() if key != "status"} | {"metadata": metadata}
    record = json.dumps(job, sort_keys=True, separators=(",", ":"), ensure_ascii=False).translate(_ESCAPES)
    return job | {"metadata": metadata | {"annotations": notes | {LAST_APPLIED: record + "\n"}}}


def patch(wanted: Object, live: Object) -> Object:
    """Sets what differs, and removes what the last apply set and this one does not. Empty for no change."""
    try:
        last = json.loads(live["metadata"].get("annotations", {}).get(LAST_APPLIED, "{}"))
    except (ValueError, RecursionError):
        last = {}
    if isinstance(last, dict) and isinstance(last.get("metadata"), dict):
        last["metadata"] = {key: one for key, one in last["metadata"].items() if key not in _SERVERS_OWN}
        last.pop("status", None)
    return _difference(last, wanted, live)


def _difference(last: Any, wanted: Object, live: Object) -> Object:
    last = last if isinstance(last, dict) else {}
    changes: Object = {key: None for key in last if key not in wanted and key in live}
    for key, value in wanted.items():
        if isinstance(value, dict) and isinstance(live.get(key), dict):
            if inner := _difference(last.get(key), value, live[key]):
                changes[key] = inner
        elif value != live.get(key):
            changes[key] = value
    return changes
