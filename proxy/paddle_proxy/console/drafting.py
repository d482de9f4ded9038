"""The submit form's fields into a manifest, and the API's faults back to the fields. No I/O.

What is typed goes into the manifest as it is, so that the one validator judges it.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from paddle_core import amounts, names
from paddle_core.kube.api import Object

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
# The end of a field's path, or a part of it, and the form's field that fills it.
_FIELDS = {
    "metadata.name": "name",
    "spec.image": "image",
    "spec.framework": "framework",
    "spec.env": "env",
    "entrypoint": "command",
    "workspace": "folder",
    "trainer.min-instance": "fewest",
    "trainer.max-instance": "most",
    ".cpu": "cpu",
    ".memory": "memory",
    amounts.GPU: "gpus",
    "spec.pserver": "pservers",
}


def manifest(form: Mapping[str, str], home: str) -> Object:
    typed = {name: form.get(name, "").strip() for name in DEFAULTS}
    each = _given({"cpu": _number(typed["cpu"]), "memory": typed["memory"]})
    folder = typed["folder"].removeprefix("pfs:")
    trainer = {
        "entrypoint": typed["command"],
        **_given(
            {
                "workspace": folder if folder.startswith("/") or not folder else f"{home}/{folder}",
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
        "env": [_variable(line) for line in form.get("env", "").split("\n") if line.strip()] or "",
    }
    metadata = {"name": typed["name"]} if typed["name"] else {"generateName": "job-"}
    return {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": metadata, "spec": _given(spec)}


def by_field(causes: Sequence[Object]) -> dict[str, list[str]]:
    """What belongs to no field is under the empty name."""
    found: dict[str, list[str]] = {}
    for cause in causes:
        path = cause.get("field", "")
        name = next((name for part, name in _FIELDS.items() if part in path), "")
        if cause["message"] not in found.setdefault(name, []):
            found[name].append(cause["message"])
    return found


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value != ""}


def _number(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?[0-9]{1,15}", text) else text


def _variable(line: str) -> Object:
    name, equals, value = line.strip().removeprefix("export ").partition("=")
    # With no value, a name would silently be empty. This way it fails the pattern for names.
    return (
        {"name": name.strip(), "value": value.strip()} if equals else {"name": f"{name} (write NAME=VALUE)"}
    )
