"""Turns the submit form's fields into a manifest, and a manifest's faults back into the form's fields.

What is typed goes into the manifest as it is, so that the one validator checks it. This module does no I/O.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from paddle_core import compute_resources, durations, env_files, job_attribution, names
from paddle_core.kube.api import Object
from paddle_core.limits import JobLimits
from paddle_core.problems import RULE_REASON, InputError, Problem, quote
from paddle_core.training_job import TrainingJob
from paddle_proxy.base import refusals
from paddle_proxy.base.refusals import Cause, Refusal
from paddle_proxy.services.submission import NOTHING_SUBMITTED

DEFAULTS = {
    "name": "",
    "image": "python:3.12-slim",
    "framework": "paddle",
    "command": "python train.py",
    "folder": "",
    "fewest": "1",
    "most": "",
    "pservers": "0",
    "cpu": "1",
    "memory": "1Gi",
    "gpus": "0",
    "resources": "",
    "env": "",
    "labels": "",
    "deadline": "",
    "priority": "normal",
    "preemptible": "",
    "grace": "",
    "stall": "",
    "after": "",
    "requirements": "",
    "mounts": "",
}
FOLDER = "folder"
_RESOURCES = "resources"
# The form's fields that hold a duration, and the fields of the spec that they fill.
_DURATIONS = {
    "deadline": "activeDeadlineSeconds",
    "grace": "terminationGracePeriodSeconds",
    "stall": "stallSeconds",
}
# This matches the path of a trainer's resource that has no field of its own, and captures its name.
_OTHER_RESOURCE = re.compile(
    r'spec\.trainer\.resources\.limits(?!\.cpu$|\.memory$|\["nvidia\.com/gpu"\]$)(?:\.|\[")(.*?)(?:"\])?'
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Each key is a part of a field's path in the manifest, and its value is the form's field that fills it.
_FIELDS = {
    "metadata.labels": "labels",
    "metadata.namespace": "",
    "spec.activeDeadlineSeconds": "deadline",
    "spec.priority": "priority",
    "spec.preemptible": "preemptible",
    "spec.terminationGracePeriodSeconds": "grace",
    "spec.requirements": "requirements",
    "spec.mounts": "mounts",
    "spec.stallSeconds": "stall",
    "spec.after": "after",
    "metadata.name": "name",
    "spec.image": "image",
    "spec.framework": "framework",
    "env": "env",
    "entrypoint": "command",
    "workspace": "folder",
    FOLDER: "folder",
    "trainer.min-instance": "fewest",
    "trainer.max-instance": "most",
    ".cpu": "cpu",
    ".memory": "memory",
    compute_resources.GPU: "gpus",
    "spec.pserver": "pservers",
}


def initial_fields(limits: JobLimits | None) -> dict[str, str]:
    """The fields of a new form. It names no image where the admin has set a default."""
    return DEFAULTS | ({"image": ""} if limits and limits.default_image else {})


def to_manifest(form: Mapping[str, str], workspace: str = "") -> Object:
    typed = {name: form.get(name, "").strip() for name in DEFAULTS}
    each = _without_empty({"cpu": _number(typed["cpu"]), "memory": typed["memory"]})
    gpus = _without_empty({compute_resources.GPU: _number(typed["gpus"]) or ""})
    trainer = {
        "entrypoint": typed["command"],
        **_without_empty(
            {
                "workspace": workspace,
                "min-instance": _number(typed["fewest"]),
                "max-instance": _number(typed["most"]),
            }
        ),
        "resources": {"limits": each | gpus | _parse_resources(form)[0]},
    }
    pservers = _number(typed["pservers"])
    spec = {
        "image": typed["image"],
        "requirements": typed["requirements"],
        "mounts": typed["mounts"].replace(",", " ").split() or "",
        "framework": typed["framework"],
        "trainer": trainer,
        "pserver": {"min-instance": pservers, "resources": {"limits": each}} if pservers else "",
        "env": _parse_env(form)[0] or "",
        **{field: _parse_duration(form, name)[0] for name, field in _DURATIONS.items()},
        "after": typed["after"].replace(",", " ").split() or "",
        "priority": "" if typed["priority"] == DEFAULTS["priority"] else typed["priority"],
        "preemptible": {"yes": True, "no": False}.get(typed["preemptible"], typed["preemptible"]),
    }
    metadata = {"name": typed["name"]} if typed["name"] else {"generateName": "job-"}
    return {
        "apiVersion": names.API_VERSION,
        "kind": names.KIND,
        "metadata": metadata | _without_empty({"labels": _parse_labels(form)[0] or ""}),
        "spec": _without_empty(spec),
    }


def as_written(job: TrainingJob) -> Object:
    """Return a stored job's manifest without what the cluster and kubectl added to it."""
    stored = job.manifest
    annotations = job_attribution.users_annotations(stored["metadata"].get("annotations", {}))
    annotations.pop(_LAST_APPLIED, None)
    metadata = {"name": job.name, "labels": dict(job.labels), "annotations": annotations}
    return {
        "apiVersion": stored["apiVersion"],
        "kind": stored["kind"],
        "metadata": {key: value for key, value in metadata.items() if value},
        "spec": stored.get("spec", {}),
    }


def to_list(jobs: list[Object]) -> Object:
    return {"apiVersion": "v1", "kind": "List", "items": jobs}


def find_problems(form: Mapping[str, str]) -> list[Problem]:
    """Find the faults that the validator cannot see, or would describe in the manifest's words."""
    problems = _parse_env(form)[1] + _parse_resources(form)[1]
    problems += _parse_labels(form)[1] + [
        fault for name in _DURATIONS for fault in _parse_duration(form, name)[1]
    ]
    fewest, most = (_number(form.get(name, "").strip()) for name in ("fewest", "most"))
    if isinstance(fewest, int) and isinstance(most, int) and most < fewest:
        message = f"is {most}, below the number of trainers ({fewest})"
        problems.append(Problem(("spec", "trainer", "max-instance"), message))
    return problems


def refusal(problems: Sequence[Problem], validation: Refusal | None = None) -> Refusal:
    """Refuse with the form's own problems, and with the validator's for the other fields."""
    result = refusals.from_problems(422, NOTHING_SUBMITTED, problems)
    if validation:
        causes = validation.causes or [refusals.cause(Problem((), validation.message))]
        own_fields = {problem.field for problem in problems}
        result.details["causes"] += [cause for cause in causes if cause.get("field") not in own_fields]
    return result


def group_by_field(causes: Sequence[Cause]) -> dict[str, list[str]]:
    """Group the messages by the form's field. Those that belong to no field are under the empty name."""
    messages: dict[str, list[str]] = {}
    for cause in causes:
        field, message = cause.get("field", ""), cause["message"]
        if other := _OTHER_RESOURCE.fullmatch(field):
            name, message = _RESOURCES, f"for {other[1]}: {message}"
        elif field in (_RESOURCES, "spec.trainer.resources.limits"):
            name = _RESOURCES
        else:
            name = next((name for part, name in _FIELDS.items() if part in field), "")
        # The form has no field for most of what a rule can ask, so the user needs the path to edit the YAML.
        if cause["reason"] == RULE_REASON:
            message = describe(cause)
        if message not in messages.setdefault(name, []):
            messages[name].append(message)
    return messages


def describe(cause: Cause) -> str:
    return " ".join(filter(None, (cause.get("field"), cause["message"])))


def as_notes(warnings: Sequence[Cause]) -> str:
    """Word a write's warnings, to follow the note that it succeeded."""
    return "".join(f" Note: {text.removesuffix('.')}." for text in dict.fromkeys(map(describe, warnings)))


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value != ""}


def _number(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?[0-9]{1,15}", text) else text


def _parse_resources(form: Mapping[str, str]) -> tuple[Object, list[Problem]]:
    """Read the field Other resources. Return its amounts by name, or else its first fault."""
    amounts: Object = {}
    for entry in form.get(_RESOURCES, "").replace(",", " ").split():
        name, _, amount = entry.partition("=")
        if not (name and amount):
            fault = f"write {quote(entry)} as NAME=AMOUNT, such as amd.com/gpu=2"
        elif name in amounts:
            fault = f"{quote(name)} is given twice"
        elif name != "pods" and not compute_resources.is_other(name):
            fault = f"{quote(name)} has a field of its own above"
        else:
            amounts[name] = _number(amount)
            continue
        return {}, [Problem((_RESOURCES,), fault)]
    return amounts, []


def _parse_labels(form: Mapping[str, str]) -> tuple[Object, list[Problem]]:
    """Read the Labels field. Return its values by key, or else its first fault."""
    labels: Object = {}
    for entry in form.get("labels", "").replace(",", " ").split():
        key, equals, value = entry.partition("=")
        if not equals or key in labels:
            fault = f"{quote(key)} is given twice" if equals else f"write {quote(entry)} as KEY=VALUE"
            return {}, [Problem(("metadata", "labels"), fault)]
        labels[key] = value
    return labels, []


def _parse_duration(form: Mapping[str, str], name: str) -> tuple[int | str, list[Problem]]:
    """Read a duration's field. Return its seconds, which are "" if it is empty, or else its fault."""
    if not (text := form.get(name, "").strip()):
        return "", []
    if (seconds := durations.parse(text)) is None:
        fault = f"{quote(text)} is not a duration, such as 90m, 12h or 2d"
        return "", [Problem(("spec", _DURATIONS[name]), fault)]
    return seconds, []


def _parse_env(form: Mapping[str, str]) -> tuple[list[Object], list[Problem]]:
    """Read the Environment field as an env file. Return its variables, or else its fault."""
    try:
        return [
            {"name": name, "value": value} for name, value in env_files.parse(form.get("env", "")).items()
        ], []
    except InputError as error:
        (fault,) = error.problems
        return [], [Problem(("env",), f"line {fault.line}: {fault.message}; write NAME=VALUE, one a line")]
