"""Tunnels. The test plays the API server's end of each upgrade, and other requests reach the real one."""

import json
import queue
import select
import socket
import socketserver
import ssl
import threading
from contextlib import ExitStack, suppress
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml

from tests.support import policies
from tests.support.apis import MERGE, create, refusal

UPGRADES = pytest.mark.parametrize("upgrade", ["websocket", "SPDY/3.1"])
UPGRADE_HEADERS = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1"}
# Far more than the sockets' and the proxy's buffers hold together.
FLOOD = 256 * 2**20


def head(connection):
    data = b""
    while not data.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        data += byte
    return data.decode()


def rest(connection):
    data = bytearray()
    with suppress(ConnectionError, ssl.SSLEOFError):
        while chunk := connection.recv(2**16):
            data += chunk
    return bytes(data)


@pytest.fixture(scope="module")
def upgrades(sandbox, alice, tmp_path_factory):
    """A queue of the upgrades that the proxy sends upstream, each as its head and its connection."""
    config = yaml.safe_load(sandbox.folder.secret("paddle-proxy.kubeconfig").read_text())
    real, found = urlsplit(config["clusters"][0]["cluster"]["server"]), queue.Queue()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*map(sandbox.folder.secret, ("kube-apiserver.crt", "kube-apiserver.key")))

    def serve(plain, *_):
        near = tls.wrap_socket(plain, server_side=True)
        if "\r\nUpgrade:" in (first := head(near)):
            near.settimeout(15)
            found.put((first, near))
            return
        dialed = socket.create_connection((real.hostname, real.port))
        with near, alice.tls().wrap_socket(dialed, server_hostname=real.hostname) as far, suppress(OSError):
            far.sendall(first.encode())
            while True:
                source = select.select([near, far], [], [])[0][0]
                source.setblocking(False)
                with suppress(ssl.SSLWantReadError):
                    if not (data := source.recv(2**16)):
                        return
                    (far if source is near else near).sendall(data)
                source.setblocking(True)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), serve) as front:
        front.daemon_threads = True
        threading.Thread(target=front.serve_forever, args=(0.02,), daemon=True).start()
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{front.server_address[1]}"
        file = tmp_path_factory.mktemp("front") / "kubeconfig"
        file.write_text(yaml.safe_dump(config))
        try:
            sandbox.start("proxy", f"--kubeconfig={file}", "--max-streams=4")
            yield found
        finally:
            sandbox.start("proxy")
            front.shutdown()


@pytest.fixture(scope="module")
def path(user, cluster, admin, pod):
    """The exec path of a pod that a job owns. The user is allowed to exec there."""
    owner = create(user, "owner")
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True, "name": "owner"}
    patch = {"metadata": {"ownerReferences": [reference | {"uid": owner["metadata"]["uid"]}]}}
    at = f"/api/v1/namespaces/{user.namespace}/pods/{pod.name}"
    assert cluster.request("PATCH", at, patch, MERGE).status == 200
    with policies.added(admin, f"p, {user.name}, {user.namespace}, pods/exec, create, allow"):
        yield f"{at}/exec"


@pytest.fixture
def ask(user, path, upgrades):
    """Send a handshake.

    Return the client's connection, and the head and the connection that arrive upstream.
    """

    def send(upgrade, query="command=sh", pipelined=b"", token=user.token):
        connection = user.connect()
        connection.connect()
        client = stack.enter_context(connection.sock)
        client.settimeout(15)
        lines = [
            f"{'GET' if upgrade == 'websocket' else 'POST'} {path}?{query} HTTP/1.1",
            *("Host: proxy", f"Authorization: Bearer {token}", "Connection: Upgrade", f"Upgrade: {upgrade}"),
            *("Cookie: private", "X-Stream-Protocol-Version: v4", "X-Stream-Protocol-Version: v3", "", ""),
        ]
        client.sendall("\r\n".join(lines).encode() + pipelined)
        asked, upstream = upgrades.get(timeout=15)
        return client, asked, stack.enter_context(upstream)

    with ExitStack() as stack:
        yield send


def accept(client, upstream, upgrade, first=b""):
    answer = f"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: {upgrade}\r\n\r\n"
    upstream.sendall(answer.encode() + first)
    assert head(client).startswith("HTTP/1.1 101")


@UPGRADES
@pytest.mark.parametrize(
    ("status", "told"), [("400 Bad Request", 400), ("200 OK", 502), ("302 Found", 502), ("101 Other", 502)]
)
def test_a_failed_upgrade_passes_no_byte_on_and_its_connection_is_dropped(ask, upgrade, status, told):
    following = b"GET /api/v1/secrets HTTP/1.1\r\nHost: proxy\r\n\r\n"
    client, _, upstream = ask(upgrade, pipelined=following)
    client.sendall(following)
    body = "" if "101" in status else json.dumps({"kind": "Status", "message": "no"})
    fields = f"Content-Type: application/json\r\nContent-Length: {len(body)}"
    fields = fields if body else "Connection: Upgrade\r\nUpgrade: h2c"
    upstream.sendall(f"HTTP/1.1 {status}\r\n{fields}\r\n\r\n{body}".encode())
    assert head(client).startswith(f"HTTP/1.1 {told}")
    assert rest(upstream) == b""


def test_early_bytes_wait_for_the_101(ask, user):
    client, _, upstream = ask("websocket", pipelined=b"early")
    # A whole other request is answered meanwhile, so the proxy has had its chance to send them.
    assert user.request("GET", "/version").status == 200
    assert not upstream.pending() and not select.select([upstream], [], [], 0)[0]
    accept(client, upstream, "websocket")
    assert upstream.recv(9) == b"early"


@UPGRADES
def test_the_handshake_is_rebuilt_and_audited_and_bytes_pass_both_ways(ask, user, upgrade, proxy_audit):
    words = ["sh", "-c", 'echo "a"\n{', user.token, *"x" * 40]
    query = "command=sh&command=-c&command=echo+%22a%22%0A{" + "".join(f"&command={w}" for w in words[3:])
    client, asked, upstream = ask(upgrade, query)
    assert parse_qsl(urlsplit(asked.split()[1]).query) == [("command", word) for word in words]
    assert "private" not in asked and f"Bearer {user.token}" not in asked
    assert ("X-Stream-Protocol-Version: v4, v3" in asked) == (upgrade != "websocket")
    accept(client, upstream, upgrade, first=b"hello")
    assert client.recv(9) == b"hello"
    client.sendall(b"\0\xff")
    assert upstream.recv(9) == b"\0\xff"
    (line,) = (one for one in proxy_audit.events() if one["status"] == 101)
    assert (line["verb"], line["resource"], line["decision"]) == ("create", "pods/exec", "allow")
    assert line["command"] == f"sh -c 'echo \"a\"\n{{' paddle.{user.name}.(hidden)" + " x" * 40
    client.close()
    assert rest(upstream) == b""


def test_a_refused_command_is_audited_too_and_a_long_one_is_cut(bob, path, proxy_audit):
    assert refusal(bob.request("POST", f"{path}?command={'x' * 5000}", headers=UPGRADE_HEADERS), 403)
    assert [one["command"] for one in proxy_audit.events() if "command" in one] == ["x" * 4096 + " (cut)"]


def test_tunnels_count_as_streams(ask, user, path):
    for _ in range(4):
        client, _, upstream = ask("websocket")
        accept(client, upstream, "websocket")
    assert "4 streams open" in refusal(user.request("POST", path, headers=UPGRADE_HEADERS), 429)


def flood(sender):
    """Send until the other end takes no more, and return how many bytes were surely sent."""
    sender.settimeout(0.3)
    sent = 0
    with suppress(TimeoutError):
        while sent < FLOOD:
            sent += sender.send(b"x" * 2**14)
    sender.settimeout(15)
    return sent


@pytest.mark.parametrize("towards_pod", [True, False])
def test_an_end_that_reads_nothing_holds_the_sender_back_and_loses_nothing(ask, towards_pod):
    client, _, upstream = ask("SPDY/3.1")
    accept(client, upstream, "SPDY/3.1")
    sender, reader = (client, upstream) if towards_pod else (upstream, client)
    owed = flood(sender)
    assert 0 < owed < FLOOD / 4
    while owed > 0:
        data = reader.recv(2**16)
        assert data
        owed -= len(data)


def test_the_last_output_reaches_a_reader_who_is_behind(ask):
    client, _, upstream = ask("websocket")
    accept(client, upstream, "websocket")
    owed = flood(upstream)
    upstream.shutdown(socket.SHUT_WR)
    assert len(rest(client)) >= owed


@pytest.mark.parametrize("stage", ["waiting", "open", "clogged"])
@pytest.mark.heavy
def test_a_policy_edit_cuts_a_tunnel(ask, admin, user, stage):
    client, _, upstream = ask("websocket")
    if stage != "waiting":
        accept(client, upstream, "websocket")
    if stage == "clogged":
        flood(upstream)
    with policies.added(admin, f"p, {user.name}, *, pods/exec, create, deny"):
        assert rest(upstream) == b""
        if stage == "waiting":
            assert head(client).startswith("HTTP/1.1 403")
        else:
            assert not rest(client).strip(b"x")


@pytest.mark.parametrize(
    ("target", "headers", "body", "code", "words"),
    [
        ("", {}, None, 400, "needs an upgrade"),
        ("", UPGRADE_HEADERS | {"Upgrade": "h2c"}, None, 400, "needs an upgrade"),
        ("", UPGRADE_HEADERS, "x", 400, "has no body"),
        ("/more", UPGRADE_HEADERS, None, 400, "goes on after"),
        ("?comand=sh", UPGRADE_HEADERS, None, 400, 'did you mean "command"'),
        ("?container=debugger", UPGRADE_HEADERS, None, 403, "not one of the job's own containers"),
    ],
)
def test_a_bad_handshake_is_refused_here(user, path, upgrades, target, headers, body, code, words):
    assert words in refusal(user.request("POST", path + target, body, headers), code)
    assert upgrades.empty()


def test_a_pod_that_is_no_jobs_stays_shut(user, cluster, path, upgrades):
    at = path.removesuffix("/exec")
    owners = cluster.request("GET", at).json["metadata"]["ownerReferences"]
    cluster.request("PATCH", at, {"metadata": {"ownerReferences": None}}, MERGE)
    try:
        assert "not belong to a TrainingJob" in refusal(
            user.request("POST", path, headers=UPGRADE_HEADERS), 403
        )
    finally:
        assert cluster.request("PATCH", at, {"metadata": {"ownerReferences": owners}}, MERGE).status == 200


def test_discovery_shows_the_tunnels_that_are_granted_and_no_other(user, bob, path):
    def shown(person):
        resources = person.request("GET", "/api/v1").json["resources"]
        return {one["name"]: one["verbs"] for one in resources if one["name"].startswith("pods/")}

    assert shown(user) == {"pods/log": ["get"], "pods/exec": ["create", "get"]}
    assert shown(bob) == {"pods/log": ["get"]}
