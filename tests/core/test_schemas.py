"""The schemas themselves, and the CRD that is made from one."""

from importlib import resources
from pathlib import Path

import jsonschema
import pytest
import yaml

from paddle_core import crds, schemas

NAMES = sorted(
    file.name.removesuffix(".json")
    for file in resources.files("paddle_schemas").iterdir()
    if file.name.endswith(".json")
)


def fields(schema, path="root"):
    yield path, schema
    children = schema.get("properties", {}) | {
        key: schema[key] for key in ("items", "additionalProperties") if schema.get(key)
    }
    for name, child in children.items():
        yield from fields(child, f"{path}.{name}")


@pytest.mark.parametrize("name", NAMES)
def test_every_field_has_a_description_that_is_a_sentence(name):
    found = fields(schemas.load(name))
    assert [path for path, field in found if not field.get("description", "").endswith(".")] == []


@pytest.mark.parametrize("name", NAMES)
def test_every_pattern_is_anchored_and_can_be_explained(name):
    patterns = {path: field for path, field in fields(schemas.load(name)) if "pattern" in field}
    assert [path for path, field in patterns.items() if "x-expected" not in field] == []
    assert [
        path for path, field in patterns.items() if field["pattern"][0] + field["pattern"][-1] != "^$"
    ] == []


@pytest.mark.parametrize("name", NAMES)
def test_no_mapping_lets_unknown_fields_through(name):
    mappings = [(path, field) for path, field in fields(schemas.load(name)) if field["type"] == "object"]
    assert [path for path, field in mappings if "additionalProperties" not in field] == []


def test_every_default_is_valid_for_its_field():
    defaults = {path: field for path, field in fields(schemas.load("trainingjob")) if "default" in field}
    valid = {
        path
        for path, field in defaults.items()
        if jsonschema.Draft202012Validator(field).is_valid(field["default"])
    }
    assert valid == defaults.keys() != set()


def test_the_crd_in_the_tree_is_the_one_that_the_schema_gives():
    assert (Path(__file__).parents[2] / "k8s" / "crd.yaml").read_text() == crds.render(), "run `make crd`"


def test_the_crd_describes_defaults_but_never_stores_them():
    schema = yaml.safe_load(crds.render())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert [path for path, field in fields(schema) if "default" in field] == []
    assert schema["properties"]["spec"]["properties"]["port"]["description"].endswith(" Default: 7164.")
