"""`paddlectl admin doctor`: on a real cluster where a fault can be undone, else by its judgements."""

import base64
import copy
import json
import time

import pytest
import yaml

from paddle_core import accounts, manifests, names, revisions
from paddle_sandbox import pki
from paddlectl.cluster import certificate_check, rbac_check, server_checks, service_checks
from tests.support.people import run_paddlectl
from tests.support.storage import home

SHIPPED = [
    item
    for file in manifests.shipped_base_files()
    for item in yaml.load_all(file.read_text(), yaml.CSafeLoader)
]
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
CRD = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{names.JOBS}"
PATCH = {"Content-Type": "application/json-patch+json"}


def outcomes(findings):
    return [(item.status, item.message) for item in findings]


def by_check(result):
    found = {}
    for row in json.loads(result.stdout):
        assert bool(row["fix"]) == (row["status"] != "ok")
        found.setdefault(row["check"], []).append(f"{row['status']}: {row['message']}")
    return found


def test_a_sound_sandbox_lacks_only_nodes_and_a_deployment(operate, admin, new_user):
    # An account on its way out still has bindings, which are no fault.
    assert admin.request("DELETE", f"/paddle/v1/users/{new_user().name}").status == 202
    result = operate(admin, "doctor", "-ojson", check=False)
    found = by_check(result)
    assert result.returncode == 1 and found["nodes"][-1].startswith("fail: no node")
    assert found["proxy"] == ["warn: there is no Deployment paddle-proxy"]
    assert found["image"] == [
        "warn: a job that names no image gets paddlepaddle/paddlecloud-job, which dates from 2017"
    ]
    for check in ("devices", "runtime", "autoscaler", "dns", "mesh"):
        assert [outcome.partition(":")[0] for outcome in found[check]] == ["ok"], found[check]
    for check in ("cluster", "crd", "rbac", "controller", "certificate", "storage", "policy", "admin"):
        assert found[check][0].startswith("ok: "), found[check]
    assert not list(home(admin).glob(".doctor*"))


@pytest.mark.heavy
def test_real_faults_are_each_named(operate, new_user, cluster, sandbox):
    user = new_user()
    field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/image/maxLength"

    def limit(value):
        assert (
            cluster.request("PATCH", CRD, [{"op": "replace", "path": field, "value": value}], PATCH).status
            == 200
        )

    cluster.kubectl(
        "create", "rolebinding", "stray", "-nkube-public", "--clusterrole=paddle-secret-writer",
        "--serviceaccount=paddle-system:paddle-proxy",
    )  # fmt: skip
    limit(513)
    sandbox.stop("controller")
    home(user).rmdir()
    home(user).touch()
    try:
        found = by_check(operate(user, "doctor", "-ojson", check=False))
    finally:
        home(user).unlink()
        limit(512)
        cluster.kubectl("delete", "rolebinding", "stray", "-nkube-public")
        sandbox.start("controller")
    assert found["crd"] == ["fail: TrainingJob differs from this release's at .spec.image.maxLength"]
    assert (
        "fail: the RoleBinding stray lets" in found["rbac"][0]
        and "secrets in kube-public" in found["rbac"][0]
    )
    assert found["controller"][0].startswith("fail: no controller leads")
    assert found["storage"][0].startswith(f"fail: {user.name} cannot write")
    assert found["admin"][0].startswith("warn: none could be confirmed")


@pytest.mark.parametrize(
    ("path", "complaint"), [("kubectl", "points at the proxy"), ("nothing", "needs kubectl on the PATH")]
)
def test_it_says_what_it_needs(admin, kubectl_binary, tmp_path, path, complaint):
    env = {
        "PATH": str(kubectl_binary.parent if path == "kubectl" else tmp_path),
        "KUBECONFIG": str(admin.kubeconfig),
    }
    result = admin.paddlectl("admin", "doctor", env=env, check=False)
    assert (result.returncode, result.stdout) == (1, "") and complaint in result.stderr


@pytest.mark.parametrize("arguments", [["--image=any"], ["--job", "--timeout=5s"], ["--job", "--timeout=x"]])
def test_the_options_of_the_job_are_checked_first(arguments):
    result = run_paddlectl(["admin", "doctor", *arguments], "", {})
    assert result.returncode == 2 and arguments[-1].partition("=")[0] in result.stderr


def grant(subject, resource, verb):
    rules = [{"apiGroups": [""], "resources": [resource], "verbs": [verb]}]
    role = {"kind": "ClusterRole", "name": "extra"}
    return [
        {"kind": "ClusterRole", "metadata": {"name": "extra"}, "rules": rules},
        {"kind": "ClusterRoleBinding", "metadata": {"name": "extra"}, "roleRef": role, "subjects": [subject]},
    ]


@pytest.mark.parametrize(
    ("kind", "name", "resource", "verb", "status"),
    [
        ("User", "system:serviceaccount:paddle-system:paddle-proxy", "nodes", "list", "fail"),
        ("User", "system:serviceaccount:paddle-system:paddle-reader", "pods", "list", "fail"),
        ("Group", "system:serviceaccounts", "*", "*", "fail"),
        ("Group", "system:serviceaccounts:paddle-system", "secrets", "get", "fail"),
        ("Group", "system:authenticated", "pods/exec", "get", "fail"),
        ("Group", "system:authenticated", "nodes", "list", "warn"),
        ("Group", "system:serviceaccounts:other", "*", "*", "ok"),
    ],
)
def test_too_many_rights_are_found_however_they_are_given(kind, name, resource, verb, status):
    live = [*SHIPPED, *grant({"kind": kind, "name": name}, resource, verb)]
    assert [item.status for item in rbac_check.compare(SHIPPED, live, [])] == [status]


def test_too_few_rights_are_found_in_a_role_and_in_a_tenant():
    live = copy.deepcopy(SHIPPED)
    next(item for item in live if item["metadata"]["name"] == "paddle-reader")["rules"][0]["verbs"].remove(
        "watch"
    )
    assert outcomes(rbac_check.compare(SHIPPED, live, [])) == [
        ("fail", "paddle-reader may not watch trainingjobs")
    ]
    unbound = outcomes(rbac_check.compare(SHIPPED, SHIPPED, ["carol"]))
    assert ("fail", "paddle-proxy may not impersonate serviceaccounts in carol") in unbound


def pod(node, status=READY):
    return {"metadata": {"name": "p"}, "spec": {"nodeName": node}, "status": status}


UNPULLED = pod("b", {"containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]})


@pytest.mark.parametrize(
    ("wanted", "pods", "status", "fix"),
    [
        (2, [pod("a"), pod("b")], "ok", ""),
        (2, [pod("a"), pod("a")], "warn", "second node"),
        (1, [pod("a")], "warn", "--replicas=2"),
        (0, [], "fail", "--replicas=2"),
        (2, [], "fail", "describe replicaset"),
        (2, [pod("a"), UNPULLED], "warn", "set the image"),
        (2, [UNPULLED, UNPULLED], "fail", "set the image"),
    ],
)
def test_replicas(wanted, pods, status, fix):
    deployment = {"metadata": {"name": "d", "namespace": "n"}, "spec": {"replicas": wanted}}
    (found,) = server_checks.replicas(deployment, pods)
    assert found.status == status and fix in found.fix


@pytest.mark.parametrize(
    ("days_left", "key", "status", "words"),
    [
        (15, None, "ok", "expires"),
        (13, None, "warn", "expires"),
        (-1, None, "fail", "expired"),
        (15, pki.new_key(), "fail", "does not match"),
        (15, "junk", "fail", "no PEM"),
    ],
    ids=["sound", "expiring", "expired", "another key", "no key"],
)
def test_a_stored_certificate(days_left, key, status, words):
    pair = pki.new_authority("test")
    files = {"tls.crt": pair.certificate, "tls.key": key or pair.key}
    secret = {"data": {name: base64.b64encode(text.encode()) for name, text in files.items()}}
    found = certificate_check.stored_certificate(
        secret, time.time() + (pki.LIFETIME.days - days_left) * 86_400
    )
    assert found.status == status and words in found.message


def test_tenants_that_are_stuck_unreadable_or_left_behind():
    def record(name, report):
        metadata = {"name": accounts.PREFIX + name, "annotations": {accounts.REPORT: report}}
        return accounts.to_secret(accounts.Account(name, "id", "user", 0), metadata)

    records = [
        record("fine", "ready"),
        record("gone", "ready"),
        record("new", ""),
        record("bad", "") | {"data": {}},
    ]
    assert outcomes(service_checks.judge_tenants(records, ["fine", "old"])) == [
        ("fail", "the Secret account-bad is ignored: it holds no account record"),
        ("fail", "gone: the namespace is gone"),
        ("fail", "new: the controller has not seen to it"),
        ("warn", "namespaces with no account: old"),
    ]


@pytest.mark.parametrize(("live", "status"), [("checked", "ok"), ("edited by hand", "fail"), (None, "fail")])
def test_a_policy_is_sound_once_a_proxy_has_recorded_it(live, status):
    def stored(name, text):
        return revisions.to_config_map(
            {"name": name}, dict.fromkeys(revisions.FILES, text), revisions.Change("a", 0)
        )

    maps = [stored("paddle-policy-1", "checked"), *([stored(revisions.LIVE, live)] if live else [])]
    assert service_checks.judge_policy(maps).status == status


@pytest.mark.parametrize(
    ("file", "command"),
    [("policy.csv", "edit"), ("limits.yaml", "edit --limits"), ("tests.yaml", "edit --tests")],
)
def test_the_fix_for_a_warning_about_the_policy_opens_the_file_that_has_it(file, command):
    found = service_checks.describe_policy_warning({"file": file, "line": 3, "message": "odd"})
    assert (found.message, found.fix) == (f"{file}:3: odd", f"`paddlectl admin policy {command}`")
