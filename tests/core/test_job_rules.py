"""Reading job.rules from the limits file: what is refused when an admin applies it."""

import pytest

from paddle_core import job_rules, limits, rule_schemas
from paddle_core.problems import InputError
from tests.support.job_rules import EXAMPLES, at, limits_text, rule

LABELLED = at("metadata", {"required": ["labels"]})


def faults(text):
    with pytest.raises(InputError) as error:
        limits.parse(text)
    return [problem.describe() for problem in error.value.problems]


def doubling(levels, leaf):
    """A small schema that expands to about 3 * 2**levels subschemas."""
    chain = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$defs": chain | {f"d{levels}": leaf}, "$ref": "#/$defs/d0"}


def test_a_namespace_adds_its_rules_to_the_default_ones():
    own = {"a": [rule(LABELLED, "own\n  words\n")], "b": None}
    parsed = limits.parse(limits_text({"message": "all", "schema": LABELLED}, namespaces=own))
    listed = {name: [(each.action, each.message) for each in parsed.of(name).job.rules] for name in "abc"}
    common = [("deny", "all")]
    assert listed == {"a": [*common, ("deny", "own words")], "b": common, "c": common}


def test_an_empty_list_is_refused_where_it_looks_like_an_exemption():
    assert "does not lift" in faults(limits_text(rule(LABELLED), namespaces={"a": []}))[0]
    assert limits.parse(limits_text(namespaces={"a": []})).of("a").job.rules == ()


def test_limits_are_equal_only_if_their_rules_are():
    first = limits.parse(EXAMPLES)
    rule_schemas.compile_schema.cache_clear()
    assert first == limits.parse(EXAMPLES) != limits.parse(EXAMPLES.replace("[cost-center]", "[owner]"))


def test_a_fault_has_its_line_and_column():
    line = EXAMPLES[: EXAMPLES.index("labels: {required")].count("\n") + 1
    assert faults(EXAMPLES.replace("labels: {required", "labels: {requird")) == [
        f"{line}:26: default.job.rules[0].schema.properties.metadata.properties.labels.requird:"
        ' unknown keyword; did you mean "required"?'
    ]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"schema": LABELLED}, "message: is required"),
        ({"message": "a"}, "schema: is required"),
        (rule(LABELLED, action="block"), 'must be "deny" or "warn"'),
        (rule(LABELLED, " "), "can be printed"),
        (rule(LABELLED, "a\x1b[2J"), "can be printed"),
        (rule([LABELLED]), "must be a mapping"),
        ("a", "must be a mapping"),
        (None, "must be a mapping"),
    ],
)
def test_a_malformed_rule_is_refused(entry, words):
    assert words in faults(limits_text(entry))[0]


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"title": "a"}, "checks nothing"),
        ({"type": "text"}, "type: is not valid JSON Schema"),
        ({"required": "spec"}, "required: is not valid JSON Schema"),
        ({"required": [1, "a"]}, "must list names"),
        ({"required": None}, "required: is not valid JSON Schema"),
        ({"anyOf": []}, "anyOf: is not valid JSON Schema"),
        ({"properties": ["spec"]}, "properties: is not valid JSON Schema"),
        ({"$ref": 3}, "is not valid JSON Schema"),
        (at("spec", None), "spec: must be a schema"),
        ({"spec": {}}, 'goes under "properties"'),
        (at("spec.imag", False), 'did you mean "image"?'),
        (at("spec.env", {"items": {"required": ["nam"]}}), 'did you mean "name"?'),
        (at("spec.kill", False), 'rules see no field "kill"'),
        (at("status", False), 'rules see no field "status"'),
        ({"then": LABELLED}, 'no effect without "if"'),
        ({"if": LABELLED}, 'no effect without "then"'),
        (at("spec.image", {"format": "regex"}), "format: is not supported"),
        ({"unevaluatedProperties": False}, "is not supported"),
        # This would make jsonschema switch to a validator with Python's `re`.
        ({"not": {"$schema": "https://json-schema.org/draft/2020-12/schema"}}, "is not supported"),
        (at("spec.image", {"pattern": "^(?!.*:latest)"}), 'to forbid a match, use "not"'),
        ({"patternProperties": {"(": True}}, "not a pattern that RE2 accepts"),
        (at("spec.image", {"pattern": r"\pL{1000}"}), "pattern too large"),
        ({"$ref": "https://127.0.0.1:1/rule.json"}, "only to its own definitions"),
        ({"$ref": "file:///rule.json"}, "only to its own definitions"),
        ({"$ref": "#"}, "only to its own definitions"),
        ({"$dynamicRef": "#a"}, "only to its own definitions"),
        ({"$id": "https://127.0.0.1:1/"}, "only to its own definitions"),
        (LABELLED | {"$defs": {"unused": {"$ref": "rule.json"}}}, "only to its own definitions"),
        ({"$ref": "#/$defs/gpu", "$defs": {"gpus": LABELLED}}, 'did you mean "gpus"?'),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"not": {"$ref": "#/$defs/a"}}}}, "cannot be recursive"),
        (doubling(10, False), "more than 1,000 subschemas"),
        (doubling(40, False), "more than 32 subschemas deep"),
        ({"const": "x" * rule_schemas.MAX_BYTES}, "larger than 64 KiB"),
    ],
)
def test_a_schema_that_would_not_do_what_it_says_is_refused(schema, words):
    assert words in faults(limits_text(rule(schema)))[0]


def test_the_rules_of_a_list_and_of_the_file_are_bounded():
    large = [rule({"anyOf": [True] * 900, "title": str(number)}) for number in range(6)]
    assert f"list have more than {job_rules.MAX_SUBSCHEMAS_IN_LIST:,}" in faults(limits_text(*large))[0]
    spread = {f"team-{number}": [each] for number, each in enumerate(large)}
    assert "file have more than" in faults(limits_text(namespaces=spread))[0]
    assert len(limits.parse(limits_text(namespaces=dict.fromkeys(spread, large[:1]))).namespaces) == 6
