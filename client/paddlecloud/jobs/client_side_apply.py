"""Applies jobs as kubectl's client-side apply does. It keeps the same record, so either tool can go next."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from paddle_core import job_attribution, names, validation
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection, Object
from paddlecloud.errors import Invalid, Refused, RefusedWithCauses
from paddlecloud.jobs import drafts, lifecycle, lookup
from paddlecloud.jobs.drafts import Draft

NOTHING_APPLIED = "nothing was applied"

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# The server sets these fields, which a file that was saved with `get -o yaml` also has.
_SERVER_FIELDS = ("creationTimestamp", "finalizers", "generation", "managedFields", "resourceVersion", "uid")
# Go's encoder escapes these, and kubectl compares the record byte for byte.
_ESCAPES = {ord(letter): f"\\u{ord(letter):04x}" for letter in "<>&\u2028\u2029"}


def apply(
    connection: Connection, jobs: Sequence[Draft], namespace: str, *, dry_run: bool
) -> Iterator[tuple[str, Literal["created", "configured", "unchanged"]]]:
    """Create or update each job, and yield its name and what became of it. All are checked first."""
    new: list[Draft] = []
    existing: list[tuple[Draft, TrainingJob, Object]] = []
    for draft in jobs:
        name, job_namespace = draft.get("metadata", "name"), draft.namespace(namespace)
        if not name or not names.is_dns_label(job_namespace):
            message = "apply needs a name, in a valid namespace; `create` takes a generateName"
            raise Invalid(NOTHING_APPLIED, [draft.problem("metadata", message)])
        wanted = _with_record(draft.manifest, job_namespace)
        if live := lookup.find_job(connection, job_namespace, name):
            existing.append((draft, live, _build_patch(wanted, live.manifest)))
        else:
            new.append(replace(draft, item=replace(draft.item, value=wanted)))
    for draft, live, patch in existing:
        _send_patch(connection, draft, live, patch, dry_run=True)
    for job in drafts.create(connection, new, namespace, dry_run=dry_run, warn="rules") if new else ():
        yield job.name, "created"
    for draft, live, patch in existing:
        if not dry_run:
            _send_patch(connection, draft, live, patch, dry_run=False)
        yield live.name, "configured" if patch else "unchanged"


def _send_patch(
    connection: Connection, draft: Draft, live: TrainingJob, patch: Object, *, dry_run: bool
) -> None:
    """The dry run that comes first reports the warnings, less those that validation gave with no server."""
    reported = {warning.describe() for warning in validation.warnings(draft.manifest)}

    def warn(text: str) -> None:
        if dry_run and text not in reported:
            connection.reporter.warn(f"job {live.name}: {text}")

    try:
        if patch:
            lifecycle.patch(connection, live, patch, dry_run=dry_run, warn=warn)
    except Refused as refusal:
        causes = refusal.causes if isinstance(refusal, RefusedWithCauses) else [{"message": refusal.message}]
        problems = [draft.problem(cause.get("field", ""), cause.get("message", "")) for cause in causes]
        raise Invalid(NOTHING_APPLIED if dry_run else f"{live.name} was not changed", problems) from None


def _with_record(job: Object, namespace: str) -> Object:
    """Return the job with the annotation that records it as the last one applied."""
    metadata = {key: value for key, value in job["metadata"].items() if key not in _SERVER_FIELDS}
    annotations = job_attribution.users_annotations(metadata.get("annotations") or {})
    annotations.pop(LAST_APPLIED, None)
    metadata |= {"namespace": namespace, "annotations": annotations}
    job = {key: value for key, value in job.items() if key != "status"} | {"metadata": metadata}
    record = json.dumps(job, sort_keys=True, separators=(",", ":"), ensure_ascii=False).translate(_ESCAPES)
    return job | {"metadata": metadata | {"annotations": annotations | {LAST_APPLIED: record + "\n"}}}


def _build_patch(wanted: Object, live: Object) -> Object:
    """Build a patch that sets what differs, and removes what the last apply set and this one does not."""
    try:
        last = json.loads(live["metadata"].get("annotations", {}).get(LAST_APPLIED, "{}"))
    except (ValueError, RecursionError):
        last = {}
    if isinstance(last, dict) and isinstance(last.get("metadata"), dict):
        last["metadata"] = {
            key: value for key, value in last["metadata"].items() if key not in _SERVER_FIELDS
        }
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
