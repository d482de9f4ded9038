"""`kubectl scale` fixes a job's trainer count, under the same policy and limits as an edit."""

import dataclasses

import pytest

from paddle_proxy.base.calls import JOB_SCALE, Call
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services.kubernetes import scale
from tests.support import policies
from tests.support.apis import APPLY, JOBS, JSON_PATCH, MERGE, create, jobs_path, refusal, stored
from tests.support.waiting import eventually

ELASTIC = {"min-instance": 2, "max-instance": 8}
SET_THREE = {"op": "replace", "path": "/spec/replicas", "value": 3}


def bounds(person, name):
    trainer = stored(person, name)["spec"]["trainer"]
    return trainer["min-instance"], trainer["max-instance"]


def elastic_job(person, name):
    """Create a job of 2 to 8 trainers, and return the path of its scale."""
    create(person, name, trainer=ELASTIC)
    return f"{jobs_path(person.namespace, name)}/scale"


def replicas(count, **metadata):
    return {"metadata": metadata, "spec": {"replicas": count}}


def test_kubectl_scale_sets_both_bounds_and_is_audited(user, name, proxy_audit):
    elastic_job(user, name)
    result = user.kubectl("scale", f"tj/{name}", "--replicas=3")
    assert (result.stdout, result.stderr) == (f"trainingjob.paddlepaddle.org/{name} scaled\n", "")
    assert bounds(user, name) == (3, 3)
    (event,) = eventually(
        lambda: [one for one in proxy_audit.events() if (one["name"], one["verb"]) == (name, "patch")]
    )
    assert (event["user"], event["resource"], event["status"]) == (user.name, f"{JOBS}/scale", 200)
    assert f"{JOBS}, patch, allow" in event["rule"]


@pytest.mark.heavy
@pytest.mark.parametrize("binary", ["kubectl_binary", "old_kubectl_binary"])
def test_kubectls_options_for_scale_work(user, name, binary, request):
    person = dataclasses.replace(user, kubectl_binary=request.getfixturevalue(binary))
    elastic_job(user, name)

    def run(*options):
        return person.kubectl("scale", f"tj/{name}", *options, check=False)

    for options in (["--dry-run=server"], ["--dry-run=client"], ["--current-replicas=2", "--dry-run=server"]):
        assert "scaled" in run("--replicas=3", *options).stdout
    assert "Expected replicas to be 5, was 2" in run("--replicas=3", "--current-replicas=5").stderr
    assert "limit of 64" in run("--replicas=65").stderr
    assert "suspend it" in run("--replicas=0", "--current-replicas=2").stderr
    assert bounds(user, name) == (2, 8)
    assert run("--replicas=4", "--current-replicas=2").returncode == 0
    assert bounds(user, name) == (4, 4)
    assert run("--replicas=9").returncode == 0
    shown = person.kubectl("get", "tj", name, "--subresource=scale", "-o=jsonpath={.kind} {.spec.replicas}")
    assert shown.stdout == "Scale 9"
    assert person.kubectl("auth", "can-i", "patch", "tj", "--subresource=scale").stdout == "yes\n"


@pytest.mark.heavy
def test_the_warning_of_an_admins_rule_reaches_kubectl(user, admin, name):
    elastic_job(user, name)
    schema = "{properties: {spec: {properties: {trainer: {properties: {min-instance: {maximum: 2}}}}}}}"
    rule = f"{{message: stay elastic, action: warn, schema: {schema}}}"
    with policies.limited(admin, f"format: 1\ndefault: {{job: {{rules: [{rule}]}}}}\n"):
        warning = user.kubectl("scale", f"tj/{name}", "--replicas=3").stderr
    assert "spec.trainer.min-instance" in warning and "stay elastic" in warning
    assert bounds(user, name) == (3, 3)


def test_legacy_discovery_names_the_kind_that_kubectl_must_send(user):
    entries = {one["name"]: one for one in user.request("GET", "/apis/paddlepaddle.org/v1").json["resources"]}
    entry = entries["trainingjobs/scale"]
    assert (entry["group"], entry["version"], entry["kind"]) == ("autoscaling", "v1", "Scale")
    assert "group" not in entries["trainingjobs/status"]


def test_a_refused_or_dry_write_leaves_the_job_as_it_was(user, name):
    path = elastic_job(user, name)
    assert user.request("PATCH", f"{path}?dryRun=All", replicas(3), MERGE).json["spec"] == {"replicas": 3}
    assert "limit of 64" in refusal(user.request("PATCH", path, replicas(65), MERGE), 422)
    assert "limit of 64" in refusal(user.request("PUT", path, replicas(65)), 422)
    assert refusal(user.request("PUT", path, replicas(3, resourceVersion="1")), 409)
    assert user.request("PUT", path, replicas(3, uid="of-an-earlier-job")).status in (409, 422)
    assert refusal(user.request("PATCH", path, replicas(3), APPLY), 415)
    assert bounds(user, name) == (2, 8)
    assert refusal(user.request("PUT", f"{jobs_path(user.namespace, 'absent')}/scale", replicas(3)), 404)


def test_a_json_patch_sets_the_count_only_if_its_tests_hold(user, name):
    path = elastic_job(user, name)
    wrong = {"op": "test", "path": "/spec/replicas", "value": 7}
    assert "a test failed" in refusal(user.request("PATCH", path, [wrong, SET_THREE], JSON_PATCH), 422)
    assert "must set /spec/replicas" in refusal(user.request("PATCH", path, [], JSON_PATCH), 422)
    assert bounds(user, name) == (2, 8)
    assert user.request("PATCH", path, [SET_THREE], JSON_PATCH).json["spec"] == {"replicas": 3}
    assert bounds(user, name) == (3, 3)


def test_only_a_rule_for_the_job_allows_scaling_and_either_rule_denies_it(user, admin, name):
    path, own = elastic_job(user, name), f"p, {user.name}, {user.name}"
    lines = (
        f"{own}, {JOBS}, patch, deny",
        f"{own}, {JOBS}/scale, update, deny",
        f"p, {user.name}, *, {JOBS}/scale, *, allow",
    )
    with policies.added(admin, *lines):
        assert "denies it" in refusal(user.request("PATCH", path, replicas(3), MERGE), 403)
        assert "denies it" in refusal(user.request("PUT", path, replicas(3)), 403)
        assert refusal(user.request("PUT", f"{jobs_path('bob', name)}/scale", replicas(3)), 403)
        assert user.request("GET", path).json["spec"] == {"replicas": 2}
    assert bounds(user, name) == (2, 8)


@pytest.mark.parametrize(
    ("trainer", "running", "asked"),
    [(ELASTIC, 0, 2), (ELASTIC, 5, 5), (ELASTIC, 9, 8), ({"min-instance": 3}, 1, 3), ({}, 0, 1)],
)
def test_a_scale_asks_for_the_present_count_within_the_bounds(trainer, running, asked):
    metadata = dict.fromkeys(("name", "namespace", "uid", "resourceVersion", "creationTimestamp"), "x")
    job = {"metadata": metadata, "spec": {"trainer": trainer}, "status": {"trainers": running}}
    found = scale.from_job(job)
    assert (found["spec"], found["status"]) == ({"replicas": asked}, {"replicas": running})


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ([], "must be a Scale"),
        ({"kind": "TrainingJob", "spec": {"replicas": 2}}, "must be a Scale"),
        ({"spec": [2]}, "mappings"),
        (replicas(2, name="other"), "metadata.name"),
        (replicas(2, namespace="bob"), "metadata.namespace"),
        ({"spec": {"replica": 2}}, 'did you mean "replicas"'),
        ({"spec": {"replicas": 2, "image": "other"}}, "spec.image: unknown field"),
        *((replicas(count), "at least 1") for count in (None, 0, -1, True, 1.5, "2")),
    ],
)
def test_a_body_that_is_not_a_count_for_this_job_is_refused(body, words):
    with pytest.raises(Refusal, match=words):
        scale.to_job_patch(body, Call("update", JOB_SCALE, "alice", "train"))
