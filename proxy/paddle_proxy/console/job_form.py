"""The submit form's fields into a manifest, and the API's faults back to the fields. No I/O.

What is typed goes into the manifest as it is, so that the one validator judges it.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from paddle_core import compute_resources, env_files, manifests, names
from paddle_core.kube.api import Object
from paddle_core.problems import InputError, Problem
from paddle_proxy.base import refusals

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
    "env": "",
}
FOLDER = "folder"
# The end of a field's path, or a part of it, and the form's field that fills it.
_FIELDS = {
    "metadata.namespace": "",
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


def manifest(form: Mapping[str, str], workspace: str = "") -> Object:
    typed = {name: form.get(name, "").strip() for name in DEFAULTS}
    each = _given({"cpu": _number(typed["cpu"]), "memory": typed["memory"]})
    trainer = {
        "entrypoint": typed["command"],
        **_given(
            {
                "workspace": workspace,
                "min-instance": _number(typed["fewest"]),
                "max-instance": _number(typed["most"]),
            }
        ),
        "resources": {"limits": each | _given({compute_resources.GPU: _number(typed["gpus"]) or ""})},
    }
    pservers = _number(typed["pservers"])
    spec = {
        "image": typed["image"],
        "framework": typed["framework"],
        "trainer": trainer,
        "pserver": {"min-instance": pservers, "resources": {"limits": each}} if pservers else "",
        "env": variables(form)[0] or "",
    }
    metadata = {"name": typed["name"]} if typed["name"] else {"generateName": "job-"}
    return {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": metadata, "spec": _given(spec)}


def by_field(causes: Sequence[Object]) -> dict[str, list[str]]:
    """What belongs to no field is under the empty name."""
    found: dict[str, list[str]] = {}
    for cause in causes:
        path = cause.get("field", "")
        name = next((name for part, name in _FIELDS.items() if part in path), "")
        message = cause["message"].replace("min-instance", "the number of trainers")
        message = f"this {message}" if message.startswith(("is ", "must ", "has ")) else message
        if message not in found.setdefault(name, []):
            found[name].append(message)
    return found


def jobs_in(text: bytes) -> list[Object]:
    """Of a valid manifest."""
    return [item.value for item in manifests.read(text)]


def as_list(jobs: list[Object]) -> Object:
    return {"apiVersion": "v1", "kind": "List", "items": jobs}


def refusal(problems: Sequence[Problem], earlier: refusals.Refusal | None = None) -> refusals.Refusal:
    """The form's own faults, with those of an `earlier` refusal by the API."""
    own = refusals.listing(422, "nothing was submitted", problems)
    own.details["causes"] += earlier.details.get("causes", [{"message": earlier.message}]) if earlier else []
    return own


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value != ""}


def _number(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?[0-9]{1,15}", text) else text


def variables(form: Mapping[str, str]) -> tuple[list[Object], list[Problem]]:
    """The Environment field is read as an env file is. Gives its variables, or else its fault."""
    try:
        return [
            {"name": name, "value": value} for name, value in env_files.parse(form.get("env", "")).items()
        ], []
    except InputError as error:
        (fault,) = error.problems
        return [], [Problem(("env",), f"line {fault.line}: {fault.message}; write NAME=VALUE, one a line")]
