"""Validates a TrainingJob against the schema, the rules across fields, and the admin's limits. No I/O."""

from collections.abc import Iterator
from typing import Any

from paddle_core import (
    compute_resources,
    device_taints,
    frameworks,
    job_images,
    job_spec,
    launchers,
    names,
    resource_rules,
    schemas,
    sweep_parameters,
)
from paddle_core.compute_resources import GPU, OLD_GPU
from paddle_core.limits import JobLimits, matches
from paddle_core.priorities import Priority
from paddle_core.problems import FieldPath, Problem, quote

Fields = dict[str, Any]

_ROLES = ("trainer", "pserver", "master")


def check(
    job: Any, limits: JobLimits | None = None, most: int = schemas.MAX_PROBLEMS, namespace: str = ""
) -> list[Problem]:
    """List every problem of `job`, which may be any JSON value. Its status is not checked.

    `namespace` replaces the job's own.
    """
    if isinstance(job, dict):
        job = schemas.without_nulls({key: value for key, value in job.items() if key != "status"})
    problems = schemas.check("trainingjob", job, most)
    if len(problems) >= most or not isinstance(job, dict):
        return problems
    # The other rules read the parts that passed the schema, so that all problems are reported at once.
    faulty = {problem.path for problem in problems}
    valid = schemas.pruned(job, faulty) if faulty else job
    spec = valid.get("spec", {})
    others = [
        *_check_metadata(valid.get("metadata", {})),
        *_check_across_fields(spec),
        *_check_environment(spec),
        *sweep_parameters.check(valid),
    ]
    for role in _ROLES:
        others += resource_rules.check(("spec", role, "resources"), spec.get(role, {}).get("resources", {}))
    if limits:
        others += _check_limits(spec, limits, namespace or valid.get("metadata", {}).get("namespace", ""))
    metadata = job.get("metadata")
    if isinstance(metadata, dict) and not metadata.keys() & {"name", "generateName"}:
        others.append(Problem(("metadata", "name"), "is required: the job's name"))
    reported = set(faulty)
    for problem in others:
        is_under_faulty_field = any(problem.path[:length] in faulty for length in range(1, len(problem.path)))
        if not is_under_faulty_field and problem.path not in reported:
            reported.add(problem.path)
            problems.append(problem)
    return problems[:most]


def warnings(job: Any) -> list[Problem]:
    """Warn of old spellings, fields with no effect, and a launcher or framework that does not suit the job.

    A stored job may be invalid, so `job` may be any JSON value.
    """
    job = schemas.without_nulls(job)
    found = [
        Problem(("spec", role, "resources", part, OLD_GPU), f'is an old spelling, read as "{GPU}"')
        for role in ("trainer", "pserver")
        for part in ("requests", "limits")
        if OLD_GPU in _fields_at(job, "spec", role, "resources", part)
    ]
    if "master" in _fields_at(job, "spec"):
        found.append(Problem(("spec", "master"), "is not needed and is ignored; you can remove it"))
    count, max_count = job_spec.instance_range(_fields_at(job, "spec", "pserver"))
    if max_count != count:
        found.append(Problem(("spec", "pserver", "max-instance"), f"is ignored; the job runs {quote(count)}"))
    trainer = _fields_at(job, "spec", "trainer")
    has_several_trainers = job_spec.instance_range(trainer)[1] != 1
    if (
        has_several_trainers
        and (launcher := launchers.find(str(trainer.get("entrypoint"))))
        and launcher.split_warning
    ):
        found.append(Problem(("spec", "trainer", "entrypoint"), launcher.split_warning))
    if "framework" in _fields_at(job, "spec") and not check(job):
        found += frameworks.warnings(job_spec.read(job))
    return found


def _fields_at(value: Any, *path: str) -> Fields:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _check_label_keys(path: FieldPath, mapping: Fields) -> Iterator[Problem]:
    for key in mapping:
        if not names.is_label_key(key):
            yield Problem((*path, key), "is not a valid key: use NAME or domain/NAME, with no spaces")


def _check_metadata(metadata: Fields) -> Iterator[Problem]:
    for part in ("labels", "annotations"):
        yield from _check_label_keys(("metadata", part), metadata.get(part, {}))


def _check_across_fields(spec: Fields) -> Iterator[Problem]:
    for role in ("trainer", "pserver"):
        minimum, maximum = job_spec.instance_range(spec.get(role, {}))
        if maximum < minimum:
            yield Problem(("spec", role, "max-instance"), f"is {maximum}, below min-instance ({minimum})")
    trainer = spec.get("trainer", {})
    if trainer.get("entrypoint", "").isspace():
        yield Problem(("spec", "trainer", "entrypoint"), "must not be empty")
    if "passes" in spec and trainer.get("passes", spec["passes"]) != spec["passes"]:
        message = f"is {trainer['passes']}, but spec.passes is {spec['passes']}; keep one of them"
        yield Problem(("spec", "trainer", "passes"), message)
    last_port = (
        sum(
            spec.get(key, job_spec.schema_defaults()[key])
            for key in ("port", "ports_num", "ports_num_for_sparse")
        )
        - 1
    )
    if last_port > 65535:
        yield Problem(
            ("spec", "port"), f"with ports_num and ports_num_for_sparse it ends at {last_port}, past 65535"
        )
    yield from frameworks.check(spec)
    if spec.get("fault_tolerant") is False and spec.get("backoffLimit"):
        yield Problem(
            ("spec", "backoffLimit"), "has no effect with fault_tolerant: false; remove one of them"
        )
    yield from _check_label_keys(("spec", "nodeSelector"), spec.get("nodeSelector", {}))
    for index, toleration in enumerate(spec.get("tolerations", [])):
        if not names.is_label_key(toleration.get("key", "")):
            yield Problem(
                ("spec", "tolerations", index, "key"), "is not a valid key: use NAME or domain/NAME"
            )
        if toleration.get("operator") == "Exists" and toleration.get("value"):
            yield Problem(("spec", "tolerations", index, "value"), "must be empty with the operator Exists")


def _check_environment(spec: Fields) -> Iterator[Problem]:
    seen = set()
    for index, variable in enumerate(spec.get("env", [])):
        if "value" in variable and "valueFrom" in variable:
            yield Problem(("spec", "env", index, "valueFrom"), "give value or valueFrom, not both")
        if (name := variable.get("name")) in seen:
            yield Problem(("spec", "env", index, "name"), f"{quote(name)} is set twice")
        seen.add(name)


def _check_limits(spec: Fields, limits: JobLimits, namespace: str) -> Iterator[Problem]:
    def not_allowed(patterns: tuple[str, ...]) -> str:
        return f"is not allowed in this namespace; the admin allows {', '.join(patterns) or 'none'}"

    def over_limit(path: FieldPath, value: object, most: object, unit: str = "") -> Problem:
        return Problem(path, f"{quote(value)}{unit} is over this namespace's limit of {most}{unit}")

    image = spec.get("image") or job_images.default(limits)
    if not matches(image, limits.images):
        subject = quote(image) if "image" in spec else f"is missing, and the default {quote(image)}"
        yield Problem(("spec", "image"), f"{subject} {not_allowed(limits.images)}")
    for role, most in (("trainer", limits.trainers), ("pserver", limits.pservers)):
        if role not in spec:
            continue
        counts = {"min-instance": job_spec.instance_range(spec[role])[0]}
        if role == "trainer":
            counts["max-instance"] = spec[role].get("max-instance", 0)
        yield from (
            over_limit(("spec", role, key), count, most) for key, count in counts.items() if count > most
        )
        resources = spec[role].get("resources", {})
        yield from resource_rules.check_limits(("spec", role, "resources"), resources, limits.pod)
    if 0 < limits.run_seconds < spec.get("activeDeadlineSeconds", 0):
        yield over_limit(
            ("spec", "activeDeadlineSeconds"), spec["activeDeadlineSeconds"], limits.run_seconds, " s"
        )
    if (grace := spec.get("terminationGracePeriodSeconds", 0)) > limits.grace_seconds:
        yield over_limit(("spec", "terminationGracePeriodSeconds"), grace, limits.grace_seconds, " s")
    priority = spec.get("priority", job_spec.schema_defaults()["priority"])
    if Priority.parse(priority) > limits.max_priority:
        subject = quote(priority) if "priority" in spec else f"is missing, and the default {quote(priority)}"
        most_urgent = quote(str(limits.max_priority))
        yield Problem(("spec", "priority"), f"{subject} is over this namespace's limit of {most_urgent}")
    for index, owner in enumerate(spec.get("mounts", [])):
        if owner in limits.mounts:
            continue
        if owner == namespace:
            fault = "is the job's own home, which it always has; leave it out"
        else:
            advice = "Ask your admin to add it to this namespace's job.mounts in limits.yaml"
            fault = f"{not_allowed(limits.mounts)}. {advice}"
        yield Problem(("spec", "mounts", index), f"{quote(owner)} {fault}")
    for key, value in spec.get("nodeSelector", {}).items():
        if not matches(f"{key}={value}", limits.node_selectors):
            yield Problem(
                ("spec", "nodeSelector", key), f"{quote(value)} {not_allowed(limits.node_selectors)}"
            )
    for index, toleration in enumerate(spec.get("tolerations", [])):
        key, path = toleration.get("key", ""), ("spec", "tolerations", index, "key")
        if matches(key, limits.tolerations):
            continue
        # A job may spell out a toleration that all of its pods get anyway.
        has_device = [
            key in _list_device_taints(spec[role]) for role in ("trainer", "pserver") if role in spec
        ]
        if not all(has_device):
            hint = (
                ". Remove it: a pod that asks for the device tolerates its taint" if any(has_device) else ""
            )
            yield Problem(path, f"{quote(key)} {not_allowed(limits.tolerations)}{hint}")


def _list_device_taints(role: Fields) -> list[str]:
    amounts = resource_rules.parse_valid_amounts(role.get("resources", {}))
    asked = (GPU if key == OLD_GPU else key for (_, key), amount in amounts.items() if amount)
    return device_taints.keys(filter(compute_resources.is_device, asked))
