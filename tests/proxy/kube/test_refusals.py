"""Everything else is refused, with a Status that says why."""

import http.client
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.support import policies
from tests.support.apis import APPLY, GROUP, JOBS, MERGE, create, idle, jobs_path, refusal, stored
from tests.support.people import Response
from tests.support.waiting import eventually

POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "mine"},
    "spec": {"containers": [{"name": "main", "image": "none"}]},
}
CORE = "/api/v1/namespaces/{own}"
OWN = jobs_path("{own}")
WEBSOCKET = {"Connection": "Upgrade", "Upgrade": "websocket"}


def attempt(person, line, headers=None):
    method, path = line.format(own=person.namespace).split()
    body = POD if method in ("POST", "PUT", "PATCH") else None
    return person.request(method, path, body, headers or (MERGE if method == "PATCH" else None))


@pytest.mark.parametrize(
    ("line", "code", "why"),
    [
        (f"POST {CORE}/pods", 403, "through TrainingJobs"),
        (f"DELETE {CORE}/pods/p", 403, "through TrainingJobs"),
        (f"DELETE {CORE}/pods", 403, "may not deletecollection pods"),
        (f"GET {CORE}/secrets", 403, "can-i --list"),
        (f"PATCH {CORE}/resourcequotas/q", 403, "may not patch resourcequotas"),
        (f"DELETE {CORE}", 403, "may not delete namespaces"),
        (f"PUT {CORE}/finalize", 403, "namespaces/finalize"),
        ("POST /api/v1/namespaces", 403, "may not create namespaces"),
        ("GET /api/v1/secrets", 403, "may not list secrets"),
        ("GET /api/v1/nodes", 403, "may not list nodes"),
        ("POST /apis/apps/v1/namespaces/{own}/deployments", 403, "deployments.apps"),
        ("POST /apis/authorization.k8s.io/v1/subjectaccessreviews", 403, "subjectaccessreviews"),
        (f"GET {jobs_path('bob')}", 403, "your own namespace is"),
        (f"GET {jobs_path('bob')}?watch=", 403, "may not watch"),
        (f"POST {GROUP}/trainingjobs", 403, "may not create"),
        (f"DELETE {GROUP}/trainingjobs", 403, "may not deletecollection"),
        (f"PUT {OWN}/a/status", 403, "only the cluster's controllers"),
        (f"PATCH {OWN}/a/status", 403, "only the cluster's controllers"),
        (f"DELETE {OWN}/a/scale", 403, "are get, patch and update"),
        (f"POST {CORE}/pods/p/eviction", 403, "only the cluster's controllers"),
        (f"GET {CORE}/pods/p/exec?command=sh", 403, "no shell or tunnel"),
        (f"POST {CORE}/pods/p/attach", 403, "no shell or tunnel"),
        (f"GET {CORE}/pods/p/portforward", 403, "no shell or tunnel"),
        (f"GET {CORE}/pods/p/proxy/a/b", 403, "no shell or tunnel"),
        (f"GET {CORE}/pods/p/log/../../../secrets", 400, "dots"),
        (f"GET {CORE}/pods/%2e%2e/secrets", 400, "dots"),
        (f"GET {CORE}/pods/p%2Flog", 400, "part of a path"),
        (f"GET {CORE}//pods", 400, "empty"),
        (f"GET {CORE}/pods/p/log/more", 400, "goes on after"),
        (f"GET {CORE}/pods/%zz", 400, "well-encoded"),
        (f"GET {CORE}/pods?lmit=1", 400, 'did you mean "limit"'),
        (f"GET {GROUP}/watch/namespaces/bob/trainingjobs", 400, "?watch=true"),
        ("GET /api/v1/proxy/namespaces/{own}/pods/p", 400, "not served"),
        ("OPTIONS *", 400, "plain"),
        (f"OPTIONS {OWN}", 405, "method"),
        (f"PUT {OWN}", 405, "method"),
        ("POST /version", 405, "GET only"),
        ("GET /", 404, "api-resources"),
        ("GET /metrics", 404, "api-resources"),
        ("GET /debug/pprof/profile", 404, "api-resources"),
    ],
)
def test_a_refusal_is_a_status_that_says_why(user, line, code, why):
    assert why in refusal(attempt(user, line), code)


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("get tj -n bob", "your own namespace is"),
        ("create -f -", "through TrainingJobs"),
        ("apply -f -", "through TrainingJobs"),
        ("apply --server-side -f -", "through TrainingJobs"),
        ("exec talker -- true", "no shell or tunnel"),
        ("port-forward talker :80", "no shell or tunnel"),
        ("get tj --as bob", "impersonation (--as) is not allowed"),
        ("get tj --as bob --cache-dir={empty}", "impersonation (--as) is not allowed"),
        ("auth can-i list tj --as bob", "impersonation (--as) is not allowed"),
    ],
)
def test_kubectl_shows_why_it_was_refused(user, pod, command, why, tmp_path):
    result = user.kubectl(*command.format(empty=tmp_path).split(), input=POD, check=False)
    assert result.returncode != 0
    assert why in result.stderr


def test_kubectl_shows_why_a_token_was_refused_during_discovery(user, tmp_path):
    result = user.kubectl("get", "tj", "--token=wrong", f"--cache-dir={tmp_path}", check=False)
    assert result.stderr.count("ask an admin for a new one") == 1


@pytest.mark.parametrize("authorization", [None, "Bearer wrong", "Basic YTpi"])
@pytest.mark.parametrize("path", ["/version", "/apis", "/openapi/v2", jobs_path("alice")])
def test_nothing_is_shown_without_a_token(user, path, authorization):
    assert refusal(user.request("GET", path, headers={"Authorization": authorization}), 401)


def test_nothing_is_served_over_plain_http(user):
    with closing(http.client.HTTPConnection(urlsplit(user.server).netloc, timeout=15)) as connection:
        connection.request("GET", "/livez")
        with pytest.raises((ConnectionError, http.client.BadStatusLine)):
            connection.getresponse()


@pytest.mark.parametrize("method", ["GET", "PUT", "PATCH", "DELETE", "POST"])
def test_a_refusal_does_not_tell_whether_a_job_or_a_namespace_exists(user, alice, name, method):
    def answer(namespace, job):
        path = jobs_path(namespace, "" if method == "POST" else job)
        response = alice.request(method, path, idle(job), APPLY if method == "PATCH" else None)
        refusal(response, 403)
        return response.body.decode().replace(namespace, "NAMESPACE").replace(job, "JOB")

    create(user, name)
    assert answer(user.namespace, name) == answer(user.namespace, "absent") == answer("nobody", "absent")


def test_a_namespace_that_is_anothers_looks_like_one_that_is_not_there(user):
    messages = {
        refusal(user.request("GET", f"/api/v1/namespaces/{name}"), 403).replace(name, "")
        for name in ("alice", "kube-system", "absent")
    }
    assert len(messages) == 1


@pytest.mark.parametrize("header", ["Impersonate-User", "impersonate-group", "Impersonate-Extra-Paddle-User"])
def test_impersonation_is_refused_even_when_named_as_hop_by_hop(user, header):
    response = attempt(user, f"GET {OWN}", {header: "admin", "Connection": header})
    assert "impersonation" in refusal(response, 403)


@pytest.mark.parametrize(
    "headers",
    [
        {"Connection": "Impersonate-User, Impersonate-Extra-Paddle-User, Authorization, Audit-Id"},
        {"X-Remote-User": "admin", "X-Remote-Group": "system:masters", "Impersonate_User": "admin"},
        {"Audit-Id": "mine", "X-Forwarded-For": "192.0.2.1", "X-Real-Ip": "192.0.2.1"},
        {"X-Http-Method-Override": "DELETE"},
    ],
)
def test_no_header_changes_who_asks_upstream_or_what(user, api_audit, headers):
    audit_id = attempt(user, f"GET {OWN}", headers).headers["Audit-Id"]
    (event,) = eventually(lambda: [one for one in api_audit.events() if one["auditID"] == audit_id])
    assert audit_id != "mine"
    assert (event["verb"], event["sourceIPs"]) == ("list", ["127.0.0.1"])
    assert event["impersonatedUser"]["username"] == f"system:serviceaccount:{user.namespace}:paddle-tenant"
    assert event["impersonatedUser"]["extra"] == {"paddle-user": [user.name]}


@pytest.mark.parametrize("upgrade", ["websocket", "SPDY/3.1"])
@pytest.mark.parametrize("path", [f"{CORE}/pods/p/exec", f"{OWN}?watch=1"])
def test_a_refused_upgrade_leaves_no_tunnel(user, path, upgrade):
    def ask(path, headers):
        connection.request("GET", path.format(own=user.namespace), headers=headers)
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())

    with closing(user.connect()) as connection:
        headers = WEBSOCKET | {"Upgrade": upgrade, "Authorization": f"Bearer {user.token}"}
        assert refusal(ask(path, headers), 403)
        assert refusal(ask(OWN, {}), 401)


@pytest.mark.parametrize(
    "text",
    [
        "GET {server}/version HTTP/1.1\r\nHost: a\r\n\r\n",
        "CONNECT {address} HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET /version HTTP/1.1\r\nHost: a\r\nAuthorization : Bearer x\r\n\r\n",
        "POST /version HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n",
        "GET /é HTTP/1.1\r\nHost: a\r\n\r\n",
        f"GET /{'a' * 9000} HTTP/1.1\r\nHost: a\r\n\r\n",
    ],
    ids=["whole URL", "tunnel", "bad header", "two lengths", "not ASCII", "long line"],
)
def test_odd_http_gets_a_status_too(user, text):
    with closing(user.connect()) as connection:
        connection.send(text.format(server=user.server, address=urlsplit(user.server).netloc).encode())
        response = http.client.HTTPResponse(connection.sock)
        response.begin()
        assert refusal(Response(response.status, response.headers, response.read()), 400)


def test_a_failure_upstream_keeps_its_code(user, name):
    create(user, name)
    assert "already exists" in refusal(user.request("POST", jobs_path(user.namespace), idle(name)), 409)
    assert "not found" in refusal(user.request("GET", jobs_path(user.namespace, "absent")), 404)


@pytest.mark.parametrize("path", ["/apis/paddlepaddle.org/v2/namespaces/{own}/trainingjobs", "/api/v2/pods"])
def test_a_version_that_is_not_served_gets_a_status(user, path):
    assert refusal(attempt(user, f"GET {path}"), 404)


def test_server_side_apply_needs_the_right_to_create_only_for_a_new_job(user, admin, name):
    def apply(job):
        return user.request("PATCH", f"{jobs_path(user.namespace, job)}?fieldManager=m", idle(job), APPLY)

    create(user, name)
    with policies.added(admin, f"p, {user.name}, *, {JOBS}, create, deny"):
        assert apply(name).status == 200
        assert "may not create" in refusal(apply(f"{name}-new"), 403)
    assert stored(user, f"{name}-new") is None


class TestUnderAnAllowEverythingPolicy:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def everything(cls, admin, user):
        with policies.added(admin, f"p, {user.name}, *, *, *, allow"):
            yield

    @pytest.mark.parametrize(
        "line",
        [
            f"POST {CORE}/pods",
            f"DELETE {CORE}/pods/p",
            f"GET {CORE}/secrets",
            f"GET {CORE}/secrets?watch=1",
            f"POST {CORE}/secrets",
            f"PATCH {CORE}",
            f"DELETE {CORE}/resourcequotas",
            "GET /api/v1/secrets",
            "GET /api/v1/nodes",
            "GET /api/v1/nodes/n",
            "POST /api/v1/namespaces",
            "GET /api/v1/namespaces/kube-system",
            "GET /api/v1/namespaces/kube-system/pods",
            "GET /api/v1/namespaces/paddle-system/secrets",
            "GET /api/v1/namespaces/paddle-system/configmaps",
            f"GET {jobs_path('kube-system')}",
            "POST /apis/rbac.authorization.k8s.io/v1/namespaces/{own}/rolebindings",
            "POST /apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
        ],
    )
    def test_the_second_wall_refuses(self, user, api_audit, line):
        assert "the policy allows it, but the cluster's RBAC" in refusal(attempt(user, line), 403)
        eventually(lambda: any(event["responseStatus"]["code"] == 403 for event in api_audit.events()))

    @pytest.mark.parametrize(
        "line", [f"GET {CORE}/pods/p/attach", f"PATCH {OWN}/a/status", f"DELETE {OWN}/a/scale"]
    )
    def test_tunnels_and_writes_to_subresources_stay_shut(self, user, line):
        assert "the policy allows it" not in refusal(attempt(user, line), 403)

    def test_a_job_is_still_checked(self, user, name):
        response = user.request("POST", jobs_path(user.namespace), idle(name, trainer={"max-instance": 65}))
        assert "limit of 64" in refusal(response, 422)

    def test_the_first_wall_is_really_down(self, user):
        assert user.request("GET", jobs_path("bob")).json["kind"] == "TrainingJobList"
