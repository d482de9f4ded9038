"""The admin's job.rules hold on every kind of write, and their messages reach every client."""

import json

import pytest

from paddle_core import names
from paddle_core.kube.api import APPLY_PATCH, MERGE_PATCH
from paddle_proxy.services.kubernetes.patches import JSON_PATCH
from paddlecloud import Client, Invalid
from tests.support import console_clients, policies
from tests.support.job_rules import at, limits_text, rule
from tests.support.jobs import job

RULES = [
    rule(at("spec.image", {"not": {"pattern": ":latest$"}}), "pin the <tag>"),
    rule(at("spec.trainer.max-instance", {"maximum": 3}), "three at most"),
    rule(at("metadata.labels", {"required": ["owner"]}), 'name the "owner", 谢谢', "warn"),
]
DENIED = "breaks the admin's rule: pin the <tag>"
TOO_MANY = "breaks the admin's rule: three at most"
ADVICE = """goes against the admin's advice: name the "owner", 谢谢"""
OWNER = "metadata.labels.owner"


def pinned(name, **changes):
    return job(name, **{"image": "a:1", "suspend": True} | changes)


def create(user, manifest):
    response = user.request("POST", names.jobs_path(user.namespace), manifest)
    assert response.status == 201, response.body


def stored(user, name):
    return user.request("GET", names.jobs_path(user.namespace, name))


def causes(response):
    assert response.status == 422, response.body
    return [(cause["field"], cause["message"]) for cause in response.json["details"]["causes"]]


@pytest.fixture(scope="module", autouse=True)
def _rules(admin, user):
    create(user, pinned("old", image="a:latest"))
    with policies.limited(admin, limits_text(namespaces={user.namespace: RULES})):
        yield


@pytest.mark.parametrize("query", ["", "&dryRun=All"])
def test_no_kind_of_write_gets_past_a_rule(user, name, query, eventually):
    def send(method, target, body, kind="application/json"):
        path = f"{names.jobs_path(user.namespace, target)}?fieldManager=test{query}"
        return user.request(
            method, path + "&force=true" * (kind == APPLY_PATCH), body, headers={"Content-Type": kind}
        )

    def update():
        current = stored(user, name).json
        response = send("PUT", name, current | {"spec": latest["spec"]})
        return response.status != 409 and response

    latest = pinned(name, image="a:latest")
    responses = [send("POST", "", latest), send("PATCH", name, latest, APPLY_PATCH)]
    assert stored(user, name).status == 404
    create(user, pinned(name))
    responses += [
        eventually(update),
        send("PATCH", name, {"spec": {"image": "a:latest"}}, MERGE_PATCH),
        send("PATCH", name, [{"op": "replace", "path": "/spec/image", "value": "a:latest"}], JSON_PATCH),
        send("PATCH", name, latest, APPLY_PATCH),
    ]
    assert [causes(response) for response in responses] == [[("spec.image", DENIED)]] * 6
    scaled = send("PATCH", f"{name}/scale", {"spec": {"replicas": 4}}, MERGE_PATCH)
    assert causes(scaled) == [("spec.trainer.max-instance", TOO_MANY)]
    assert stored(user, name).json["spec"] == pinned(name)["spec"]


def test_a_job_from_before_the_rule_can_be_scaled_killed_and_deleted(user):
    user.paddlectl("scale", "old", "--max", "2")
    path = names.jobs_path(user.namespace, "old")
    killed = user.request("PATCH", path, {"spec": {"kill": True}}, headers={"Content-Type": MERGE_PATCH})
    assert (killed.status, killed.headers.get("Warning")) == (200, None)
    assert user.request("DELETE", path).status == 200


def test_another_namespace_is_not_held_to_the_rules_and_does_not_learn_them(user, bob, name):
    latest = pinned(name, image="a:latest")
    assert bob.request("POST", f"{names.jobs_path('bob')}?dryRun=All", latest).status == 201
    refused = bob.request("POST", f"/paddle/v1/jobs?namespace={user.namespace}", latest)
    assert refused.status == 403
    assert "pin the" not in refused.json["message"]


def test_kubectl_shows_the_refusal_and_the_warning(user, name):
    refused = user.kubectl("create", "-f", "-", input=pinned(name, image="a:latest"), check=False)
    assert f"spec.image: {DENIED}" in refused.stderr
    assert user.kubectl("create", "-f", "-", input=pinned(name)).stderr == f"Warning: {OWNER}: {ADVICE}\n"


@pytest.mark.heavy
def test_paddlectl_shows_the_refusal_and_each_warning_once(user, name, tmp_path):
    def run(command, **changes):
        (file := tmp_path / "job.json").write_text(json.dumps(pinned(name, master={}, **changes)))
        return user.paddlectl(command, "-f", file, check=False).stderr

    assert f"spec.image: {DENIED}" in run("submit", image="a:latest")
    for output in (run("apply"), run("apply", passes=2)):
        assert (output.count(f"{OWNER}: {ADVICE}"), output.count("spec.master")) == (1, 1)
    assert f"spec.image: {DENIED}" in run("apply", image="a:latest")
    assert f"{OWNER}: {ADVICE}" in user.paddlectl("scale", name, "--max", "2").stderr
    refused = user.paddlectl("scale", name, "--max", "4", check=False)
    assert f"spec.trainer.max-instance: {TOO_MANY}" in refused.stderr


@pytest.mark.heavy
def test_a_fault_of_a_job_with_no_file_names_no_file(user, tmp_path):
    (tmp_path / "train.py").touch()
    result = user.paddlectl("submit", tmp_path, "--image=a:1", "-e", "true", "--dry-run")
    assert f"warning: {OWNER}: {ADVICE}" in result.stderr.splitlines()


@pytest.mark.heavy
def test_the_console_shows_the_refusal_and_the_warning(admin, user, name):
    console = console_clients.signed_in(admin, user.name)
    form = {"name": name, "command": "true", "image": "a:1", "framework": "paddle", "fewest": "1"}
    refused = console.post("submit", **form | {"image": "a:latest"}, do="submit")
    assert f"spec.image {DENIED}" in refused.text
    assert "<tag>" not in refused.source
    for button in ("check", "submit"):
        assert f"{OWNER} {ADVICE}" in console.post("submit", **form, do=button).text
    scale, uid = f"jobs/{user.namespace}/{name}/scale", stored(user, name).json["metadata"]["uid"]
    assert f"{OWNER} {ADVICE}" in console.post(scale, uid=uid, fewest=1, most=2).text
    assert f"spec.trainer.max-instance {TOO_MANY}" in console.post(scale, uid=uid, fewest=1, most=4).text


@pytest.mark.heavy
def test_the_form_and_the_sdk_give_a_job_its_labels_and_deadline(admin, user, name):
    console = console_clients.signed_in(admin, user.name)
    form = {"name": name, "command": "true", "image": "a:1", "fewest": "1"}
    refused = console.post("submit", **form, labels="owner", deadline="soon").text
    assert 'write "owner" as KEY=VALUE' in refused.replace("Write", "write")
    assert '"soon" is not a duration' in refused
    assert ADVICE not in console.post("submit", **form, labels="owner=42, a.io/b=", deadline="2h").text
    with Client(kubeconfig=user.kubeconfig) as client:
        with pytest.raises(Invalid, match="must map keys to text"):
            client.submit(manifest=pinned(name), labels={"owner": 42})
        client.submit(manifest=pinned(f"{name}-b"), labels={"owner": "42", "a.io/b": ""}, deadline=7200)
    for made in (stored(user, each).json for each in (name, f"{name}-b")):
        assert made["metadata"]["labels"] == {"owner": "42", "a.io/b": ""}
        assert made["spec"]["activeDeadlineSeconds"] == 7200
