"""Admission: the problems that a write would add to a TrainingJob. This module does no I/O."""

import asyncio
import sys
from collections.abc import Iterator, Set
from typing import Any

import orjson

from paddle_core import job_attribution, job_review, job_spec, job_status, names, snapshots, validation
from paddle_core.job_review import Review
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Phase, Status
from paddle_core.limits import JobLimits
from paddle_core.problems import FieldPath, Problem, value_at
from paddle_core.schemas import MAX_PROBLEMS
from paddle_proxy.services.kubernetes import attribution

MAX_JOB_BYTES = 256 * 1024
_SWITCHES = ("kill", "suspend")
# No pod is built from these fields, so they can change while the job runs.
_ADJUSTABLE = (
    *_SWITCHES, "activeDeadlineSeconds", "backoffLimit", "fault_tolerant", "preemptible", "priority",
    "startDeadlineSeconds", "ttlSecondsAfterFinished",
)  # fmt: skip
_BOUNDS = ("min-instance", "max-instance")


async def review(
    new: Any,
    old: dict[str, Any] | None,
    limits: JobLimits,
    namespace: str,
    borrowable: Set[str] = frozenset(),
) -> Review:
    """Find a write's violations, or else its warnings. Rules may be slow, so they run in a thread."""

    def run() -> Review:
        if problems := violations(new, old, limits, namespace, borrowable):
            return Review(problems, [])
        return Review(
            [], new_warnings(new, old) + job_review.check_rules("warn", new, old, limits, namespace)
        )

    return await asyncio.to_thread(run) if limits.rules else run()


def violations(
    new: Any,
    old: dict[str, Any] | None,
    limits: JobLimits,
    namespace: str = "",
    borrowable: Set[str] = frozenset(),
) -> list[Problem]:
    """List the reasons to refuse the write. A fault that the stored job already has is not one of them.

    Otherwise a tightened limit or a new rule would make an old job impossible to stop. The rules see
    `namespace` in place of the job's own. `borrowable` names the resources that others are guaranteed.
    """
    problems = validation.check(new, limits, namespace=namespace)
    if old and problems:
        known = set(validation.check(old, limits, sys.maxsize, namespace))
        # Old faults must not crowd a new one out of the list.
        problems = validation.check(new, limits, len(known) + MAX_PROBLEMS, namespace)
        problems = [
            fault
            for fault in problems
            if fault not in known or value_at(new, fault.path) != value_at(old, fault.path)
        ]
    if isinstance(new, dict):
        problems += _check_reserved_fields(new, old or {})
        problems += _check_immutable_fields(new, old or {})
        problems = problems or list(_check_resize(new, old or {}))
        problems = problems or list(_check_borrowed_extras(new, old or {}, borrowable))
        if _size(new) > max(MAX_JOB_BYTES, _size(old or {})):
            problems.append(Problem((), f"the job would be larger than {MAX_JOB_BYTES // 1024} KiB"))
        else:
            problems += job_review.check_rules("deny", new, old, limits, namespace)
            problems = problems or attribution.check_size(new, old)
    return problems[:MAX_PROBLEMS]


def new_warnings(new: dict[str, Any], old: dict[str, Any] | None) -> list[Problem]:
    if old and _spec_without_switches(new) == _spec_without_switches(old):
        return []
    # A file that was saved from a killed job has this field.
    killed = [Problem(("spec", "kill"), "is true, so the job ends at once; remove it to run the job")]
    return validation.warnings(new) + (killed if not old and value_at(new, ("spec", "kill")) is True else [])


def _mapping(value: Any, *path: str) -> dict[str, Any]:
    found = value_at(value, path)
    return found if isinstance(found, dict) else {}


def _users_entries(job: dict[str, Any], part: str) -> dict[str, Any]:
    """Return the labels, or the annotations less those that the proxy writes over."""
    entries = _mapping(job, "metadata", part)
    return job_attribution.users_annotations(entries) if part == "annotations" else entries


def _spec_without_switches(job: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in _mapping(job, "spec").items() if key not in _SWITCHES}


def _size(job: dict[str, Any]) -> int:
    """Measure the parts that a user writes. `kill` and `suspend` do not count, so they always fit."""
    parts = (
        _spec_without_switches(job),
        _mapping(job, "metadata", "labels"),
        _users_entries(job, "annotations"),
    )
    return len(orjson.dumps(parts))


def _check_reserved_fields(new: dict[str, Any], old: dict[str, Any]) -> Iterator[Problem]:
    """Find changes to the parts that the cluster acts on, which only the cluster may set."""
    for key in ("ownerReferences", "finalizers"):
        # A new job may be a copy of a stored one, as `kubectl get -o yaml` gives it.
        harmless = [None, [], *([[names.FINALIZER]] if key == "finalizers" else [])]
        before, after = value_at(old, ("metadata", key)), value_at(new, ("metadata", key))
        if after != before and (before or after not in harmless):
            yield Problem(("metadata", key), "is managed by the cluster, and cannot be set or changed")
    for part in ("labels", "annotations"):
        was, now = _users_entries(old, part), _users_entries(new, part)
        code_keys = set(snapshots.CODE_ANNOTATIONS if part == "annotations" else ())
        for key in sorted((was.keys() | now.keys()) - code_keys):
            # The API server stores a null here as "", so a key with no value is a key that is set.
            changed = (key in was, was.get(key)) != (key in now, now.get(key))
            if changed and names.is_reserved(key):
                yield Problem(("metadata", part, key), f"keys under {names.GROUP}/ are reserved")
    yield from snapshots.check_annotations(new, old)
    if value_at(old, ("spec", "kill")) is True and value_at(new, ("spec", "kill")) is not True:
        yield Problem(("spec", "kill"), "a killed job cannot be revived; delete it and submit it again")


def _check_immutable_fields(new: dict[str, Any], old: dict[str, Any]) -> Iterator[Problem]:
    """Find changes that the job's pods could not follow."""
    status, before, after = job_status.read(old), _mapping(old, "spec"), _mapping(new, "spec")
    if status.is_finished:
        why = "cannot change, because the job has ended; delete it and submit it again"
        mutable = {*_SWITCHES, "ttlSecondsAfterFinished"}
    elif status.current or status.phase is Phase.RESTARTING:
        why = "cannot change while the job is running; suspend it first, or delete it and submit it again"
        if before.get("suspend"):
            why = "cannot change while the job is running; wait until its phase is Suspended"
        mutable = {*_ADJUSTABLE, *(f"trainer.{bound}" for bound in _BOUNDS)}
    else:
        return
    for path in _differences(before, after, ()):
        if ".".join(map(str, path)) not in mutable:
            yield Problem(("spec", *path), why)
    # The job may have borrowed another namespace's guarantee, which it could then keep.
    if not status.is_finished and job_spec.is_preemptible(before) and not job_spec.is_preemptible(after):
        advice = (
            "suspend it first" if "preemptible" in before | after else "set it to true, or suspend it first"
        )
        yield Problem(("spec", "preemptible"), f"cannot become false while the job is running; {advice}")


def _check_resize(new: dict[str, Any], old: dict[str, Any]) -> Iterator[Problem]:
    """Find new bounds on the trainer count that a running job would not follow."""
    status, spec = job_status.read(old), _mapping(new, "spec")
    attempt = status.current
    changed = [
        key for key in _BOUNDS if value_at(spec, ("trainer", key)) != value_at(old, ("spec", "trainer", key))
    ]
    if not (changed and attempt) or attempt.ending or any(map(spec.get, _SWITCHES)) or validation.check(new):
        return
    job, present = job_spec.read(new), attempt.trainers
    if job.max_trainers == present:
        return
    if not _is_resizable(job, status):
        yield Problem(
            ("spec", "trainer", changed[0]),
            f"the job stays at {present} while it runs: a new size needs a restart, and it is not"
            " fault_tolerant; suspend it, scale it and resume it, or set fault_tolerant if it resumes from"
            " its own checkpoint",
        )
    elif attempt.succeeded and (
        job.min_trainers > present or (not job.resizes_live and job.max_trainers < present)
    ):
        yield Problem(
            ("spec", "trainer", changed[0]),
            f"the job stays at {present}, because some of its trainers have finished",
        )


def _check_borrowed_extras(
    new: dict[str, Any], old: dict[str, Any], borrowable: Set[str]
) -> Iterator[Problem]:
    """Find an edit after which extras, which may hold another's guarantee, could no longer be stopped."""
    status = job_status.read(old)
    attempt = status.current
    if not (borrowable and attempt) or attempt.ending or validation.check(new) or validation.check(old):
        return
    before, after = job_spec.read(old), job_spec.read(new)
    if after.preemptible or status.preemptible or borrowable.isdisjoint(after.trainer.requests.names):
        return
    kept_before, kept_after = (
        min(job.min_trainers, attempt.trainers) if _is_resizable(job, status) else attempt.trainers
        for job in (before, after)
    )
    if kept_after > kept_before:
        yield Problem(
            ("spec", "trainer", "min-instance")
            if _is_resizable(after, status)
            else ("spec", "fault_tolerant"),
            "the job would keep its extra trainers, which may be borrowing another namespace's guarantee;"
            f" first scale it to {kept_before}, suspend it, or make it preemptible",
        )


def _is_resizable(job: JobSpec, status: Status) -> bool:
    """A job that has been elastic stays fault-tolerant by default."""
    return job.resizable or (status.elastic and not job.fault_tolerant_is_explicit)


def _differences(before: Any, after: Any, path: FieldPath) -> Iterator[FieldPath]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in sorted(before.keys() | after.keys()):
            yield from _differences(before.get(key), after.get(key), (*path, key))
    elif before != after:
        yield path
