"""Judges a job by the admin's limits and rules. No I/O.

A job must pass each rule in two views: as it will run, so that a default or another spelling dodges nothing,
and as it was written, so that a rule can require a field that has a default.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from paddle_core import (
    job_attribution,
    job_images,
    job_spec,
    rule_schemas,
    rule_validator,
    schemas,
    validation,
)
from paddle_core.compute_resources import GPU, Amounts
from paddle_core.job_rules import Action, JobRule
from paddle_core.limits import JobLimits
from paddle_core.problems import FieldPath, Problem, value_at
from paddle_core.rule_validator import Budget, Failure, OutOfStepsError

Fields = dict[str, Any]

MAX_FIELDS_PER_RULE = 5
# Each warning is a header of the response, and clients and Ingresses limit those.
MAX_WARNINGS = 20

# kubectl and the proxy write these annotations, so a rule does not see them.
_UNSEEN = {"kubectl.kubernetes.io/last-applied-configuration", *job_attribution.ANNOTATIONS}
# This stands for the five random characters that the API server adds to a generateName.
_NAME_SUFFIX = "xxxxx"
_PREFIXES = {"deny": "breaks the admin's rule", "warn": "goes against the admin's advice"}


@dataclass(frozen=True)
class Review:
    problems: list[Problem]
    warnings: list[Problem]


def review(job: Any, limits: JobLimits, namespace: str = "") -> Review:
    """Judge `job`, which may be any JSON value, as a new job. `namespace` replaces the job's own."""
    problems = validation.check(job, limits, namespace=namespace) + check_rules(
        "deny", job, None, limits, namespace
    )
    return Review(problems[: schemas.MAX_PROBLEMS], check_rules("warn", job, None, limits, namespace))


def check_rules(
    action: Action, new: Any, old: Fields | None, limits: JobLimits, namespace: str = ""
) -> list[Problem]:
    """List what the rules with this action find in a write. `old` is the stored job, if there is one.

    A deny rule lets a fault stay if the stored job has it and the write leaves that field alone. A job whose
    spec is invalid never runs, and the rules pass over it.
    """
    if not (rules := [rule for rule in limits.rules if rule.action == action]):
        return []
    written, stored = _as_written(new, namespace), _as_written(old, namespace)
    if written == stored or not (views := _build_views(written, limits)):
        return []
    old_views = _build_views(stored, limits) if old and action == "deny" else []
    budget, old_budget = Budget(), Budget()
    problems: list[Problem] = []
    for rule in rules:
        try:
            paths = _find_new_faults(rule, views, old_views, budget, old_budget)
        except OutOfStepsError:
            message = f"the job is too large to be checked against the admin's rule: {rule.message}"
            problems.append(Problem((), message, from_rule=True))
            break
        message = f"{_PREFIXES[action]}: {rule.message}"
        problems += (
            Problem(path, message if path else f"the job {message}", from_rule=True)
            for path in paths[:MAX_FIELDS_PER_RULE]
        )
    return list(dict.fromkeys(problems))[: MAX_WARNINGS if action == "warn" else schemas.MAX_PROBLEMS]


def _find_new_faults(
    rule: JobRule, views: list[Fields], old_views: list[Fields], budget: Budget, old_budget: Budget
) -> list[FieldPath]:
    """Return the faulty fields of the first view that has any, since the other would mostly repeat them."""
    for index, view in enumerate(views):
        failures = rule_validator.find_failures(rule.compiled, view, budget)
        if failures and old_views:
            failures = list(_drop_known(rule, failures, view, old_views[index], old_budget))
        if failures:
            return list(dict.fromkeys(failure.path for failure in failures))
    return []


def _drop_known(
    rule: JobRule, failures: list[Failure], new: Fields, old: Fields, budget: Budget
) -> Iterator[Failure]:
    try:
        known = set(rule_validator.find_failures(rule.compiled, old, budget))
    except OutOfStepsError:
        known = set()
    missing = {failure.path for failure in known if value_at(old, failure.path) is None}
    is_unchanged = {
        path: value_at(new, path) == value_at(old, path) for path in {failure.path for failure in failures}
    }
    for failure in failures:
        # A job that had no labels at all lacked the required label too.
        was_missing = any(failure.path[:length] in missing for length in range(len(failure.path)))
        if not (is_unchanged[failure.path] and (failure in known or was_missing)):
            yield failure


def _as_written(job: Any, namespace: str) -> Fields:
    """Keep the parts of a job that rules see, as the API server would store them."""
    match job:
        case {"metadata": dict(given), "spec": dict(spec)}:
            metadata = {key: given[key] for key in rule_schemas.METADATA if given.get(key)}
        case _:
            return {}
    for part in ("labels", "annotations"):
        if isinstance(entries := metadata.pop(part, None), dict):
            # The API server stores a null here as "".
            kept = {key: value or "" for key, value in entries.items() if key not in _UNSEEN}
            metadata |= {part: kept} if kept else {}
    return {
        "apiVersion": job.get("apiVersion"),
        "kind": job.get("kind"),
        "metadata": metadata | ({"namespace": namespace} if namespace else {}),
        "spec": schemas.without_nulls({key: spec[key] for key in spec if key not in rule_schemas.SWITCHES}),
    }


def _build_views(written: Fields, limits: JobLimits) -> list[Fields]:
    """Return the job as it will run and as it was written, or nothing if the controller would not run it."""
    if not written or validation.check(written | {"metadata": {"name": "any"}}):
        return []
    return [_as_it_runs(written, limits), written]


def _as_it_runs(written: Fields, limits: JobLimits) -> Fields:
    job, given = job_spec.read(written), written["spec"]
    spec: Fields = {key: value for key, value in given.items() if key not in ("master", "pserver")} | {
        "image": given.get("image") or job_images.default(limits),
        "framework": job.framework,
        "port": job.port,
        "ports_num": job.dense_ports,
        "ports_num_for_sparse": job.sparse_ports,
        "passes": job.passes,
        "fault_tolerant": job.fault_tolerant,
        "resizePolicy": str(job.resize_policy),
        "backoffLimit": job.backoff_limit,
        "startDeadlineSeconds": job.start_deadline_seconds,
        "priority": str(job.priority),
        "preemptible": job.preemptible,
        "terminationGracePeriodSeconds": given.get(
            "terminationGracePeriodSeconds", min(job.grace_seconds, limits.grace_seconds)
        ),
        "trainer": given["trainer"]
        | _write_role(job.trainer, job.min_trainers, job.max_trainers)
        | {"passes": job.passes},
    }
    if job.pservers:
        spec["pserver"] = _write_role(job.pserver, job.pservers, job.pservers)
    if limits.run_seconds:
        spec.setdefault("activeDeadlineSeconds", limits.run_seconds)
    if "tolerations" in spec:
        spec["tolerations"] = [{"operator": "Equal"} | toleration for toleration in spec["tolerations"]]
    name = f"{written['metadata'].get('generateName', '')}{_NAME_SUFFIX}"
    metadata = {"name": name, "labels": {}, "annotations": {}} | written["metadata"]
    return written | {"metadata": metadata, "spec": spec}


def _write_role(role: job_spec.Role, fewest: int, most: int) -> Fields:
    resources = {"requests": _write_amounts(role.requests), "limits": _write_amounts(role.limits)}
    return {
        "entrypoint": role.entrypoint,
        "min-instance": fewest,
        "max-instance": most,
        "resources": resources,
    }


def _write_amounts(amounts: Amounts) -> Fields:
    """Write cores, bytes and counts as numbers, which `minimum` and `maximum` can compare."""
    gpus = {GPU: amounts.gpus} if amounts.gpus else {}
    return {"cpu": amounts.millicores / 1000, "memory": amounts.memory, **gpus, **dict(amounts.others)}
