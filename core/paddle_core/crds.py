"""Generates the CustomResourceDefinition from the TrainingJob schema. `make crd` runs this."""

from typing import Any

from paddle_core import names, schemas, yaml_writer

HEADER = "# Generated from schemas/trainingjob.json by `make crd`. Do not edit.\n"

_COLUMNS = [
    {"name": "Phase", "type": "string", "jsonPath": ".status.phase"},
    {"name": "Trainers", "type": "integer", "jsonPath": ".status.trainers"},
    {"name": "Min", "type": "integer", "jsonPath": ".spec.trainer.min-instance"},
    {"name": "Max", "type": "integer", "jsonPath": ".spec.trainer.max-instance"},
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    {"name": "Message", "type": "string", "jsonPath": ".status.message"},
    {"name": "Image", "type": "string", "jsonPath": ".spec.image", "priority": 1},
]


def render() -> str:
    schema = _to_structural(schemas.load("trainingjob"))
    # The API server owns the schema of metadata, and lets a CRD say nothing more of it.
    schema["properties"]["metadata"] = {"type": "object"}
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": _COLUMNS,
        "selectableFields": [{"jsonPath": ".spec.sweep.name"}],
        "schema": {"openAPIV3Schema": schema},
    }
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": names.JOBS},
        "spec": {
            "group": names.GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": names.KIND,
                "plural": "trainingjobs",
                "singular": "trainingjob",
                "shortNames": ["tj"],
                "categories": ["all"],
            },
            "versions": [version],
        },
    }
    return HEADER + yaml_writer.dump(definition)


def _to_structural(schema: schemas.Schema) -> schemas.Schema:
    """Reduce a schema to a structural one, which is the subset of JSON Schema that a CRD may hold."""
    result: dict[str, Any] = {}
    for key, value in schema.items():
        if key == "properties":
            # A CRD cannot have named fields beside free keys, so there the free keys stand for both.
            if schema.get("additionalProperties"):
                continue
            result[key] = {name: _to_structural(child) for name, child in value.items()}
        elif key in ("items", "additionalProperties"):
            if value:
                result[key] = _to_structural(value)
        elif key == "type" and isinstance(value, list):
            # x-kubernetes-int-or-string would refuse `cpu: 0.5`, which a Pod accepts.
            result["x-kubernetes-preserve-unknown-fields"] = True
        elif key not in ("$schema", "title", "default") and not key.startswith("x-"):
            result[key] = list(value) if isinstance(value, list) else value
    # A default is only described. The API server would store a real one, and jobs are stored as written.
    if "default" in schema:
        result["description"] += f" Default: {yaml_writer.dump([schema['default']])[2:].strip()}."
    return result


if __name__ == "__main__":
    print(render(), end="")
