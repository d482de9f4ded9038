"""Limits that hold job.rules."""

import json
from importlib import resources
from typing import Any

EXAMPLES = resources.files("paddle_policies").joinpath("example-rules.yaml").read_text()


def at(path: str, schema: Any) -> dict[str, Any]:
    """A schema that applies `schema` to the field at a dotted path, if the job has it."""
    for name in reversed(path.split(".")):
        schema = {"properties": {name: schema}}
    return dict(schema)


def rule(schema: Any, message: str = "no", action: str = "deny") -> dict[str, Any]:
    return {"message": message, "action": action, "schema": schema}


def limits_text(*rules: Any, namespaces: dict[str, list[Any]] | None = None, **job: Any) -> str:
    own = {name: {"job": {"rules": listed}} for name, listed in (namespaces or {}).items()}
    return json.dumps({"format": 1, "default": {"job": {"rules": rules, **job}}, "namespaces": own})
