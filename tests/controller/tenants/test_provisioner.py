"""What the controller makes for an account, and what it leaves alone."""

import base64
import json

import pytest

from paddle_core import accounts, names
from paddle_core.accounts import Account
from tests.support import policies
from tests.support.jobs import job
from tests.support.waiting import eventually

NAMESPACE = "/api/v1/namespaces/{}"
QUOTA = "/api/v1/namespaces/{}/resourcequotas/paddle"
NETWORK = "/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies/paddle"
BINDING = "/apis/rbac.authorization.k8s.io/v1/namespaces/{}/rolebindings/paddle-tenant"
IMPERSONATOR = "/apis/rbac.authorization.k8s.io/v1/namespaces/{}/rolebindings/paddle-impersonator"
ENFORCE = "pod-security.kubernetes.io/enforce"
MERGE = {"Content-Type": "application/merge-patch+json"}


@pytest.fixture(scope="module")
def tenant(new_user):
    return new_user("tenant")


def shape(cluster, path):
    found = cluster.request("GET", path).json
    return {key: found.get(key) for key in ("spec", "subjects", "roleRef")} | {
        "labels": found["metadata"].get("labels")
    }


def is_untouched(cluster, before):
    return cluster.request("GET", NAMESPACE.format(before["metadata"]["name"])).json == before


def foreign(cluster, name, **metadata):
    response = cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": name, **metadata}})
    assert response.status == 201, response.body
    return response.json


def test_a_new_account_has_its_bounds_and_bindings_by_the_time_it_is_added(new_user, cluster):
    user = new_user()
    name = user.name
    assert shape(cluster, NAMESPACE.format(name))["labels"][ENFORCE] == "baseline"
    hard = shape(cluster, QUOTA.format(name))["spec"]["hard"]
    assert {key: hard[key] for key in ("requests.cpu", "requests.nvidia.com/gpu", "pods", "secrets")} == {
        "requests.cpu": "64",
        "requests.nvidia.com/gpu": "8",
        "pods": "200",
        "secrets": "100",
    }
    assert hard[f"count/{names.JOBS}"] == "1k"
    network = shape(cluster, NETWORK.format(name))["spec"]
    assert network["policyTypes"] == ["Ingress", "Egress"]
    assert network["ingress"] == [{"from": [{"podSelector": {}}]}]
    own, dns = network["egress"]
    assert (own, {port["port"] for port in dns["ports"]}) == ({"to": [{"podSelector": {}}]}, {53})
    subjects = [shape(cluster, path.format(name))["subjects"] for path in (BINDING, IMPERSONATOR)]
    assert subjects == [
        [{"kind": "ServiceAccount", "name": "paddle-tenant", "namespace": name}],
        [{"kind": "ServiceAccount", "name": "paddle-proxy", "namespace": "paddle-system"}],
    ]
    assert user.request("POST", names.jobs_path(name), job("first", suspend=True)).status == 201


def test_a_tenants_namespace_refuses_a_pod_on_the_nodes_network(tenant, cluster):
    pod = {
        "metadata": {"name": "p"},
        "spec": {"hostNetwork": True, "containers": [{"name": "c", "image": "i"}]},
    }
    path = f"/api/v1/namespaces/{tenant.name}/pods?dryRun=All"
    eventually(lambda: "violates PodSecurity" in cluster.request("POST", path, pod).json["message"])


@pytest.mark.parametrize(
    ("path", "patch"),
    [
        (NAMESPACE, {"metadata": {"labels": {ENFORCE: "privileged"}}}),
        (NAMESPACE, {"metadata": {"labels": {names.TENANT_LABEL: None}}}),
        (QUOTA, {"spec": {"hard": {"pods": "9999", "secrets": None}}}),
        (QUOTA, {"metadata": {"labels": None}}),
        (QUOTA, None),
        (NETWORK, {"spec": {"ingress": [{}]}}),
        (NETWORK, {"spec": {"podSelector": {"matchLabels": {"nothing": "has-this"}}}}),
        (NETWORK, {"metadata": {"labels": None}, "spec": {"podSelector": {"matchLabels": {"a": "b"}}}}),
        (NETWORK, None),
        (BINDING, {"subjects": [{"kind": "User", "name": "someone"}]}),
        (BINDING, None),
        (IMPERSONATOR, None),
    ],
)
def test_what_is_changed_or_deleted_by_hand_is_put_back(tenant, cluster, path, patch):
    path = path.format(tenant.name)
    before = shape(cluster, path)
    response = cluster.request("PATCH", path, patch, MERGE) if patch else cluster.request("DELETE", path)
    assert response.status == 200, response.body
    eventually(lambda: shape(cluster, path) == before)


@pytest.mark.heavy
def test_a_restarted_controller_writes_nothing_to_a_tenant_that_is_as_it_should_be(
    sandbox, new_user, api_audit
):
    def writes(name):
        return [
            event["requestURI"]
            for event in api_audit.events()
            if event["user"]["username"].endswith(":paddle-controller")
            and event["verb"] not in ("get", "list", "watch")
            and name in event["requestURI"]
        ]

    def settled(user):
        """The controller takes accounts in turn, so it has been through every earlier one by now."""
        return eventually(lambda: writes(f"{user.name}/rolebindings/paddle-impersonator"))

    quiet = new_user("quiet")
    settled(new_user())
    before = writes(quiet.name)
    sandbox.start("controller")
    settled(new_user())
    assert before
    assert writes(quiet.name) == before


def test_the_quota_follows_the_limits_for_that_namespace_alone(admin, tenant, bob, cluster):
    def cpu(name):
        return shape(cluster, QUOTA.format(name))["spec"]["hard"]["requests.cpu"]

    with policies.limited(admin, f"format: 1\nnamespaces:\n  {tenant.name}: {{quota: {{cpu: 2.5}}}}\n"):
        eventually(lambda: cpu(tenant.name) == "2500m")
        assert cpu(bob.name) == "64"
    eventually(lambda: cpu(tenant.name) == "64")


@pytest.mark.parametrize(
    ("kind", "labels"), [("user", {}), ("team", {}), ("user", {names.TENANT_LABEL: "user"})]
)
def test_a_namespace_that_is_not_ours_is_never_adopted(admin, cluster, kind, labels):
    name = f"foreign-{kind}-{len(labels)}"
    before = foreign(cluster, name, labels=labels)
    result = admin.paddlectl("admin", kind, "add", name, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "is not PaddleCloud's" in result.stderr
    assert is_untouched(cluster, before)
    assert cluster.request("GET", BINDING.format(name)).status == 404
    assert cluster.request("GET", accounts.secret_path(name)).status == 404
    # The doctor would find a tenant's namespace with no account in the shared sandbox.
    unlabel = {"metadata": {"labels": {names.TENANT_LABEL: None}}}
    assert cluster.request("PATCH", f"/api/v1/namespaces/{name}", unlabel, MERGE).status == 200


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("kube-system", {}),
        ("kube-public", {"state": "removing"}),
        ("paddle-controller", {}),
        ("odd-path", {"name": "../kube-system"}),
        ("odd-name", {"name": "bob", "state": "removing"}),
        ("odd-id", {"id": ""}),
        ("odd-format", {"format": 2}),
        ("odd-tokens", {"tokens": 7}),
    ],
)
def test_a_record_that_no_proxy_would_write_is_ignored(sandbox, cluster, admin, name, fields):
    secret = accounts.to_secret(Account(name, "1", "user", 0))
    record = json.loads(base64.b64decode(secret["data"]["account.json"])) | fields
    secret["data"]["account.json"] = base64.b64encode(json.dumps(record).encode()).decode()
    assert cluster.request("POST", accounts.PATH, secret).status == 201
    try:
        for part in ("controller", "proxy"):
            log = sandbox.folder.log(part)
            eventually(lambda log=log: f"ignoring the Secret account-{name}:" in log.read_text())
        assert name not in [one["name"] for one in admin.request("GET", "/paddle/v1/users").json["items"]]
        assert cluster.request("GET", BINDING.format(name)).status == 404
    finally:
        cluster.request("DELETE", accounts.secret_path(name))


def test_a_record_that_says_removing_deletes_no_namespace_but_its_own(cluster):
    before = foreign(cluster, "bystander")
    secret = accounts.to_secret(Account("bystander", "1", "user", 0, "removing"))
    assert cluster.request("POST", accounts.PATH, secret).status == 201
    eventually(lambda: cluster.request("GET", accounts.secret_path("bystander")).status == 404)
    assert is_untouched(cluster, before)


def test_a_lost_record_destroys_nothing_and_its_namespace_goes_to_no_newcomer(new_user, admin, cluster):
    user = new_user("lost")
    jobs, path = names.jobs_path(user.name), accounts.secret_path(user.name)
    assert user.request("POST", jobs, job("kept", suspend=True)).status == 201
    before = cluster.request("GET", NAMESPACE.format(user.name)).json
    backup = cluster.request("GET", path).json
    cluster.request("DELETE", path)
    eventually(lambda: user.request("GET", jobs).status == 401)

    refusal = admin.request("POST", "/paddle/v1/users", {"name": user.name})
    assert refusal.status == 409
    assert "left from an earlier account" in refusal.json["message"]
    assert is_untouched(cluster, before)

    del backup["metadata"]["resourceVersion"]
    assert cluster.request("POST", accounts.PATH, backup).status == 201
    eventually(lambda: user.request("GET", f"{jobs}/kept").status == 200)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.heavy
def test_a_binding_that_was_made_anew_for_another_role_is_replaced(sandbox, tenant, cluster, labelled):
    path = BINDING.format(tenant.name)
    before = shape(cluster, path)
    other = {
        "metadata": {"name": "paddle-tenant", "labels": before["labels"] if labelled else {}},
        "roleRef": before["roleRef"] | {"name": "view"},
        "subjects": before["subjects"],
    }
    sandbox.stop("controller")
    try:
        assert cluster.request("DELETE", path).status == 200
        assert cluster.request("POST", path.rpartition("/")[0], other).status == 201
    finally:
        sandbox.start("controller")
    eventually(lambda: shape(cluster, path) == before)
