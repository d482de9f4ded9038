"""A real replica's metrics, limits, certificate, shutdown and refusals when its state is stale."""

import json
import os
import signal
import socket
import ssl
from contextlib import ExitStack, closing

import pytest

from paddle_sandbox import pki
from tests.support import replicas
from tests.support.apis import idle, jobs_path, next_event, opened, refusal
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

ME = "/paddle/v1/me"


def watch(person):
    return opened(person, f"{jobs_path(person.namespace)}?watch=true")


def half_sent(person, name):
    """Start a request. Return a function that sends the rest of it and returns its status."""
    connection, body = person.connect(), json.dumps(idle(name)).encode()
    headers = {"Authorization": f"Bearer {person.token}", "Content-Length": str(len(body))}
    connection.request("POST", f"{jobs_path(person.namespace)}?dryRun=All", body[:5], headers)

    def finish():
        with closing(connection):
            connection.send(body[5:])
            return connection.getresponse().status

    return finish


def mount(folder, name, certificate, key):
    """Update the files as the kubelet updates a Secret: make a new folder, and swap one link."""
    (folder / name).mkdir()
    (folder / name / "tls.crt").write_text(certificate)
    (folder / name / "tls.key").write_text(key)
    (folder / "..new").symlink_to(name)
    (folder / "..new").rename(folder / "..data")


@pytest.fixture(scope="module")
def proxy(sandbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replica")
    mount(
        folder, "first", *(sandbox.folder.secret(f"paddle-proxy.{end}").read_text() for end in ("crt", "key"))
    )
    for name in ("tls.crt", "tls.key"):
        (folder / name).symlink_to(f"..data/{name}")
    options = f"--tls-cert={folder}/tls.crt", f"--tls-key={folder}/tls.key", "--log-format=json"
    limits = "--rate=2", "--max-streams=2", "--max-requests=2", "--trusted-proxy=127.0.0.0/8"
    with replicas.replica(sandbox, folder, *options, *limits) as running:
        yield running


def test_metrics_count_requests_and_name_nothing_that_a_user_chose(proxy, admin):
    user = proxy.seen_by(admin)
    assert user.request("GET", jobs_path("alice")).status == 200
    assert user.request("GET", "/apis/invented.io/v1/namespaces/alice/inventions").status == 403
    assert proxy.metric("paddle_proxy_requests_total", verb="list", resource="other", code="403") == 1
    assert proxy.metric("paddle_proxy_request_seconds_count", verb="list") == 2
    assert not any(word in proxy.get("/metrics")[1] for word in ("invent", "alice", "admin"))
    assert proxy.get("/livez") == (200, "ok")
    assert user.request("GET", "/metrics").status == 404
    assert json.loads(proxy.log.read_text().splitlines()[0])["level"] == "info"


def test_a_stream_past_the_limit_waits_for_one_to_end_and_hinders_nothing_else(proxy, alice, admin):
    user = proxy.seen_by(alice)
    with watch(user), watch(user):
        response = user.request("GET", f"{jobs_path('alice')}?watch=true")
        assert "2 streams open" in refusal(response, 429)
        assert response.headers["Retry-After"] == "1"
        assert user.request("GET", ME).status == 200
        with watch(proxy.seen_by(admin)):
            assert proxy.metric("paddle_proxy_open_streams") == 3
    eventually(lambda: proxy.metric("paddle_proxy_open_streams") == 0)
    with watch(user):
        pass


def test_a_request_past_the_limit_waits_for_one_to_end(proxy, bob, admin):
    user = proxy.seen_by(bob)
    held = [half_sent(user, name) for name in "ab"]
    eventually(lambda: proxy.metric("paddle_proxy_requests_in_flight") == 2)
    assert "2 requests open" in refusal(user.request("GET", ME), 429)
    assert proxy.seen_by(admin).request("GET", ME).status == 200
    assert [finish() for finish in held] == [201, 201]
    assert user.request("GET", ME).status == 200


def test_requests_with_no_token_are_limited_by_their_own_address_behind_an_ingress(proxy, alice):
    def ask(forwarded_for, **headers):
        return proxy.seen_by(alice).request("GET", ME, headers={"X-Forwarded-For": forwarded_for, **headers})

    assert ask("192.0.2.1", Authorization=None).status == 401
    eventually(lambda: ask("192.0.2.1", Authorization=None).status == 429)
    assert proxy.metric("paddle_proxy_limited_total", limit="anonymous") == 1
    assert ask("192.0.2.1").status == 200
    assert ask("192.0.2.1, 192.0.2.2", Authorization=None).status == 401
    last = proxy.log.with_name("audit.log").read_text().splitlines()[-1]
    assert json.loads(last)["source"] == "192.0.2.2"


def test_a_new_certificate_is_served_but_only_with_its_key_and_open_streams_go_on(proxy, admin):
    def served():
        return ssl.get_server_certificate(("127.0.0.1", proxy.port))

    folder, first, new = proxy.log.parent, served(), pki.new_authority("renewed")
    old = [(folder / name).read_text() for name in ("tls.crt", "tls.key")]
    with watch(proxy.seen_by(admin)):
        mount(folder, "half", new.certificate, old[1])
        eventually(lambda: "keeping the certificate in use" in proxy.log.read_text())
        assert served() == first
        mount(folder, "whole", new.certificate, new.key)
        eventually(lambda: served() == new.certificate)
        assert proxy.metric("paddle_proxy_open_streams") == 1
    mount(folder, "again", *old)
    eventually(lambda: served() == first)


def test_a_shutdown_fails_readiness_then_ends_watches_and_lets_a_request_finish(sandbox, tmp_path, alice):
    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", proxy.port)) != 0

    with replicas.replica(sandbox, tmp_path, "--drain-seconds=2") as proxy:
        user = proxy.seen_by(alice)
        with watch(user) as events:
            finish = half_sent(user, "late")
            eventually(lambda: proxy.metric("paddle_proxy_requests_in_flight") == 1)
            proxy.process.terminate()
            eventually(lambda: proxy.get("/readyz") == (503, "this replica of the proxy is stopping"))
            response = user.request("GET", ME)
            assert (response.status, response.headers["Connection"]) == (200, "close")
            # A stream that was cut would raise here.
            assert b'"ERROR"' not in events.read()
        eventually(is_closed)
        assert finish() == 201
        assert proxy.process.wait(15) == 0
        assert "Traceback" not in proxy.log.read_text()


@pytest.fixture
def wired(sandbox, tmp_path):
    with ExitStack() as stack:
        wire, option = stack.enter_context(replicas.api_server_relay(sandbox, tmp_path))
        yield wire, lambda *more: stack.enter_context(replicas.replica(sandbox, tmp_path, option, *more))


def test_a_replica_in_a_black_hole_answers_503_ends_its_streams_and_recovers(wired, alice):
    wire, start = wired
    proxy = start("--stale-seconds=5")
    user = proxy.seen_by(alice)
    with watch(user) as events:
        wire.silence(new_ones_too=True)
        assert "API server cannot be reached" in refusal(user.request("GET", jobs_path("alice")), 503)
        assert "not confirmed the policy" in next_event(events, "ERROR")["message"]
    # This needs nothing from upstream, and is refused all the same.
    assert "for 5 s" in refusal(user.request("GET", ME), 503)
    assert (proxy.get("/readyz")[0], proxy.get("/livez")[0]) == (503, 200)
    assert proxy.metric("paddle_proxy_upstream_up") == 0
    wire.mend()
    eventually(lambda: user.request("GET", jobs_path("alice")).status == 200, 30)
    assert proxy.get("/readyz")[0] == 200


def test_a_silent_watch_is_replaced_and_brings_the_revocation_that_it_missed(wired, admin, alice, new_user):
    wire, start = wired
    leaver, proxy = new_user(), start()
    assert proxy.seen_by(leaver).request("GET", ME).status == 200
    wire.silence(new_ones_too=False)
    admin.paddlectl("admin", "user", "disable", leaver.name)

    def refused():
        assert proxy.seen_by(alice).request("GET", ME).status == 200
        return proxy.seen_by(leaver).request("GET", ME).status == 401

    eventually(refused, 30)
    assert proxy.metric("paddle_watch_failures_total") >= 1
    assert "not serving" not in proxy.log.read_text()


def test_a_frozen_etcd_stops_the_replica_though_its_watches_still_end_in_order(sandbox, tmp_path, alice):
    etcd = sandbox.cluster.state.processes["etcd"].pid
    with replicas.replica(sandbox, tmp_path, "--stale-seconds=8") as proxy:
        user = proxy.seen_by(alice)
        os.kill(etcd, signal.SIGSTOP)
        try:
            assert "does not answer" in refusal(user.request("GET", jobs_path("alice", "any")), 503)
            eventually(lambda: user.request("GET", ME).status == 503)
        finally:
            os.kill(etcd, signal.SIGCONT)
        eventually(lambda: user.request("GET", jobs_path("alice")).status == 200, 30)
    eventually(lambda: alice.request("GET", jobs_path("alice")).status == 200, 30)
