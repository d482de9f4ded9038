"""The proxy's audit log."""

import json
import os
from datetime import datetime

import pytest

from paddle_core import names
from paddle_proxy.accounts import tokens
from paddle_proxy.base.audit import AuditEntry
from paddle_proxy.middleware.audit_log import AuditLog
from tests.support.jobs import job
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def user(new_user):
    return new_user("audited")


def lines_so_far(person, audit):
    """A last request marks the end, so that a line too many is seen as well as one too few."""
    person.request("GET", "/end-of-test")
    eventually(lambda: any(event["path"] == "/end-of-test" for event in audit.events()))
    return [event for event in audit.events() if event["path"] != "/end-of-test"]


@pytest.mark.parametrize(
    ("method", "path", "body", "expected"),
    [
        ("GET", "/api/v1/namespaces/{}/pods", None, ("list", "pods", "allow", 200)),
        ("GET", "/api/v1/namespaces/{}/pods/none", None, ("get", "pods", "allow", 404)),
        ("GET", "/api/v1/namespaces/bob/pods", None, ("list", "pods", "deny", 403)),
        ("POST", "/api/v1/namespaces/{}/secrets", {}, ("create", "secrets", "deny", 403)),
        ("POST", names.jobs_path("{}"), job("bad", typo=1), ("create", names.JOBS, "allow", 422)),
        ("GET", "/paddle/v1/users", None, ("list", "users", "deny", 403)),
    ],
)
def test_a_request_leaves_one_line_with_who_what_and_how_it_went(
    user, proxy_audit, method, path, body, expected
):
    user.request(method, path.format(user.name), body)
    (line,) = lines_so_far(user, proxy_audit)
    assert (line["verb"], line["resource"], line["decision"], line["status"]) == expected
    assert (line["user"], line["token"]) == (user.name, tokens.digest(user.token)[:10])
    assert ("role:member" in line["rule"]) == (line["decision"] == "allow")
    assert line["ms"] >= 0
    assert datetime.fromisoformat(line["time"]).tzinfo


@pytest.mark.parametrize("text", ["plain", "a\nb\x1b\x7f", "é\u2028", "\udcff"])
def test_a_line_is_printable_ascii_whatever_it_holds(tmp_path, text):
    AuditLog(tmp_path / "log").write({"path": text})
    line = (tmp_path / "log").read_text("ascii").removesuffix("\n")
    assert line.isprintable()
    assert json.loads(line) == {"path": text}


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [("/api", {"Authorization": None}, 401), ("/api/../x", {}, 400), ("/api", {"X-Long": "x" * 33_000}, 400)],
)
def test_a_request_from_nobody_known_leaves_one_line_too(user, proxy_audit, path, headers, status):
    user.request("GET", path, headers=headers)
    (line,) = lines_so_far(user, proxy_audit)
    assert (line["user"], line["decision"], line["status"]) == ("", "deny", status)


def test_a_stream_leaves_one_line_as_it_opens(user, proxy_audit):
    with user.popen_kubectl("get", "--raw", f"{names.jobs_path(user.name)}?watch=true&resourceVersion=0"):
        eventually(lambda: any(event["verb"] == "watch" for event in proxy_audit.events()))
    assert [one["status"] for one in lines_so_far(user, proxy_audit) if one["verb"] == "watch"] == [200]


def test_a_submission_is_logged_with_its_namespace_and_names(user, proxy_audit):
    user.paddlectl("submit", "-f", "-", input=job("logged", suspend=True))
    (line,) = lines_so_far(user, proxy_audit)
    assert (line["namespace"], line["name"], line["status"]) == (user.name, "logged", 201)


def test_no_log_holds_a_token_or_a_password_wherever_it_was_put(sandbox, admin, new_user, proxy_audit):
    user, password = new_user("a-rather-long-name-that-makes-a-long-token"), "Tr0ub4dor and three"
    token = user.token
    admin.request("PATCH", f"/paddle/v1/users/{user.name}", {"password": password})
    issued = user.request("POST", "/paddle/v1/login", {"username": user.name, "password": password})
    user.request("POST", "/paddle/v1/login", {"username": password, "password": password})
    user.request("GET", f"/{token}")
    user.request("GET", f"/version?{token}")
    user.request("GET", f"/version?access_token={token}")
    user.request("GET", "/version", headers={"Authorization": f"Bearer {token}{'x' * 9000}"})
    user.request("POST", names.jobs_path(user.name), job("x", **{token: password}))
    admin.request("POST", "/paddle/v1/users", {"name": token})
    admin.request("GET", f"/paddle/v1/users/{token}/tokens")
    lines_so_far(user, proxy_audit)

    secrets = [password, *(one.rpartition(".")[2][:20] for one in (token, issued.json["token"], admin.token))]
    logs = [sandbox.folder.audit_log, sandbox.folder.log("proxy"), sandbox.folder.log("controller")]
    assert [log.name for log in logs if any(secret in log.read_text() for secret in secrets)] == []


@pytest.mark.parametrize("lost", [0, 1, 20])
def test_a_token_is_hidden_even_where_a_long_text_is_cut_through_it(tmp_path, lost):
    token, _ = tokens.mint("carol", 60, "")
    path = "/" * (512 - len(token) + lost) + token
    AuditEntry(AuditLog(tmp_path / "log"), "", "GET", path).write(404)
    assert json.loads((tmp_path / "log").read_text())["path"].lstrip("/") == "paddle.carol.(hidden)"


def test_a_log_that_cannot_be_written_says_so_until_it_can(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    log = AuditLog(tmp_path / "log")
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", full)
        log.write({"line": 1})
    assert log.failing
    log.write({"line": 2})
    assert not log.failing
