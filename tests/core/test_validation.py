"""What is said of a TrainingJob: by the schema, by the rules across fields, and by the admin's limits."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddle_core import limits, schemas, validation
from paddle_core.compute_resources import GPU, OLD_GPU
from tests.support.jobs import job

SHIPPED = limits.parse(limits.shipped_text()).default.job
SECRET = {"secretKeyRef": {"name": "wandb.keys", "key": "api-key"}}
FULL = job(
    "full",
    metadata={"labels": {"example.com/team": "vision"}, "annotations": {"note": "any text"}},
    image="registry.example.com:5000/team/image:1.0",
    imagePullSecrets=[{"name": "registry"}],
    framework="paddle",
    port=7000,
    ports_num=2,
    passes=3,
    fault_tolerant=True,
    backoffLimit=2,
    activeDeadlineSeconds=60,
    trainer={
        "passes": 3,
        "workspace": "/pfs/code",
        "max-instance": 4,
        "resources": {"requests": {"cpu": 0.5, "memory": "600Mi"}, "limits": {"cpu": "2", OLD_GPU: 1}},
    },
    pserver={"min-instance": 2, "max-instance": 2, "resources": {"limits": {"memory": "1G"}}},
    master={"etcd-endpoint": "", "resources": {"limits": {"cpu": "100m"}}},
    env=[{"name": "A", "value": ""}, {"name": "B", "valueFrom": SECRET}],
    nodeSelector={"gpu-model": "a100"},
    tolerations=[{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}],
)


def said(problems):
    return [problem.describe() for problem in problems]


def asking(**parts):
    return {"trainer": {"resources": parts}}


def limited(**values):
    return limits.parse(json.dumps({"format": 1, "default": {"job": values}})).default.job


@pytest.mark.parametrize(
    "manifest",
    [
        job("a"),
        FULL,
        job("a", metadata={"name": None, "generateName": "sweep-"}),
        job("a", status={"phase": "anything", "other": 1}),
        job("a", framework="pytorch", pserver={"min-instance": 0}),
        job("a", port=65534),
        job("a", **asking(limits={GPU: 2, OLD_GPU: "2"})),
        job("a") | {"metadata": {"name": "a", "creationTimestamp": None, "labels": None}},
    ],
)
def test_a_valid_job_has_no_faults(manifest):
    assert validation.check(manifest) == []


@pytest.mark.parametrize(
    ("overrides", "field", "words"),
    [
        ({"trainer": {"min-instanse": 1}}, "spec.trainer.min-instanse", 'did you mean "min-instance"?'),
        ({"trainer": {"minInstance": 1}}, "spec.trainer.minInstance", 'did you mean "min-instance"?'),
        ({"trainer": {"replicas": 1}}, "spec.trainer.replicas", 'did you mean "min-instance"?'),
        ({"trainer": {"image": "a"}}, "spec.trainer.image", 'put it under "spec"?'),
        ({"workspace": "/a"}, "spec.workspace", 'put it under "trainer"?'),
        ({"\u0456mage": "a"}, 'spec["\\u0456mage"]', 'did you mean "image"?'),
        ({"zzz": 1}, "spec.zzz", "the fields here are image, "),
        ({"volumes": []}, "spec.volumes", "/pfs"),
        ({"VolumeMounts": []}, "spec.VolumeMounts", "/pfs"),
        ({"host_network": True}, "spec.host_network", "not supported"),
        ({"trainer": None}, "spec.trainer", "is required"),
        ({"trainer": {"entrypoint": None}}, "spec.trainer.entrypoint", "is required: the shell line"),
        ({"trainer": {"entrypoint": ""}}, "spec.trainer.entrypoint", "must not be empty"),
        ({"trainer": {"entrypoint": " \n"}}, "spec.trainer.entrypoint", "must not be empty"),
        ({"trainer": {"entrypoint": ["python"]}}, "spec.trainer.entrypoint", "must be text, not a list"),
        ({"trainer": {"workspace": "code"}}, "spec.trainer.workspace", "an absolute path"),
        ({"trainer": {"min-instance": 0}}, "spec.trainer.min-instance", "at least 1, not 0"),
        ({"trainer": {"min-instance": "1"}}, "spec.trainer.min-instance", "remove the quotes"),
        ({"trainer": {"min-instance": True}}, "spec.trainer.min-instance", "a whole number, not true"),
        ({"metadata": {"name": None}}, "metadata.name", "is required"),
        ({"metadata": {"name": "My_Job"}}, "metadata.name", "lower-case letters"),
        ({"metadata": {"name": "a\n"}}, "metadata.name", "is not valid"),
        ({"metadata": {"name": "a" * 51}}, "metadata.name", "51 characters long; the most is 50"),
        ({"metadata": {"labels": {"v": 1}}}, "metadata.labels.v", "put it in quotes"),
        ({"metadata": {"labels": {"a b": "c"}}}, 'metadata.labels["a b"]', "not a valid key"),
        ({"kind": "Trainingjob"}, "kind", 'did you mean "TrainingJob"?'),
        ({"framework": "torch"}, "spec.framework", 'did you mean "pytorch"?'),
        ({"framework": 3}, "spec.framework", "must be text"),
        ({"imagePullSecrets": [{"name": "a..b"}]}, "spec.imagePullSecrets[0].name", "is not valid"),
        ({"env": ["A=1"]}, "spec.env[0]", "must be a mapping"),
        (asking(cpu=1), "spec.trainer.resources.cpu", 'put it under "requests"?'),
        (asking(limits={"gpu": 1}), "spec.trainer.resources.limits.gpu", f'did you mean "{GPU}"?'),
        # Rules across fields.
        ({"trainer": {"min-instance": 3}}, "spec.trainer.max-instance", "is 1, below min-instance (3)"),
        ({"pserver": {"min-instance": 2, "max-instance": 1}}, "spec.pserver.max-instance", "below"),
        ({"passes": 2, "trainer": {"passes": 3}}, "spec.trainer.passes", "spec.passes is 2"),
        ({"port": 65535}, "spec.port", "ends at 65536"),
        ({"framework": "pytorch", "pserver": {}}, "spec.pserver", "no parameter servers"),
        ({"fault_tolerant": False, "backoffLimit": 1}, "spec.backoffLimit", "has no effect"),
        ({"env": [{"name": "A"}, {"name": "A"}]}, "spec.env[1].name", "set twice"),
        ({"env": [{"name": "A", "value": "", "valueFrom": SECRET}]}, "spec.env[0].valueFrom", "not both"),
        ({"nodeSelector": {"a/b/c": "d"}}, 'spec.nodeSelector["a/b/c"]', "not a valid key"),
        ({"tolerations": [{"operator": "Exists"}]}, "spec.tolerations[0].key", "is required"),
        (
            {"tolerations": [{"key": "a", "operator": "Exists", "value": "b"}]},
            "spec.tolerations[0].value",
            "must be empty",
        ),
        (
            asking(requests={"cpu": 2}, limits={"cpu": "1500m"}),
            "spec.trainer.resources.requests.cpu",
            'more than its limit, "1500m"',
        ),
        (
            asking(requests={GPU: 1}, limits={OLD_GPU: 2}),
            f'spec.trainer.resources.limits["{OLD_GPU}"]',
            "give the GPUs once",
        ),
    ],
)
def test_one_slip_gives_one_fault_with_its_field_and_its_cure(overrides, field, words):
    (problem,) = validation.check(job("a", **overrides))
    assert problem.field == field
    assert words in problem.message


@pytest.mark.parametrize("role", ["trainer", "pserver", "master"])
@pytest.mark.parametrize(
    ("resource", "value", "words"),
    [
        ("cpu", "1Gi", "is a memory size"),
        ("cpu", "500M", 'did you mean "500m"?'),
        ("cpu", 0, "more than 0"),
        ("cpu", "0.0001", "less than the smallest"),
        ("cpu", "two", "not a quantity"),
        ("cpu", True, "must be text or a number"),
        ("memory", "600m", 'did you mean "600Mi"?'),
        ("memory", 4, 'did you mean "4Gi"?'),
        ("memory", "512", 'did you mean "512Mi"?'),
        ("memory", "1e3", 'the least is "4Mi"'),
        ("memory", "4GB", '"4Gi"'),
        (GPU, 0.5, "whole number of GPUs"),
        (OLD_GPU, -1, "whole number of GPUs"),
    ],
)
def test_a_likely_slip_in_an_amount_is_caught_in_every_role(role, resource, value, words):
    manifest = job("a", **{role: {"resources": {"limits": {resource: value}}}})
    (problem,) = validation.check(manifest, SHIPPED)
    assert problem.path == ("spec", role, "resources", "limits", resource)
    assert words in problem.message


def test_faults_of_the_schema_of_the_rules_and_of_the_limits_come_at_once():
    manifest = job(
        "A",
        imagee="a",
        framework="pytorch",
        trainer={"min-instance": 2, "resources": {"limits": {"cpu": "1Gi", "memory": "1Ti"}}},
        pserver={"resources": {"limits": {"memory": "600m"}}},
    )
    assert sorted(problem.field for problem in validation.check(manifest, SHIPPED)) == [
        "metadata.name",
        "spec.imagee",
        "spec.pserver",
        "spec.pserver.resources.limits.memory",
        "spec.trainer.max-instance",
        "spec.trainer.resources.limits.cpu",
        "spec.trainer.resources.limits.memory",
    ]


def test_a_flood_of_faults_gives_a_bounded_reply():
    problems = validation.check(job("a", **{f"{number}{'x' * 1000}": 1 for number in range(300)}))
    assert len(problems) == schemas.MAX_PROBLEMS
    assert max(map(len, said(problems))) < 500


@pytest.mark.parametrize(
    ("limit", "within", "beyond", "words"),
    [
        ({"images": ["hub.io/*"]}, {"image": "hub.io/a/b:1"}, {"image": "hub.io.example/a"}, "hub.io/*"),
        ({"images": ["python:*"]}, {"image": "python:3"}, {}, '"paddlepaddle/paddlecloud-job" is not'),
        ({"trainers": 2}, {"trainer": {"max-instance": 2}}, {"trainer": {"max-instance": 3}}, "limit of 2"),
        ({"trainers": 1}, {}, {"trainer": {"min-instance": 2, "max-instance": None}}, "min-instance: 2"),
        ({"pservers": 0}, {}, {"pserver": {}}, "spec.pserver.min-instance: 1 is over"),
        ({"cpu": 2}, asking(limits={"cpu": "2000m"}), asking(limits={"cpu": "2001m"}), "limit of 2 a pod"),
        ({"cpu": "500m"}, asking(limits={"cpu": 0.5}), {}, 'requests.cpu: "1" is over'),
        ({"memory": "2G"}, asking(requests={"memory": "2G"}), asking(requests={"memory": "2Gi"}), "2G a pod"),
        ({"gpus": 0}, asking(limits={GPU: 0}), asking(limits={GPU: 1}), "limit of 0 a pod"),
        ({"gpus": 1}, asking(limits={OLD_GPU: 1}), asking(limits={OLD_GPU: 2}), "limit of 1 a pod"),
        ({"runSeconds": 60}, {"activeDeadlineSeconds": 60}, {"activeDeadlineSeconds": 61}, "limit of 60 s"),
        ({"nodeSelectors": ["a=*"]}, {"nodeSelector": {"a": "b"}}, {"nodeSelector": {"ab": "b"}}, "a=*"),
        ({}, {}, {"nodeSelector": {"a": "b"}}, "the admin allows none"),
        (
            {"tolerations": ["a"]},
            {"tolerations": [{"key": "a"}]},
            {"tolerations": [{"key": "b"}]},
            "allows a",
        ),
        (
            {},
            asking(limits={GPU: 1}) | {"tolerations": [{"key": GPU}]},
            asking(limits={GPU: 0}) | {"tolerations": [{"key": GPU}]},
            "the admin allows none",
        ),
        (
            {},
            asking(limits={OLD_GPU: 1}) | {"tolerations": [{"key": GPU}]},
            asking(limits={GPU: 1}) | {"tolerations": [{"key": GPU}], "pserver": {}},
            "Remove it: a pod that asks for the device tolerates its taint",
        ),
    ],
)
def test_a_job_may_reach_an_admins_limit_but_not_pass_it(limit, within, beyond, words):
    assert validation.check(job("a", **within), limited(**limit)) == []
    (fault,) = said(validation.check(job("a", **beyond), limited(**limit)))
    assert words in fault


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, []),
        ({"trainer": {"passes": 5, "max-instance": 6}}, []),
        (
            asking(limits={OLD_GPU: 1}),
            [f'spec.trainer.resources.limits["{OLD_GPU}"]: is an old spelling, read as "{GPU}"'],
        ),
        ({"master": {}}, ["spec.master: is not needed and is ignored; you can remove it"]),
        (
            {"pserver": {"min-instance": 2, "max-instance": 3}},
            ["spec.pserver.max-instance: is ignored; the job runs 2"],
        ),
    ],
)
def test_an_old_spelling_is_accepted_with_a_warning(overrides, expected):
    manifest = job("a", **overrides)
    assert validation.check(manifest, SHIPPED) == []
    assert said(validation.warnings(manifest)) == expected


def places(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def replaced(manifest, path, value):
    parent = manifest = copy.deepcopy(manifest)
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = value
    return manifest


def assert_judged_in_plain_lines(manifest):
    before = copy.deepcopy(manifest)
    lines = said([*validation.check(manifest, SHIPPED), *validation.warnings(manifest)])
    assert all(line.isascii() and line.isprintable() and line for line in lines)
    assert manifest == before


WORDS = st.sampled_from(sorted({step for path in places(FULL) for step in path if isinstance(step, str)}))
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8)
    | st.sampled_from(["1Gi", "600m", "1e64", "Exists", "pytorch"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(WORDS | st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(JSON)
def test_any_json_value_is_judged_without_an_exception(value):
    assert_judged_in_plain_lines(value)


@settings(max_examples=2 * settings().max_examples)
@given(st.data())
def test_a_valid_job_with_parts_replaced_is_judged_without_an_exception(data):
    manifest = FULL
    for _ in range(data.draw(st.integers(1, 3))):
        manifest = replaced(manifest, data.draw(st.sampled_from(list(places(manifest)))), data.draw(JSON))
    assert_judged_in_plain_lines(manifest)


@pytest.mark.parametrize("value", [None, True, -1, 0.5, "", "\n", [], [None, None], {}, {"a": []}], ids=repr)
def test_every_field_may_hold_every_type_without_an_exception(value):
    for path in places(FULL):
        assert_judged_in_plain_lines(replaced(FULL, path, value))
