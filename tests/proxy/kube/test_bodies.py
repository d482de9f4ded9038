"""Bodies that are too large, too deep, ambiguous or compressed."""

import gzip
import json
from contextlib import closing

import pytest

from tests.support.apis import APPLY, GROUP, JSON_PATCH, MERGE, YAML, create, idle, jobs_path, refusal, stored

JSON = {"Content-Type": "application/json"}
ROUTES = {
    "create": ("POST", JSON),
    "create from YAML": ("POST", YAML),
    "replace": ("PUT", JSON),
    "merge": ("PATCH", MERGE),
    "json patch": ("PATCH", JSON_PATCH),
    "apply": ("PATCH", APPLY),
    "delete": ("DELETE", JSON),
}
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
UNREADABLE = {
    "oversized": (json.dumps({"spec": "x" * 300_000}), 413),
    "deep": ("[" * 20_000 + "]" * 20_000, 400),
    "duplicate key": ('{"spec": {"port": 1, "port": 2}}', 400),
    "keys alike but for case": ('{"spec": {}, "Spec": {}}', 400),
    "alias bomb": (BOMB, 400),
    "not UTF-8": (b'{"spec": "\xff"}', 400),
    "half a character": ('{"spec": "\\ud800"}', 400),
    "cut short": ('{"spec": {', 400),
}


@pytest.fixture(scope="module")
def target(user):
    return create(user, "target")


def send(person, route, body, **headers):
    method, content_type = ROUTES[route]
    path = jobs_path(person.namespace, "" if method == "POST" else "target")
    return person.request(method, path + "?fieldManager=m" * (route == "apply"), body, content_type | headers)


@pytest.mark.parametrize("kind", UNREADABLE)
@pytest.mark.parametrize("route", ROUTES)
def test_a_body_that_cannot_be_read_safely_is_refused(user, target, route, kind):
    body, code = UNREADABLE[kind]
    assert refusal(send(user, route, body), code)


@pytest.mark.parametrize(
    "body",
    [
        "null",
        "7",
        "[]",
        "[7]",
        "[{}]",
        '[{"op": "add", "path": 7}]',
        '[{"op": "replace", "path": "/spec", "value": 7}]',
        '[{"op": "test", "path": "/spec/suspend", "value": false}]',
        '{"metadata": 7}',
        '{"metadata": null}',
        '{"metadata": {"name": 7, "namespace": [], "resourceVersion": {}}}',
        '{"spec": {"port": 1e999}}',
        '{"spec": {"port": NaN}}',
        f'{{"spec": {{"port": {10**30}}}, "gracePeriodSeconds": {10**30}}}',
    ],
)
def test_a_body_of_the_wrong_shape_is_the_senders_fault_and_changes_nothing(user, target, body):
    for route in ROUTES.keys() - ({"json patch"} if body == "[]" else set()):
        response = send(user, route, body)
        assert response.status in (400, 409, 422), (route, response.body)
        assert refusal(response, response.status)
    assert stored(user, "target")["spec"] == target["spec"]


def test_yaml_faults_come_with_their_line_and_column(user):
    text = "apiVersion: paddlepaddle.org/v1\nkind: TrainingJob\nmetadata: {name: a}\nspec:\n  trainr: {}\n"
    causes = send(user, "create from YAML", text).json["details"]["causes"]
    assert ("spec.trainr", 5, 3) in [(one["field"], one["line"], one["column"]) for one in causes]


@pytest.mark.parametrize("headers", [{"Content-Type": "text/plain"}, {"Content-Encoding": "gzip"}], ids=str)
@pytest.mark.parametrize("route", ["create", "merge", "delete"])
def test_a_compressed_body_or_an_unknown_type_is_refused(user, target, route, headers):
    assert refusal(send(user, route, gzip.compress(b"{}"), **headers), 415)


@pytest.mark.parametrize(("namespace", "code"), [("", 413), ("bob", 403)])
def test_a_refusal_does_not_wait_for_the_body(user, namespace, code):
    headers = JSON | {"Authorization": f"Bearer {user.token}", "Content-Length": str(2**30)}
    with closing(user.connect()) as connection:
        connection.request("POST", jobs_path(namespace or user.namespace), headers=headers)
        assert connection.getresponse().status == code


def test_a_body_with_no_stated_length_is_held_to_the_same_size(user):
    headers = JSON | {"Authorization": f"Bearer {user.token}"}
    with closing(user.connect()) as connection:
        connection.request("POST", jobs_path(user.namespace), iter([b" " * 100_000] * 3), headers)
        assert connection.getresponse().status == 413


def test_patches_cannot_grow_a_job_past_the_size_of_a_body(user, name):
    create(user, name, metadata={"annotations": {"note": "x" * 250_000}})
    patch = {"spec": {"env": [{"name": f"V{number}", "value": "x" * 1000} for number in range(20)]}}
    assert "256 KiB" in refusal(user.request("PATCH", jobs_path(user.namespace, name), patch, MERGE), 422)


def test_a_patch_that_doubles_a_value_again_and_again_is_refused(user, target):
    steps = [{"op": "copy", "from": "/spec", "path": f"/spec/copy{number}"} for number in range(60)]
    assert refusal(send(user, "json patch", steps), 422)
    assert stored(user, "target")["spec"] == target["spec"]


@pytest.mark.parametrize("operation", ["add", "replace"])
@pytest.mark.parametrize(
    "value", [7, None, idle("target", trainer={"max-instance": 65})], ids=["7", "null", "job"]
)
def test_a_patch_of_the_whole_document_stores_nothing_faulty(user, target, operation, value):
    assert send(user, "json patch", [{"op": operation, "path": "", "value": value}]).status < 500
    assert stored(user, "target")["spec"] == target["spec"]


@pytest.mark.parametrize(("count", "everywhere"), [(1, False), (1, True), (6, False)])
def test_a_long_list_is_compressed_only_for_a_client_that_asks(user, name, count, everywhere):
    for number in range(count):
        manifest = idle(
            f"{name}-{number}", metadata={"labels": {name: ""}, "annotations": {"a": "x" * 200_000}}
        )
        assert user.request("POST", jobs_path(user.namespace), manifest).status == 201
    path = f"{GROUP}/trainingjobs" if everywhere else jobs_path(user.namespace)
    plain = user.request("GET", f"{path}?labelSelector={name}")
    packed = user.request("GET", f"{path}?labelSelector={name}", headers={"Accept-Encoding": "gzip"})
    assert (plain.headers["Content-Encoding"], packed.headers["Content-Encoding"]) == (None, "gzip")
    assert len(plain.json["items"]) == len(json.loads(gzip.decompress(packed.body))["items"]) == count
