"""Everything that can be wrong with a TrainingJob: the schema, rules across fields, the admin's limits."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from paddle_core import compute_resources, launchers, names, quantities, schemas
from paddle_core.compute_resources import GPU, OLD_GPU
from paddle_core.limits import JobLimits, matches
from paddle_core.problems import FieldPath, Problem, quote

Fields = dict[str, Any]

_SPEC = schemas.load("trainingjob")["properties"]["spec"]["properties"]
_ROLES = ("trainer", "pserver", "master")


def check(job: Any, limits: JobLimits | None = None, most: int = schemas.MAX_PROBLEMS) -> list[Problem]:
    """Every fault of `job`, which may be any JSON value. Its status is not the user's, and is passed over."""
    if isinstance(job, dict):
        job = schemas.without_nulls({key: value for key, value in job.items() if key != "status"})
    problems = schemas.check("trainingjob", job, most)
    if len(problems) >= most or not isinstance(job, dict):
        return problems
    # The other rules read what the schema passed, so that all faults come at once.
    faulty = {problem.path for problem in problems}
    sound = schemas.pruned(job, faulty) if faulty else job
    spec = sound.get("spec", {})
    more = [*_metadata(sound.get("metadata", {})), *_across_fields(spec), *_environment(spec)]
    for role in _ROLES:
        more += _resources(role, spec.get(role, {}).get("resources", {}))
    if limits:
        more += _against_limits(spec, limits)
    metadata = job.get("metadata")
    if isinstance(metadata, dict) and not metadata.keys() & {"name", "generateName"}:
        more.append(Problem(("metadata", "name"), "is required: the job's name"))
    reported = set(faulty)
    for problem in more:
        unread = any(problem.path[:length] in faulty for length in range(1, len(problem.path)))
        if not unread and problem.path not in reported:
            reported.add(problem.path)
            problems.append(problem)
    return problems[:most]


def warnings(job: Any) -> list[Problem]:
    """Old spellings, fields with no effect, and a launcher that would split the job.

    A stored job may have faults, so any JSON value will do.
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
    pserver = _fields_at(job, "spec", "pserver")
    count = pserver.get("min-instance", 1)
    if pserver.get("max-instance", count) != count:
        found.append(Problem(("spec", "pserver", "max-instance"), f"is ignored; the job runs {quote(count)}"))
    trainer = _fields_at(job, "spec", "trainer")
    several = trainer.get("max-instance", trainer.get("min-instance", 1)) != 1
    if several and (launcher := launchers.find(str(trainer.get("entrypoint")))) and launcher.split_warning:
        found.append(Problem(("spec", "trainer", "entrypoint"), launcher.split_warning))
    return found


def _fields_at(value: Any, *path: str) -> Fields:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _label_keys(path: FieldPath, mapping: Fields) -> Iterator[Problem]:
    for key in mapping:
        if not names.is_label_key(key):
            yield Problem((*path, key), "is not a valid key: use NAME or domain/NAME, with no spaces")


def _metadata(metadata: Fields) -> Iterator[Problem]:
    for part in ("labels", "annotations"):
        yield from _label_keys(("metadata", part), metadata.get(part, {}))


def _across_fields(spec: Fields) -> Iterator[Problem]:
    for role in ("trainer", "pserver"):
        fewest = spec.get(role, {}).get("min-instance", 1)
        most = spec.get(role, {}).get("max-instance", fewest)
        if most < fewest:
            yield Problem(("spec", role, "max-instance"), f"is {most}, below min-instance ({fewest})")
    trainer = spec.get("trainer", {})
    if trainer.get("entrypoint", "").isspace():
        yield Problem(("spec", "trainer", "entrypoint"), "must not be empty")
    if "passes" in spec and trainer.get("passes", spec["passes"]) != spec["passes"]:
        message = f"is {trainer['passes']}, but spec.passes is {spec['passes']}; keep one of them"
        yield Problem(("spec", "trainer", "passes"), message)
    last = (
        sum(spec.get(key, _SPEC[key]["default"]) for key in ("port", "ports_num", "ports_num_for_sparse")) - 1
    )
    if last > 65535:
        yield Problem(
            ("spec", "port"), f"with ports_num and ports_num_for_sparse it ends at {last}, past 65535"
        )
    if spec.get("framework") == "pytorch" and "pserver" in spec and spec["pserver"].get("min-instance", 1):
        yield Problem(("spec", "pserver"), "a PyTorch job has no parameter servers; remove this field")
    if spec.get("fault_tolerant") is False and spec.get("backoffLimit"):
        yield Problem(
            ("spec", "backoffLimit"), "has no effect with fault_tolerant: false; remove one of them"
        )
    yield from _label_keys(("spec", "nodeSelector"), spec.get("nodeSelector", {}))
    for index, toleration in enumerate(spec.get("tolerations", [])):
        if not names.is_label_key(toleration.get("key", "")):
            yield Problem(
                ("spec", "tolerations", index, "key"), "is not a valid key: use NAME or domain/NAME"
            )
        if toleration.get("operator") == "Exists" and toleration.get("value"):
            yield Problem(("spec", "tolerations", index, "value"), "must be empty with the operator Exists")


def _environment(spec: Fields) -> Iterator[Problem]:
    seen = set()
    for index, variable in enumerate(spec.get("env", [])):
        if "value" in variable and "valueFrom" in variable:
            yield Problem(("spec", "env", index, "valueFrom"), "give value or valueFrom, not both")
        if (name := variable.get("name")) in seen:
            yield Problem(("spec", "env", index, "name"), f"{quote(name)} is set twice")
        seen.add(name)


def _amounts(resources: Fields) -> dict[tuple[str, str], Fraction]:
    return {
        (part, key): quantities.parse(value)
        for part, values in resources.items()
        for key, value in values.items()
        if not compute_resources.amount_fault(key, value)
    }


def _resources(role: str, resources: Fields) -> Iterator[Problem]:
    path = ("spec", role, "resources")
    for part, values in resources.items():
        for key, value in values.items():
            if fault := compute_resources.amount_fault(key, value):
                yield Problem((*path, part, key), fault)
    sound = _amounts(resources)
    for key in ("cpu", "memory"):
        if ("limits", key) in sound and sound.get(("requests", key), 0) > sound["limits", key]:
            asked, most = quote(resources["requests"][key]), quote(resources["limits"][key])
            yield Problem((*path, "requests", key), f"{asked} is more than its limit, {most}")
    gpus = [(place, count) for place, count in sound.items() if place[1] in (GPU, OLD_GPU)]
    for place, count in gpus[1:]:
        if count != gpus[0][1]:
            yield Problem((*path, *place), f"is {count} here and {gpus[0][1]} above; give the GPUs once")


def _against_limits(spec: Fields, limits: JobLimits) -> Iterator[Problem]:
    def allowed(patterns: tuple[str, ...]) -> str:
        return f"is not allowed in this namespace; the admin allows {', '.join(patterns) or 'none'}"

    def over(path: FieldPath, value: object, most: object) -> Problem:
        return Problem(path, f"{quote(value)} is over this namespace's limit of {most}")

    image = spec.get("image", _SPEC["image"]["default"])
    if not matches(image, limits.images):
        yield Problem(("spec", "image"), f"{quote(image)} {allowed(limits.images)}")
    ceiling = limits.pod.write() | dict.fromkeys((GPU, OLD_GPU), str(limits.pod.gpus))
    for role, most in (("trainer", limits.trainers), ("pserver", limits.pservers)):
        if role not in spec:
            continue
        counts = {"min-instance": spec[role].get("min-instance", 1)}
        if role == "trainer":
            counts["max-instance"] = spec[role].get("max-instance", 0)
        yield from (over(("spec", role, key), count, most) for key, count in counts.items() if count > most)
        resources = spec[role].get("resources", {})
        for key, default in compute_resources.DEFAULT_REQUESTS.write().items():
            if not any(key in values for values in resources.values()):
                resources = resources | {"requests": resources.get("requests", {}) | {key: default}}
        for (part, key), amount in _amounts(resources).items():
            if amount > quantities.parse(ceiling[key]):
                yield over(
                    ("spec", role, "resources", part, key), resources[part][key], f"{ceiling[key]} a pod"
                )
    if 0 < limits.run_seconds < spec.get("activeDeadlineSeconds", 0):
        yield over(("spec", "activeDeadlineSeconds"), spec["activeDeadlineSeconds"], limits.run_seconds)
    for key, value in spec.get("nodeSelector", {}).items():
        if not matches(f"{key}={value}", limits.node_selectors):
            yield Problem(("spec", "nodeSelector", key), f"{quote(value)} {allowed(limits.node_selectors)}")
    for index, toleration in enumerate(spec.get("tolerations", [])):
        if not matches(key := toleration.get("key", ""), limits.tolerations):
            yield Problem(
                ("spec", "tolerations", index, "key"), f"{quote(key)} {allowed(limits.tolerations)}"
            )
