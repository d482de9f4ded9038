"""Writes the arguments of `submit` into a job, as its user could have written them in a file."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from paddle_core import frameworks, launchers, names
from paddle_core.compute_resources import GPU, OLD_GPU
from paddlecloud.errors import Invalid, Problem
from paddlecloud.jobs.drafts import NOTHING_SUBMITTED, Draft

DEFAULT_NAME = "paddle-cluster-job"
_TRAINER, _PSERVER = ("spec", "trainer"), ("spec", "pserver")
# Only a job of the framework `paddle` gets these variables.
_PADDLE_VARIABLE = re.compile(r"PADDLE_(?:TRAINER|PORT|CURRENT_ENDPOINT)|POD_IP|TRAINING_ROLE")


@dataclass(frozen=True)
class Overrides:
    """The arguments that set fields of a job. Each is None if it was not given."""

    name: str | None = None
    entry: str | None = None
    # A script in the package to run with python, as 2017's -topology gave it.
    topology: str | None = None
    trainers: int | None = None
    min_trainers: int | None = None
    max_trainers: int | None = None
    cpu: float | str | None = None
    gpus: int | None = None
    memory: str | None = None
    # Each trainer's resources by name. An amount of 0 removes one that the job file has.
    resources: Mapping[str, int | str] | None = None
    pservers: int | None = None
    pserver_cpu: float | str | None = None
    pserver_memory: str | None = None
    fault_tolerant: bool | None = None
    resize_policy: str | None = None
    passes: int | None = None
    image: str | None = None
    registry: str | None = None
    framework: str | None = None
    env: Mapping[str, str] | None = None
    # This maps the name of a variable to SECRET/KEY.
    secrets: Mapping[str, str] | None = None
    labels: Mapping[str, str] | None = None
    # The job fails once it has run for this many seconds.
    deadline: int | None = None
    priority: str | None = None
    preemptible: bool | None = None
    # The seconds between SIGTERM and SIGKILL.
    grace: int | None = None
    # The path of a pip requirements file. An empty one removes the job file's.
    requirements: str | None = None
    # The namespaces whose homes the job reads.
    mounts: Sequence[str] | None = None
    stall: int | None = None
    # The jobs and sweeps that must succeed first.
    after: Sequence[str] | None = None


def from_arguments(**arguments: Any) -> Overrides:
    """The SDK's caller may give one name in place of a list, and a path in place of text."""
    for name, value in arguments.items():
        if isinstance(value, os.PathLike):
            arguments[name] = os.fspath(value)
        elif isinstance(value, str) and name in ("after", "mounts"):
            arguments[name] = [value]
    return Overrides(**arguments)


def name_prefix(folder_name: str) -> str:
    """Derive the start of a job's name from the name of its folder."""
    words = re.sub(r"[^a-z0-9]+", "-", folder_name.lower()).lstrip("-0123456789")
    return words[:40].rstrip("-") or DEFAULT_NAME


def default_draft(overrides: Overrides, folder_name: str, *, with_pservers: bool) -> Draft:
    """Build the job to start from when there is no job file. It has the defaults of the 2017 client."""
    pservers = (overrides.trainers or overrides.min_trainers or 1) if with_pservers else 0
    size = {"resources": {"limits": {"cpu": 1, "memory": "1Gi"}}}
    spec = {"trainer": {"entrypoint": "", "min-instance": 1, **size}}
    if pservers or overrides.pservers:
        spec["pserver"] = {"min-instance": pservers, **size}
    metadata = {"generateName": f"{name_prefix(folder_name)}-"}
    return Draft.of({"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": metadata, "spec": spec})


def apply(overrides: Overrides, draft: Draft) -> Draft:
    """Replace the field of each argument that was given."""
    if overrides.name is not None:
        draft = draft.set(("metadata", "generateName"), None)
    script = overrides.topology and PurePath(overrides.topology).as_posix()
    # Of two arguments for one field, the later in this list wins.
    for argument, steps, value in (
        ("name", ("metadata", "name"), overrides.name),
        ("topology", (*_TRAINER, "entrypoint"), script and f"python {shlex.quote(script)}"),
        ("entry", (*_TRAINER, "entrypoint"), overrides.entry),
        ("image", ("spec", "image"), overrides.image),
        ("registry", ("spec", "imagePullSecrets"), overrides.registry and [{"name": overrides.registry}]),
        ("framework", ("spec", "framework"), overrides.framework),
        ("fault_tolerant", ("spec", "fault_tolerant"), overrides.fault_tolerant),
        ("resize_policy", ("spec", "resizePolicy"), overrides.resize_policy),
        ("passes", ("spec", "passes"), overrides.passes),
        ("deadline", ("spec", "activeDeadlineSeconds"), overrides.deadline),
        ("priority", ("spec", "priority"), overrides.priority),
        ("preemptible", ("spec", "preemptible"), overrides.preemptible),
        ("grace", ("spec", "terminationGracePeriodSeconds"), overrides.grace),
        ("stall", ("spec", "stallSeconds"), overrides.stall),
        ("after", ("spec", "after"), list(overrides.after) if overrides.after else None),
        ("requirements", ("spec", "requirements"), overrides.requirements),
        ("mounts", ("spec", "mounts"), None if overrides.mounts is None else list(overrides.mounts)),
        *(("labels", ("metadata", "labels", key), value) for key, value in _labels(overrides).items()),
    ):
        if value is not None:
            draft = draft.set(steps, value, argument)
    if overrides.requirements == "":
        draft = draft.set(("spec", "requirements"), None)
    if overrides.passes is not None:
        draft = draft.set((*_TRAINER, "passes"), None)
    for step in (_set_counts, _set_resources, _set_env, _infer_framework):
        draft = step(overrides, draft)
    return draft


def _labels(overrides: Overrides) -> Mapping[str, str]:
    labels = {} if overrides.labels is None else overrides.labels
    if not isinstance(labels, Mapping) or not all(
        isinstance(text, str) for text in (*labels, *labels.values())
    ):
        fault = 'must map keys to text, as in {"cost-center": "42"}'
        raise Invalid(NOTHING_SUBMITTED, [Problem(fault, argument="labels")])
    return labels


def _set_counts(overrides: Overrides, draft: Draft) -> Draft:
    minimum, maximum = (*_TRAINER, "min-instance"), (*_TRAINER, "max-instance")
    if overrides.trainers is not None:
        draft = draft.set(minimum, overrides.trainers, "trainers").set(maximum, None)
    if overrides.min_trainers is not None:
        draft = draft.set(minimum, overrides.min_trainers, "min_trainers")
        if (overrides.trainers or 0) > overrides.min_trainers:
            draft = draft.set(maximum, overrides.trainers, "trainers")
    if overrides.max_trainers is not None:
        draft = draft.set(maximum, overrides.max_trainers, "max_trainers")
    if overrides.pservers == 0:
        return draft.set(_PSERVER, None)
    if overrides.pservers is not None:
        draft = draft.set(_PSERVER, draft.get(*_PSERVER) or {}, "pservers")
        return draft.set((*_PSERVER, "min-instance"), overrides.pservers).set(
            (*_PSERVER, "max-instance"), None
        )
    return draft


def _set_resources(overrides: Overrides, draft: Draft) -> Draft:
    """Set each amount as a limit, and remove the request and the old spelling that could contradict it."""
    for argument, role, key, value in (
        ("cpu", _TRAINER, "cpu", overrides.cpu),
        ("memory", _TRAINER, "memory", overrides.memory),
        ("gpus", _TRAINER, GPU, overrides.gpus),
        *(("resources", _TRAINER, name, amount) for name, amount in _other_resources(overrides).items()),
        ("pserver_cpu", _PSERVER, "cpu", overrides.pserver_cpu),
        ("pserver_memory", _PSERVER, "memory", overrides.pserver_memory),
    ):
        if value is None or (role == _PSERVER and draft.get(*role) is None):
            continue
        old_gpus = [("requests", OLD_GPU), ("limits", OLD_GPU)] if key == GPU else []
        for steps in [("requests", key), *old_gpus]:
            if draft.get(*role, "resources", *steps) is not None:
                draft = draft.set((*role, "resources", *steps), None)
        amount = int(value) if re.fullmatch(r"[0-9]{1,18}", str(value)) else str(value)
        is_removed = not (value and amount) and key not in ("cpu", "memory")
        draft = draft.set((*role, "resources", "limits", key), None if is_removed else amount, argument)
    return draft


def _other_resources(overrides: Overrides) -> Mapping[str, int | str]:
    resources = {} if overrides.resources is None else overrides.resources
    if not isinstance(resources, Mapping) or not all(isinstance(name, str) for name in resources):
        fault = 'must map names to amounts, as in {"amd.com/gpu": 2}'
        raise Invalid(NOTHING_SUBMITTED, [Problem(fault, argument="resources")])
    for name, own in (("cpu", overrides.cpu), ("memory", overrides.memory), (GPU, overrides.gpus)):
        if name in resources and own is not None:
            raise Invalid(NOTHING_SUBMITTED, [Problem(f"{name} is given twice", argument="resources")])
    return resources


def _set_env(overrides: Overrides, draft: Draft) -> Draft:
    variables: dict[str, dict[str, Any]] = (
        {"TOPOLOGY": {"value": overrides.topology}} if overrides.topology else {}
    )
    variables |= {name: {"value": value} for name, value in (overrides.env or {}).items()}
    for name, reference in (overrides.secrets or {}).items():
        if not (match := re.fullmatch(r"([^=/]+)/([^=/]+)", reference)):
            # The text is not quoted, since it may be the secret's value, given by mistake.
            raise Invalid(NOTHING_SUBMITTED, [Problem("write each value as SECRET/KEY", argument="secrets")])
        variables[name] = {"valueFrom": {"secretKeyRef": {"name": match[1], "key": match[2]}}}
    written = draft.get("spec", "env") or []
    if not variables or not isinstance(written, list):
        return draft
    kept = [
        entry for entry in written if not (isinstance(entry, dict) and str(entry.get("name")) in variables)
    ]
    draft = draft.set(("spec", "env"), kept + [{"name": name, **value} for name, value in variables.items()])
    for index, name in enumerate(variables, len(kept)):
        if "valueFrom" in variables[name] or name in (overrides.env or {}):
            draft = draft.attribute_to(
                "secrets" if "valueFrom" in variables[name] else "env", ("spec", "env", index)
            )
    return draft


def _infer_framework(overrides: Overrides, draft: Draft) -> Draft:
    """Take the framework from a launcher in `entry`, unless the job needs the present one."""
    launcher = launchers.find(overrides.entry or "")
    if (
        not launcher
        or overrides.framework
        or (draft.get("spec", "framework"), launcher.framework) == (frameworks.LIGHTNING, frameworks.PYTORCH)
        or draft.get(*_PSERVER) is not None
        or _PADDLE_VARIABLE.search(overrides.entry or "")
    ):
        return draft
    return draft.set(("spec", "framework"), launcher.framework, "entry")
