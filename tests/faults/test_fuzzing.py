"""Damaged input gets a refusal from every parser: no other exception, no 500, and no hang."""

import hashlib
import json
from contextlib import closing
from urllib.parse import quote_from_bytes

import pytest
import yaml

from paddle_core import documents, file_paths, limits, manifests, quantities
from paddle_core.problems import InputError
from paddle_proxy.api import file_routes
from paddle_proxy.base import protobuf
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy import rules
from paddle_proxy.server import router
from tests.faults.mutations import variants
from tests.support import storage
from tests.support.apis import APPLY, JSON_PATCH, MERGE, YAML, create, idle, jobs_path

JOB = idle(
    "fuzz",
    metadata={"labels": {"a": "b"}, "annotations": {"c": "d"}},
    image="example/image:1",
    trainer={"resources": {"limits": {"cpu": "500m", "memory": "1Gi"}, "requests": {"cpu": 0.25}}},
)
JOB_YAML = yaml.safe_dump(JOB).encode()
POLICY = (
    b'# a note\np, role:admin, *, *, *, allow\np, bob, a, "pods/log", get, deny\ng, admin, role:admin, *\n'
)
LIMITS = yaml.safe_load(limits.shipped_text()) | {"namespaces": {"a": {"quota": {"cpu": "1500m"}}}}
LISTED = [
    {"path": "a/b", "size": 0, "sha256": hashlib.sha256().hexdigest(), "executable": True},
    {"path": "c"},
]
ATTRIBUTES = protobuf.build([(1, b"alice"), (2, b"get"), (5, b"pods"), (6, b"log")])
PROTOBUF = protobuf.build([(2, protobuf.build([(2, protobuf.build([(1, ATTRIBUTES)]))]))])
REVIEW = {"spec": {"resourceAttributes": {"namespace": "a", "verb": "get", "resource": "pods", "group": ""}}}
REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


def text(data):
    return data.decode(errors="replace")


# Each parser, a sample that it accepts, and the one exception that it may raise.
PARSERS = {
    "path": (lambda data: router.match("GET", text(data)), b"/api/v1/namespaces/a/pods?limit=1", Refusal),
    "protobuf": (lambda data: protobuf.pick(data, 2, 2, 1, 5), PROTOBUF, ValueError),
    "yaml": (manifests.read, JOB_YAML, InputError),
    "json": (documents.read_json, JOB, InputError),
    "policy": (lambda data: rules.parse(text(data)), POLICY, InputError),
    "limits": (lambda data: limits.parse(text(data)), LIMITS, InputError),
    "quantity": (lambda data: quantities.parse(text(data)), b"12.5Gi", ValueError),
    "storage path": (lambda data: file_paths.split(text(data)), b"data/a b/c.txt", ValueError),
    "batch": (lambda data: file_routes.parse_batch(data + b"\n"), LISTED, Refusal),
}


@pytest.mark.parametrize("name", PARSERS)
def test_a_parser_accepts_or_refuses_damaged_input(name):
    parse, sample, refused = PARSERS[name]
    outcomes = set()
    for data in variants(sample, 300):
        try:
            parse(data)
            outcomes.add("accepted")
        except refused as error:
            outcomes.add("refused")
            assert str(error).encode(), data
        except Exception as error:
            raise AssertionError(data) from error
    assert outcomes == {"accepted", "refused"}


def requests(user):
    """For each way in: a sample that is accepted, and what makes a request of a variant."""
    jobs, one = jobs_path(user.namespace), jobs_path(user.namespace, "fuzz")

    def body(method, path, headers=None, wrap=lambda data: data):
        return lambda data: (method, path, wrap(data), headers or {})

    def target(start, safe=""):
        return lambda data: ("GET", start + quote_from_bytes(data, safe), None, {})

    def policy(name):
        def wrap(data):
            return json.dumps({"files": {name: text(data)}, "force": True}).encode()

        return body("PUT", "/paddle/v1/policy?dryRun=All", wrap=wrap)

    def with_memory(data):
        return json.dumps(idle("new", trainer={"resources": {"limits": {"memory": text(data)}}})).encode()

    punctuation = "".join(map(chr, range(33, 127)))
    new, submit = JOB | {"metadata": JOB["metadata"] | {"name": "new"}}, "/paddle/v1/jobs?dryRun=All"
    protobuf = {"Content-Type": "application/vnd.kubernetes.protobuf"}
    steps = [{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}]
    return {
        "path": (f"{one[1:]}?pretty=true".encode(), target("/", punctuation)),
        "query": (b"limit=5&labelSelector=a%3Db&resourceVersion=0", target("/api/v1/pods?", punctuation)),
        "protobuf": (b"k8s\0" + PROTOBUF, body("POST", REVIEWS, protobuf)),
        "review": (REVIEW, body("POST", REVIEWS)),
        "json": (new, body("POST", f"{jobs}?dryRun=All")),
        "yaml": (yaml.safe_dump(new).encode(), body("POST", f"{submit}&namespace={user.namespace}", YAML)),
        "merge patch": (JOB, body("PATCH", f"{one}?dryRun=All", MERGE)),
        "json patch": (steps, body("PATCH", f"{one}?dryRun=All", JSON_PATCH)),
        "apply": (JOB, body("PATCH", f"{one}?dryRun=All&fieldManager=fuzz&force=true", APPLY)),
        "quantity": (b"1.5Gi", body("POST", f"{jobs}?dryRun=All", wrap=with_memory)),
        "policy": (POLICY, policy("policy.csv")),
        "limits": (LIMITS, policy("limits.yaml")),
        "storage path": (b"kept/file", target(storage.route(user, "/content") + "path=")),
        "batch": (
            LISTED,
            body("POST", storage.route(user, "/batch"), storage.BYTES, lambda data: data + b"\n"),
        ),
        "batch read": (
            {"files": [{"path": "kept/file", "offset": 1, "size": 2}]},
            body("POST", storage.route(user, "/read")),
        ),
    }


@pytest.mark.parametrize("count", [20, pytest.param(250, marks=pytest.mark.heavy)])
@pytest.mark.heavy
def test_the_proxy_answers_damaged_requests_with_no_fault_of_its_own(admin, new_user, count):
    user, faults = new_user(), []
    create(user, "fuzz")
    assert storage.put(user, "kept/file", b"data").status == 200
    for name, (sample, build) in requests(user).items():
        person = admin if name in ("policy", "limits") else user
        signed = {"Authorization": f"Bearer {person.token}", "Content-Type": "application/json"}
        whole = sample if isinstance(sample, bytes) else json.dumps(sample).encode()
        with closing(person.connect()) as connection:
            for data in (whole, *variants(sample, count)):
                method, path, body, headers = build(data)
                connection.request(method, path, body, signed | headers)
                response = connection.getresponse()
                answer = response.read()
                if response.status >= (300 if data is whole else 500):
                    faults.append(f"{name}: {data[:400]!r} got {response.status} {answer[:400]!r}")
    assert not faults, "\n".join(faults)
