"""What the admin's rules find in a job."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddle_core import documents, job_review, limits, rule_schemas, rule_validator
from paddle_core.compute_resources import GPU, OLD_GPU
from tests.support.job_rules import EXAMPLES, at, limits_text, rule
from tests.support.jobs import job

SHIPPED = limits.parse(EXAMPLES).default.job
GOOD = {"metadata": {"labels": {"cost-center": "a"}}, "image": "python:3.12", "ttlSecondsAfterFinished": 9}
LABEL, DEADLINE = "metadata.labels.cost-center", "spec.activeDeadlineSeconds"


def with_rule(schema, action="deny", **others):
    return limits.parse(limits_text(rule(schema, action=action), **others)).default.job


def denied(new, allowed, old=None):
    return [problem.field for problem in job_review.check_rules("deny", new, old, allowed, "team")]


def asking(part, name, amount):
    return {"resources": {part: {name: amount}}}


@pytest.mark.parametrize(
    ("change", "fields"),
    [
        ({}, []),
        ({"metadata": {}}, [LABEL]),
        ({"image": "python:latest"}, ["spec.image"]),
        ({"image": "python"}, ["spec.image"]),
        ({"image": "registry:5000/python"}, ["spec.image"]),
        ({"image": None}, ["spec.image"]),
        ({"image": "python@sha256:" + "0" * 64}, []),
        ({"trainer": asking("limits", GPU, 1)}, [DEADLINE]),
        ({"trainer": asking("limits", GPU, "1000m")}, [DEADLINE]),
        ({"trainer": asking("requests", OLD_GPU, "1")}, [DEADLINE]),
        ({"pserver": asking("limits", GPU, 1)}, [DEADLINE]),
        ({"trainer": asking("limits", GPU, "0")}, []),
        ({"trainer": asking("limits", GPU, 1), "activeDeadlineSeconds": 604800}, []),
        ({"trainer": asking("limits", GPU, 1), "activeDeadlineSeconds": 604801}, [DEADLINE]),
    ],
)
def test_the_shipped_examples_do_what_they_say(change, fields):
    review = job_review.review(job("a", **GOOD | change), SHIPPED)
    assert ([problem.field for problem in review.problems], review.warnings) == (fields, [])


def test_a_review_has_the_limits_too_and_keeps_warnings_apart():
    review = job_review.review(job("a", image="a:1", trainer={"max-instance": 65}), SHIPPED)
    assert [problem.field for problem in review.problems] == ["spec.trainer.max-instance", LABEL]
    assert review.problems[1].message == "breaks the admin's rule: give the label cost-center"
    assert [warning.field for warning in review.warnings] == ["spec.ttlSecondsAfterFinished"]


@pytest.mark.parametrize("value", [None, [], {}, job("a", spec=3), job("a", trainer="b"), job("a", image=5)])
def test_an_invalid_job_is_left_to_the_schema(value):
    problems = job_review.review(value, SHIPPED).problems
    assert problems and not any(problem.from_rule for problem in problems)


@pytest.mark.parametrize(
    ("path", "schema", "change"),
    [
        ("spec.framework", {"const": "pytorch"}, {}),
        ("spec.image", {"not": {"pattern": ":latest$"}}, {}),
        ("spec.passes", {"maximum": 3}, {"trainer": {"passes": 4}}),
        ("spec.trainer.passes", {"maximum": 3}, {"passes": 4}),
        ("spec.trainer.max-instance", {"maximum": 3}, {"trainer": {"min-instance": 4, "max-instance": None}}),
        (
            "spec.trainer.resources.limits.cpu",
            {"maximum": 2},
            {"trainer": asking("requests", "cpu", "2001m")},
        ),
        ("spec.trainer.resources.requests.memory", {"maximum": 2**29}, {}),
        ("spec.pserver.entrypoint", {"not": {"pattern": "train"}}, {"pserver": {"min-instance": 1}}),
        ("spec.fault_tolerant", {"const": False}, {"backoffLimit": 2}),
        ("spec.activeDeadlineSeconds", {"maximum": 60}, {}),
        ("metadata.name", {"pattern": "^exp-"}, {"metadata": {"name": None, "generateName": "a-"}}),
        ("metadata.namespace", {"const": "other"}, {"metadata": {"namespace": "other"}}),
    ],
)
def test_a_default_or_another_spelling_does_not_dodge_a_rule(path, schema, change):
    allowed = with_rule(at(path, schema), defaultImage="a:latest", runSeconds=61)
    assert denied(job("a", **change), allowed) == [path]


def test_a_null_counts_as_the_api_server_stores_it():
    new = job("a")
    new["metadata"]["labels"], new["spec"]["backoffLimit"] = {"urgent": None}, None
    assert denied(new, with_rule(at("metadata.labels.urgent", False))) == ["metadata.labels.urgent"]
    assert denied(new, with_rule(at("spec", {"required": ["backoffLimit"]}))) == ["spec.backoffLimit"]


def test_a_rule_can_require_a_field_that_has_a_default():
    allowed = with_rule(at("spec", {"required": ["image"]}))
    assert (denied(job("a"), allowed), denied(job("a", image="a"), allowed)) == (["spec.image"], [])


def test_what_kubectl_and_the_cluster_add_is_not_seen():
    added = {"uid": "1", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}}
    allowed = with_rule(at("metadata.annotations", {"maxProperties": 0}))
    assert denied(job("a", metadata=added, status={"phase": "Running"}), allowed) == []


@pytest.mark.parametrize(
    ("schema", "fields"),
    [
        ({"not": at("spec.image", {"pattern": "a"})}, ["spec.image"]),
        (at("spec", {"not": {"required": ["env"]}}), ["spec.env"]),
        ({"anyOf": [at("spec.image", {"const": "b"}), at("spec.image", {"const": "c"})]}, ["spec.image"]),
        ({"oneOf": [at("spec.image", False), at("spec.env", False)]}, ["spec"]),
        (at("spec.env", {"items": at("name", {"pattern": "^A"})}), ["spec.env[1].name"]),
        (at("spec", {"dependentRequired": {"env": ["nodeSelector"]}}), ["spec.nodeSelector"]),
        (at("metadata.labels", {"propertyNames": {"pattern": "^x"}}), ["metadata.labels.y"]),
        (
            at("metadata.labels", {"patternProperties": {"^x": True}, "additionalProperties": False}),
            ["metadata.labels.y"],
        ),
        ({"not": {}}, [""]),
    ],
)
def test_a_fault_names_the_narrowest_field(schema, fields):
    new = job("a", image="a", env=[{"name": "A"}, {"name": "B"}], metadata={"labels": {"x": "", "y": ""}})
    assert denied(new, with_rule(schema)) == fields


@pytest.mark.parametrize(
    ("before", "after", "fields"),
    [
        ({}, {"kill": True}, []),
        ({"suspend": True}, {}, []),
        ({}, {"trainer": {"max-instance": 2}}, []),
        ({}, {"metadata": {"labels": {"other": "a"}}}, []),
        ({"image": "a:latest"}, {"image": "b:latest"}, ["spec.image"]),
        ({}, {"trainer": asking("limits", GPU, 1)}, [DEADLINE]),
        (GOOD, GOOD | {"metadata": {}}, [LABEL]),
        ({"port": 1, "image": "a:1"}, {"image": "a:1"}, [LABEL]),
    ],
)
def test_only_what_an_edit_makes_wrong_is_refused(before, after, fields):
    assert denied(job("a", **after), SHIPPED, job("a", **before)) == fields


@pytest.mark.parametrize("action", ["deny", "warn"])
@pytest.mark.parametrize("switch", ["kill", "suspend"])
def test_even_a_rule_about_the_whole_job_says_nothing_when_it_is_stopped(action, switch):
    allowed, old = with_rule({"const": 1}, action), job("a", metadata={"resourceVersion": "1"})
    assert job_review.check_rules(action, job("a", passes=2), old, allowed) != []
    assert job_review.check_rules(action, job("a", **{switch: True}), old, allowed) == []


@pytest.mark.parametrize(
    "schema",
    [
        {"additionalProperties": {"pattern": "^(a+)+$"}},
        {"propertyNames": {"pattern": "^(a+)+$"}},
        {"patternProperties": {"^(a+)+$": True}, "additionalProperties": False},
    ],
)
def test_a_pattern_that_would_backtrack_for_ever_gets_its_answer(schema):
    key = "a" * 62 + "b"
    new = job("a", metadata={"annotations": {key: "a" * 30_000 + "!"}})
    assert denied(new, with_rule(at("metadata.annotations", schema))) == [f"metadata.annotations.{key}"]


@pytest.mark.parametrize(
    "schema",
    [
        {"items": at("value", {"pattern": "[ab]*a[ab]{1000}[ab]{1000}c"})},
        {"allOf": [{"uniqueItems": True}] * 2},
        {"anyOf": [{"type": "string"}] * 900},
    ],
)
def test_a_job_that_takes_too_many_steps_is_refused_but_can_be_killed(schema, monkeypatch):
    monkeypatch.setattr(job_review, "Budget", lambda: rule_validator.Budget(5000))
    env = [{"name": f"V{number}", "value": "a" * 1000} for number in range(200)]
    allowed, large = with_rule(at("spec.env", schema)), job("a", env=env)
    (problem,) = job_review.check_rules("deny", large, None, allowed)
    assert "too large to be checked" in problem.message
    assert denied(job("a", env=env, kill=True), allowed, large) == []


def test_the_largest_list_of_variables_fits_the_budget_of_everyday_rules():
    each = at("spec.env", {"items": at("value", {"not": {"pattern": "AKIA[0-9A-Z]{16}"}})})
    allowed = limits.parse(limits_text(*[rule(each)] * 3)).default.job
    env = [{"name": f"V{number}", "value": "a" * 1200} for number in range(200)]
    assert denied(job("a", env=env), allowed) == []


def test_warnings_are_bounded():
    rules = [rule(at("spec.env", {"items": False}), f"rule {number}", "warn") for number in range(9)]
    new = job("a", env=[{"name": f"V{number}"} for number in range(9)])
    warnings = job_review.review(new, limits.parse(limits_text(*rules)).default.job).warnings
    assert len(warnings) == job_review.MAX_WARNINGS
    assert warnings[job_review.MAX_FIELDS_PER_RULE].message.endswith("rule 1")


_NAMES = st.sampled_from(["a", "b", "ab"])
_PATTERNS = st.sampled_from(["^a", "b$"])
_VALUES = st.recursive(
    _NAMES | st.integers(0, 1),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_NAMES, inner, max_size=3),
    max_leaves=5,
)
_SCHEMAS = st.recursive(
    st.sampled_from([True, False, {"pattern": "^a"}, {"required": ["a"]}, {"$ref": "#/$defs/text"}]),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "properties": st.dictionaries(_NAMES, inner, max_size=1),
            "patternProperties": st.dictionaries(_PATTERNS, inner, max_size=1),
            "dependentRequired": st.just({"a": ["b"]}),
            "oneOf": st.lists(inner, min_size=1, max_size=2),
            **dict.fromkeys(("additionalProperties", "propertyNames", "not", "items"), inner),
        },
    ),
    max_leaves=4,
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(_SCHEMAS, st.lists(_VALUES, min_size=4, max_size=4))
def test_a_compiled_schema_agrees_with_plain_jsonschema(schema, values):
    whole = {"additionalProperties": schema, "$defs": {"text": {"type": "string"}}}
    compiled = rule_schemas.compile_schema(json.dumps(whole)).schema
    for value in values:
        failures = rule_validator.find_failures(compiled, {"a": value}, rule_validator.Budget())
        assert (not failures) == jsonschema.Draft202012Validator(whole).is_valid({"a": value})


def test_the_rules_on_the_docs_page_do_what_it_says():
    page = (Path(__file__).parents[2] / "docs" / "job-rules.md").read_text()
    first, exemption, doctor = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    (problem,) = job_review.review(job("a"), limits.parse(first).default.job).problems
    assert problem.describe() in page
    allowed = limits.parse(limits_text(*documents.read_yaml(exemption.encode())[0].value)).default.job
    assert [len(job_review.review(job("a"), allowed, name).problems) for name in ("team-lab", "a")] == [0, 1]
    allowed = limits.parse(limits_text(*documents.read_yaml(doctor.encode())[0].value)).default.job
    teams = ("doctor-0123456789ab", "doctor-who")
    assert [len(job_review.review(job("a"), allowed, name).problems) for name in teams] == [0, 1]
