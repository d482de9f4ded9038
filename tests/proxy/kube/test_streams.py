"""Watches and followed logs."""

import contextlib
import json

import pytest

from tests.support import policies
from tests.support.apis import JOBS, create, jobs_path, next_event, opened, refusal
from tests.support.waiting import eventually


def watch_path(person, name):
    return f"{jobs_path(person.namespace)}?watch=true&resourceVersion=0&fieldSelector=metadata.name%3D{name}"


def log_path(person, pod):
    return f"/api/v1/namespaces/{person.namespace}/pods/{pod.name}/log"


def test_kubectl_shows_each_change_as_it_happens(user, name):
    create(user, f"{name}-a")
    with user.popen_kubectl("get", "tj", "-w", "--output-watch-events") as watch:
        watch.read_until(f"{name}-a")
        create(user, f"{name}-b")
        assert watch.read_until(f"{name}-b").startswith("ADDED")
        user.request("DELETE", jobs_path(user.namespace, f"{name}-b"))
        assert f"{name}-b" in watch.read_until("DELETED")


@pytest.mark.parametrize("size", [1, 200_000])
def test_a_quiet_watch_opens_at_once_and_brings_an_event_of_any_size(user, name, size):
    with opened(user, watch_path(user, name)) as watch:
        create(user, name, metadata={"annotations": {"note": "x" * size}})
        assert len(next_event(watch, "ADDED")["metadata"]["annotations"]["note"]) == size


def test_a_watch_that_names_no_version_starts_with_what_is_there(user, name):
    # A write to another kind leaves the API server's cache of namespaces behind etcd.
    create(user, name)
    with opened(user, "/api/v1/namespaces?watch=true") as watch:
        assert next_event(watch, "ADDED")["metadata"]["name"] == user.namespace


def test_the_upstream_watch_has_no_time_limit_of_ours_and_ends_when_the_client_leaves(user, name, api_audit):
    def upstream():
        return {event["stage"]: event for event in api_audit.events() if event["auditID"] == audit_id}

    with opened(user, watch_path(user, name)) as watch:
        audit_id = watch.headers["Audit-Id"]
        assert list(eventually(upstream)) == ["ResponseStarted"]
    assert "timeout" not in eventually(lambda: upstream().get("ResponseComplete"))["requestURI"]


def test_a_watch_ends_cleanly_at_the_clients_own_time_limit(user, name):
    with opened(user, f"{watch_path(user, name)}&timeoutSeconds=1") as watch:
        assert watch.read() == b""


@pytest.mark.heavy
def test_more_than_a_hundred_watches_block_neither_each_other_nor_a_write(user, name):
    with contextlib.ExitStack() as stack:
        watches = [stack.enter_context(opened(user, watch_path(user, name))) for _ in range(120)]
        create(user, name)
        assert {next_event(watch, "ADDED")["metadata"]["name"] for watch in watches} == {name}


def test_a_watch_ends_with_a_status_when_the_policy_comes_to_forbid_it(user, admin, name):
    denial = f"p, {user.name}, *, {JOBS}, watch, deny"
    with opened(user, watch_path(user, name)) as watch, policies.added(admin, denial):
        assert json.loads(watch.read())["object"]["code"] == 403


def test_a_watch_does_not_outlive_its_token(new_user, admin, name):
    leaver = new_user()
    tokens = f"/paddle/v1/users/{leaver.name}/tokens"
    with opened(leaver, watch_path(leaver, name)) as watch:
        (token,) = admin.request("GET", tokens).json["items"]
        assert admin.request("DELETE", f"{tokens}/{token['id']}").status == 200
        assert json.loads(watch.read())["object"]["code"] == 401


def test_logs_are_read_whole_or_from_their_tail(user, pod):
    pod.lines += ["pass 1", "pass 2"]
    assert user.kubectl("logs", pod.name).stdout.splitlines() == pod.lines
    assert user.kubectl("logs", pod.name, "--tail=1", "--timestamps", "--since=1h").stdout == "pass 2\n"


def test_a_followed_log_brings_each_line_at_once_and_ends_upstream_when_the_client_leaves(user, pod, name):
    with user.popen_kubectl("logs", "-f", pod.name) as log:
        for line in (f"{name} begins", f"{name} goes on"):
            pod.lines.append(line)
            assert log.read_until(name) == line
        assert pod.followers
    eventually(lambda: not pod.followers)


def test_a_followed_log_is_cut_when_the_policy_comes_to_forbid_it(user, admin, pod, name):
    with user.popen_kubectl("logs", "-f", pod.name) as log:
        pod.lines.append(name)
        log.read_until(name)
        with policies.added(admin, f"p, {user.name}, *, pods/log, get, deny"):
            assert log.wait() != 0
    eventually(lambda: not pod.followers)


def test_another_tenant_cannot_read_the_log(user, bob, pod):
    assert "may not get pods/log" in refusal(bob.request("GET", log_path(user, pod)), 403)
