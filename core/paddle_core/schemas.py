"""Checks values against the JSON Schemas, and explains each problem to people."""

import functools
import json
import re
from collections.abc import Container, Iterator
from importlib import resources
from typing import Any

from paddle_core.problems import FieldPath, Problem, quote, suggest

Schema = dict[str, Any]

# This is more than anyone fixes at once. It bounds the work and the reply for a hostile body.
MAX_PROBLEMS = 100

_TYPE_WORDS = {
    "object": "a mapping of fields",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}


@functools.cache
def load(name: str) -> Schema:
    """Load a schema from `schemas/` and inline its references, as a CRD requires."""
    schema: Schema = json.loads(resources.files("paddle_schemas").joinpath(f"{name}.json").read_bytes())
    definitions = schema.pop("$defs")

    def inline(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        target = definitions[node["$ref"].removeprefix("#/$defs/")] if "$ref" in node else {}
        return {key: inline(value) for key, value in (target | node).items() if key != "$ref"}

    return dict(inline(schema))


def without_nulls(value: Any) -> Any:
    """Drop the fields whose value is null, since Kubernetes reads them as absent."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value]
    return value


def pruned(value: Any, faulty: Container[FieldPath], path: FieldPath = ()) -> Any:
    """Drop the faulty parts of `value`, so that other rules can trust its types. Lists keep their indexes."""
    if isinstance(value, dict):
        kept = (key for key in value if (*path, key) not in faulty)
        return {key: pruned(value[key], faulty, (*path, key)) for key in kept}
    if isinstance(value, list):
        return [
            {} if (*path, index) in faulty else pruned(item, faulty, (*path, index))
            for index, item in enumerate(value)
        ]
    return value


def check(name: str, value: Any, most: int = MAX_PROBLEMS) -> list[Problem]:
    found: dict[Problem, None] = {}
    for error in _validator(name).iter_errors(value):
        for problem in _explain(name, error):
            found[problem] = None
            if len(found) >= most:
                return list(found)
    return list(found)


@functools.cache
def _validator(name: str) -> Any:
    # jsonschema takes about 50 ms to import, and a command that only reads the defaults does not need it.
    import jsonschema

    def match_whole(_: object, pattern: str, value: object, __: object) -> Iterator[Exception]:
        # Python's `$` also matches before a final newline; Go's, in the API server, does not.
        if isinstance(value, str) and not re.fullmatch(pattern, value):
            yield jsonschema.ValidationError("")

    extend: Any = jsonschema.validators.extend
    return extend(jsonschema.Draft202012Validator, {"pattern": match_whole})(load(name))


def _explain(name: str, error: Any) -> Iterator[Problem]:
    path: FieldPath = tuple(error.absolute_path)
    schema, value, rule = error.schema, error.instance, error.validator_value
    match error.validator:
        case "additionalProperties":
            for key in value:
                if key not in schema["properties"]:
                    yield Problem((*path, key), _explain_unknown_field(load(name), schema, key))
        case "required":
            for key in rule:
                if key not in value:
                    purpose = schema["properties"][key]["description"].partition(". ")[0].rstrip(".")
                    yield Problem((*path, key), f"is required: {purpose[0].lower()}{purpose[1:]}")
        case "type":
            yield Problem(path, _explain_wrong_type(rule, value))
        case "enum":
            if not _validator(name).is_type(value, schema["type"]):
                return
            hint = suggest(value, map(str, rule)) if isinstance(value, str) else ""
            yield Problem(path, f"must be {' or '.join(map(quote, rule))}, not {quote(value)}{hint}")
        case "pattern":
            yield Problem(path, f"{quote(value)} is not valid: use {schema['x-expected']}")
        case "minimum":
            yield Problem(path, f"must be at least {rule}, not {value}")
        case "maximum":
            yield Problem(path, f"must be at most {rule}, not {value}")
        case "minLength":
            yield Problem(path, "must not be empty")
        case "maxLength":
            yield Problem(path, f"is {len(value)} characters long; the most is {rule}")
        case "maxItems" | "maxProperties":
            yield Problem(path, f"has {len(value)} entries; the most is {rule}")
        case other:
            yield Problem(path, f"breaks the schema's rule {other}")


def _explain_wrong_type(types: str | list[str], value: object) -> str:
    wanted = " or ".join(_TYPE_WORDS[name] for name in ([types] if isinstance(types, str) else types))
    found = "a mapping" if isinstance(value, dict) else "a list" if isinstance(value, list) else quote(value)
    hint = ""
    if types == "string" and isinstance(value, int | float):
        hint = "; put it in quotes"
    elif types in ("integer", "boolean") and isinstance(value, str):
        hint = "; remove the quotes" if re.fullmatch(r"-?[0-9]+|true|false", value) else ""
    return f"must be {wanted}, not {found}{hint}"


def _explain_unknown_field(root: Schema, schema: Schema, key: str) -> str:
    if hint := schema.get("x-hints", {}).get(key):
        return str(hint)
    if hint := suggest(key, schema["properties"]):
        return f"unknown field{hint}"
    # A right name in the wrong place is usually a slip of indentation. Nearer places come first.
    for start in (schema, root):
        if place := _find_field(start, key):
            return f'unknown field here; did you mean to put it under "{".".join(place)}"?'
    return f"unknown field; the fields here are {', '.join(schema['properties'])}"


def _find_field(schema: Schema, key: str) -> tuple[str, ...] | None:
    """Find the shallowest place in `schema` that has a field named `key`."""
    queue: list[tuple[tuple[str, ...], Schema]] = [((), schema)]
    for place, node in queue:
        fields = node.get("properties", {})
        if place and key in fields:
            return place
        queue.extend(((*place, name), child) for name, child in fields.items() if name != "status")
    return None
