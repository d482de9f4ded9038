"""The submit form's fields into a manifest, and the API's faults back to the fields. No I/O.

What is typed goes into the manifest as it is, so that the one validator judges it.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from paddle_core import amounts, manifests, names
from paddle_core.kube.api import Object
from paddle_core.problems import Problem, quote
from paddle_proxy import refusals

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
    amounts.GPU: "gpus",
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
        "resources": {"limits": each | _given({amounts.GPU: _number(typed["gpus"]) or ""})},
    }
    pservers = _number(typed["pservers"])
    spec = {
        "image": typed["image"],
        "framework": typed["framework"],
        "trainer": trainer,
        "pserver": {"min-instance": pservers, "resources": {"limits": each}} if pservers else "",
        "env": variables(form) or "",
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


def in_folder(text: bytes, workspace: str) -> Object:
    """The jobs of a valid manifest, with this working folder for each that names none."""
    jobs = [item.value for item in manifests.read(text)]
    for job in jobs:
        trainer = job["spec"]["trainer"]
        trainer["workspace"] = trainer.get("workspace") or workspace
    return {"apiVersion": "v1", "kind": "List", "items": jobs}


def refusal(field: str, message: str) -> refusals.Refusal:
    return refusals.listing(422, "nothing was submitted", [Problem((field,), message)])


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value != ""}


def _number(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?[0-9]{1,15}", text) else text


def variables(form: Mapping[str, str]) -> list[Object]:
    found = []
    for line in filter(None, map(str.strip, form.get("env", "").split("\n"))):
        name, equals, value = line.removeprefix("export ").partition("=")
        if not equals:
            raise refusal("env", f"{quote(name)} has no value; write NAME=VALUE")
        found.append({"name": name.strip(), "value": value.strip()})
    return found
