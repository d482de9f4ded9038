"""No write, by any route and even racing another, adds a violation to a stored job."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from paddle_core import names
from paddle_core.kube.api import APPLY_PATCH, MERGE_PATCH
from paddle_proxy.services.kubernetes import patches
from tests.support import policies
from tests.support.apis import (
    APPLY,
    JSON_PATCH,
    MERGE,
    YAML,
    create,
    idle,
    jobs_path,
    next_event,
    opened,
    refusal,
    stored,
)
from tests.support.jobs import job
from tests.support.waiting import eventually

OWNER = {"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "1"}
FAULTS = {
    "over a limit": ({"trainer": {"max-instance": 65}}, "limit of 64"),
    "across fields": ({"trainer": {"min-instance": 2}}, "below min-instance"),
    "unknown field": ({"trainer": {"min-instanse": 1}}, 'did you mean "min-instance"'),
    "wrong type": ({"trainer": {"max-instance": "two"}}, "max-instance"),
    "likely slip": ({"trainer": {"resources": {"limits": {"memory": "600m"}}}}, "limits.memory"),
    "unlisted resource": ({"trainer": {"resources": {"limits": {"rdma/hca": 1}}}}, "job.resources["),
    "node selector": ({"nodeSelector": {"secret": "node"}}, "nodeSelector"),
    "owner": ({"metadata": {"ownerReferences": [OWNER]}}, "ownerReferences"),
    "finalizer": ({"metadata": {"finalizers": ["example.com/keep"]}}, "finalizers"),
    "reserved label": ({"metadata": {"labels": {"paddlepaddle.org/job": "other"}}}, "reserved"),
}


def put(person, name, manifest, query=""):
    def attempt():
        version = {"resourceVersion": stored(person, name)["metadata"]["resourceVersion"]}
        body = manifest | {"metadata": manifest["metadata"] | version}
        response = person.request("PUT", f"{jobs_path(person.namespace, name)}?{query}", body)
        return response.status != 409 and response

    return eventually(attempt)


def merge(person, name, patch, query=""):
    return person.request("PATCH", f"{jobs_path(person.namespace, name)}?{query}", patch, MERGE)


def json_patch(person, name, manifest, query=""):
    parts = {"/spec": manifest["spec"]} | {f"/metadata/{k}": v for k, v in manifest["metadata"].items()}
    steps = [{"op": "add", "path": path, "value": value} for path, value in parts.items()]
    return person.request("PATCH", f"{jobs_path(person.namespace, name)}?{query}", steps, JSON_PATCH)


def apply(person, name, manifest, query=""):
    path = f"{jobs_path(person.namespace, name)}?fieldManager=test&force=true&{query}"
    return person.request("PATCH", path, yaml.safe_dump(manifest), APPLY)


def post(person, _, manifest, query=""):
    return person.request("POST", f"{jobs_path(person.namespace)}?{query}", manifest)


def post_yaml(person, _, manifest, query=""):
    return person.request("POST", f"{jobs_path(person.namespace)}?{query}", yaml.safe_dump(manifest), YAML)


CHANGES = [put, merge, json_patch, apply]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("write", [post, post_yaml, apply])
def test_no_route_creates_a_faulty_job(user, name, write, fault):
    overrides, why = FAULTS[fault]
    assert why in refusal(write(user, name, idle(name, **overrides), "fieldValidation=Ignore"), 422)
    assert stored(user, name) is None


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("write", CHANGES)
def test_no_route_makes_a_stored_job_faulty(user, name, write, fault):
    overrides, why = FAULTS[fault]
    create(user, name)
    assert why in refusal(write(user, name, idle(name, **overrides), "fieldValidation=Ignore"), 422)
    assert stored(user, name)["spec"] == idle(name)["spec"]


@pytest.mark.parametrize("write", CHANGES)
def test_each_route_makes_a_good_change_unless_it_is_a_dry_run(user, name, write):
    create(user, name)
    wider = idle(name, trainer={"max-instance": 2})
    assert write(user, name, wider, "dryRun=All").json["spec"] == wider["spec"]
    assert stored(user, name)["spec"] == idle(name)["spec"]
    assert write(user, name, wider).status == 200
    assert stored(user, name)["spec"] == wider["spec"]


@pytest.mark.parametrize(
    "step",
    [
        {"op": "copy", "from": "/spec/port", "path": "/spec/trainer/max-instance"},
        {"op": "move", "from": "/spec/port", "path": "/spec/trainer/max-instance"},
        {"op": "replace", "path": "/spec/trainer/max-instance", "value": 2**63 - 1},
        {"op": "add", "path": "/metadata/labels", "value": {"paddlepaddle.org/job": None}},
        {"op": "remove", "path": "/spec"},
    ],
    ids=lambda step: step["op"],
)
def test_a_json_patch_is_judged_by_its_result(user, name, step):
    before = create(user, name, port=7000)
    assert refusal(user.request("PATCH", jobs_path(user.namespace, name), [step], JSON_PATCH), 422)
    assert stored(user, name)["spec"] == before["spec"]


def test_an_apply_is_judged_by_the_fields_that_it_drops_too(user, name):
    assert apply(user, name, idle(name, passes=2)).status == 201
    bare = {"apiVersion": "paddlepaddle.org/v1", "kind": "TrainingJob", "metadata": {"name": name}}
    assert refusal(apply(user, name, bare | {"spec": {"suspend": True}}), 422)
    assert "trainer" in stored(user, name)["spec"]


@pytest.mark.parametrize("write", [post, *CHANGES])
def test_the_body_cannot_name_another_namespace(user, bob, name, write):
    if write is not post:
        create(user, name)
    assert refusal(write(user, name, idle(name, metadata={"namespace": "bob"})), 400)
    assert stored(bob, name) is None


@pytest.mark.parametrize("write", [post, *CHANGES])
def test_a_status_in_the_body_is_not_stored(user, name, write):
    if write is not post:
        create(user, name)
    assert write(user, name, idle(name, status={"phase": "Succeeded"})).status in (200, 201)
    assert stored(user, name).get("status", {}).get("phase") != "Succeeded"


def test_a_generated_name_is_checked_like_any_other(user):
    def generate(prefix):
        return post(user, "", idle("", metadata={"name": None, "generateName": prefix}))

    assert generate("run-").json["metadata"]["name"].startswith("run-")
    assert "generateName" in refusal(generate("Run."), 422)


@pytest.mark.parametrize("write", CHANGES)
def test_a_tightened_limit_refuses_only_what_is_new(user, admin, name, write):
    create(user, name, trainer={"max-instance": 8})
    with policies.limited(admin, policies.live(admin)["limits.yaml"].replace("trainers: 64", "trainers: 4")):
        assert "limit of 4" in refusal(write(user, name, idle(name, trainer={"max-instance": 9})), 422)
        assert write(user, name, idle(name, trainer={"max-instance": 8}, kill=True)).status == 200


@pytest.fixture
def _no_controller(sandbox):
    """It would take its finalizer off a job that has no pods."""
    sandbox.stop("controller")
    yield
    sandbox.start("controller")


@pytest.mark.usefixtures("_no_controller")
@pytest.mark.parametrize("write", CHANGES)
def test_the_controllers_finalizer_survives_a_write_and_cannot_be_removed(user, cluster, name, write):
    create(user, name)
    path, held = jobs_path(user.namespace, name), [names.FINALIZER]
    assert cluster.request("PATCH", path, {"metadata": {"finalizers": held}}, MERGE).status == 200
    assert write(user, name, idle(name, passes=2)).status == 200
    assert write(user, name, idle(name, metadata={"finalizers": []})).status == (
        200 if write is apply else 422
    )
    assert stored(user, name)["metadata"]["finalizers"] == held


def test_a_switch_has_the_result_that_the_api_server_would_give(user, cluster, name):
    create(user, name)

    def compare():
        old = stored(user, name)
        patch = {"metadata": {"uid": old["metadata"]["uid"]}, "spec": {"kill": True, "suspend": False}}
        theirs = cluster.request("PATCH", f"{jobs_path(user.namespace, name)}?dryRun=All", patch, MERGE).json
        is_same_version = theirs["metadata"]["resourceVersion"] == old["metadata"]["resourceVersion"]
        return is_same_version and (patches.apply_switches(MERGE_PATCH, patch, old), theirs)

    ours, theirs = eventually(compare)
    for result in (ours, theirs):
        del result["metadata"]["generation"], result["metadata"]["managedFields"]
    assert ours == theirs


@pytest.mark.parametrize(
    ("kind", "patch"),
    [
        (MERGE_PATCH, {"spec": {"kill": True, "image": "other"}}),
        (MERGE_PATCH, {"spec": {"fault_tolerant": True}}),
        (MERGE_PATCH, {"spec": {"kill": None}}),
        (MERGE_PATCH, {"spec": {"kill": 1}}),
        (MERGE_PATCH, {"spec": None}),
        (MERGE_PATCH, {"spec": {"kill": True}, "status": {}}),
        (MERGE_PATCH, {"spec": {"kill": True}, "metadata": {"uid": "another"}}),
        (MERGE_PATCH, {"spec": {"kill": True}, "metadata": {"uid": "1", "labels": {"a": "b"}}}),
        (APPLY_PATCH, {"spec": {"kill": True}}),
    ],
)
def test_a_patch_that_does_more_than_set_a_switch_needs_a_dry_run(kind, patch):
    assert patches.apply_switches(kind, patch, {"metadata": {"uid": "1"}, "spec": {}}) is None


def test_the_field_manager_is_the_users_own(user, name):
    assert post(user, name, idle(name), "fieldManager=first").status == 201
    headers = MERGE | {"User-Agent": "second/1.0"}
    patched = user.request("PATCH", jobs_path(user.namespace, name), {"spec": {"passes": 2}}, headers)
    assert {"first", "second"} <= {entry["manager"] for entry in patched.json["metadata"]["managedFields"]}


def test_every_warning_comes_back_and_field_validation_is_the_users_choice(user, name):
    odd = idle(name, master={}, status={"one": 1, "two": 2})
    assert "status.one" in refusal(post(user, name, odd, "fieldValidation=Strict"), 400)
    warnings = post(user, name, odd, "fieldValidation=Warn").headers.get_all("Warning")
    for field, warning in zip(("status.one", "status.two", "spec.master"), warnings, strict=True):
        assert field in warning


def test_a_stale_version_from_the_user_is_a_conflict(user, name):
    stale = create(user, name)
    assert merge(user, name, {"spec": {"passes": 2}}).status == 200
    assert refusal(user.request("PUT", jobs_path(user.namespace, name), stale), 409)
    assert refusal(merge(user, name, stale), 409)
    assert refusal(apply(user, name, idle(name, metadata={"resourceVersion": "2"})), 409)


def test_an_apply_pinned_to_no_job_creates_one_but_never_changes_one(cluster, user, name):
    def send(manifest):
        path = f"{jobs_path(user.namespace, name)}?fieldManager=test&force=true"
        return cluster.request("PATCH", path, patches.pinned(APPLY_PATCH, manifest, None), APPLY).status

    assert [send(idle(name)), send(idle(name)), send(idle(name, passes=2))] == [201, 409, 409]


def test_an_apply_pinned_to_a_job_does_not_bring_it_back(cluster, user, name):
    old, path = create(user, name), jobs_path(user.namespace, name)
    user.request("DELETE", path)
    eventually(lambda: stored(user, name) is None)
    body = patches.pinned(APPLY_PATCH, idle(name), old)
    assert cluster.request("PATCH", f"{path}?fieldManager=test", body, APPLY).status == 409


def together(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def set_count(person, name, kind, field, count):
    path = jobs_path(person.namespace, name)
    if kind is JSON_PATCH:
        return person.request(
            "PATCH", path, [{"op": "add", "path": f"/spec/trainer/{field}", "value": count}], kind
        )
    body = job(name, trainer={"entrypoint": None, "min-instance": None, "max-instance": None, field: count})
    query = f"?fieldManager={field}&force=true" if kind is APPLY else ""
    return person.request("PATCH", path + query, body, kind)


@pytest.mark.parametrize("kind", [MERGE, JSON_PATCH, APPLY], ids=["merge", "json", "apply"])
@pytest.mark.heavy
def test_of_two_racing_patches_that_are_faulty_only_together_one_is_refused(user, name, kind):
    for number in range(6):
        each = f"{name}-{number}"
        create(user, each, trainer={"max-instance": 8})
        answers = together(
            lambda each=each: set_count(user, each, kind, "min-instance", 6),
            lambda each=each: set_count(user, each, kind, "max-instance", 3),
        )
        assert sorted(answer.status for answer in answers) == [200, 422]


def test_of_two_racing_applies_that_each_would_create_the_job_one_is_refused(user, name):
    def creating(each, manager, **fields):
        path = f"{jobs_path(user.namespace, each)}?fieldManager={manager}"
        return lambda: user.request("PATCH", path, idle(each, **fields), APPLY).status

    for each in (f"{name}-{number}" for number in range(6)):
        racers = creating(each, "a", passes=2), creating(each, "b", trainer={"passes": 3})
        assert sorted(together(*racers)) == [201, 422]


@pytest.mark.heavy
def test_many_patches_at_once_all_land(user, name):
    create(user, name)
    labels = {f"label-{number}": "set" for number in range(60)}
    calls = [
        lambda key=key: merge(user, name, {"metadata": {"labels": {key: "set"}}}).status for key in labels
    ]
    assert set(together(*calls)) == {200}
    assert labels.items() <= stored(user, name)["metadata"]["labels"].items()


def test_a_patch_lands_among_the_controllers_status_writes(user, cluster, name):
    def report():
        path = f"{jobs_path(user.namespace, name)}/status"
        return {
            cluster.request("PATCH", path, {"status": {"message": str(n)}}, MERGE).status for n in range(25)
        }

    def edit():
        return {merge(user, name, {"spec": {"passes": count}}).status for count in range(1, 6)}

    create(user, name)
    assert together(report, edit) == [{200}, {200}]
    assert stored(user, name)["spec"]["passes"] == 5


def test_a_watcher_never_sees_a_refused_patch(user, name):
    create(user, name)
    query = f"watch=1&resourceVersion=0&fieldSelector=metadata.name%3D{name}"
    with opened(user, f"{jobs_path(user.namespace)}?{query}") as watch:
        assert [merge(user, name, {"spec": {"port": port}}).status for port in (65535, 7000)] == [422, 200]
        assert eventually(lambda: next_event(watch, "MODIFIED")["spec"].get("port")) == 7000


@pytest.mark.parametrize(
    ("query", "body"),
    [
        ("dryRun=All", None),
        ("dryRun=All", {"propagationPolicy": "Background"}),
        ("dryRun=All", {"dryRun": []}),
        ("", {"dryRun": ["All"]}),
    ],
    ids=json.dumps,
)
@pytest.mark.parametrize("collection", [False, True])
def test_a_dry_run_deletes_nothing_wherever_it_is_asked_for(user, name, query, body, collection):
    create(user, name)
    path = jobs_path(user.namespace) + (
        f"?fieldSelector=metadata.name%3D{name}&" if collection else f"/{name}?"
    )
    assert user.request("DELETE", path + query, body).status == 200
    assert "deletionTimestamp" not in stored(user, name)["metadata"]


@pytest.mark.parametrize(
    ("query", "body", "code"),
    [
        ("propagationPolicy=Orphan", None, 422),
        ("orphanDependents=true", {}, 422),
        ("", {"orphanDependents": True}, 422),
        ("", {"preconditions": {"uid": "another"}}, 409),
        ("", {"dryrun": ["All"]}, 400),
        ("dryRun=true", None, 422),
        ("dryRun=&dryRun=All", None, 422),
        ("gracePeriodSeconds=soon", None, 400),
        ("", [], 400),
    ],
)
def test_a_delete_with_a_bad_option_deletes_nothing(user, name, query, body, code):
    create(user, name)
    assert refusal(user.request("DELETE", f"{jobs_path(user.namespace, name)}?{query}", body), code)
    assert "deletionTimestamp" not in stored(user, name)["metadata"]
