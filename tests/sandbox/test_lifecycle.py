"""`up`, `status` and `down` on a sandbox of their own, which each test leaves running."""

import json
import re
import shlex
import socket
import subprocess
import sys
from dataclasses import replace

import pytest

from paddle_core import accounts
from paddle_sandbox.nodes import host_check
from paddle_sandbox.sandboxes import Sandbox
from tests.support.jobs import job
from tests.support.people import Person
from tests.support.pods import Pods
from tests.support.sandbox_processes import SANDBOX, paddle_sandbox, processes_in, stopped_afterwards
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy


def up(sandbox, *options):
    result = paddle_sandbox("up", "--dir", sandbox.folder.root, *options)
    assert result.returncode == 0, result.stderr
    return result


def pids(sandbox):
    return {component.name: component.pid for component in sandbox.status()}


def signs_in(sandbox, name):
    return Person.of(sandbox, name).request("GET", "/api").status == 200


def expire_tokens(sandbox, name):
    cluster = Person.of(sandbox, "cluster")
    secret = cluster.request("GET", accounts.secret_path(name)).json
    account = accounts.from_secret(secret)
    expired = replace(account, tokens=tuple(replace(token, expires=1) for token in account.tokens))
    reply = cluster.request(
        "PUT", accounts.secret_path(name), accounts.to_secret(expired, secret["metadata"])
    )
    assert reply.status == 200
    eventually(lambda: not signs_in(sandbox, name))


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("lifecycle") / "a folder")
    with stopped_afterwards(sandbox.folder.root):
        up(sandbox)
        yield sandbox


def test_two_sandboxes_run_at_once_and_share_nothing(own, sandbox, alice):
    other_alice = Person.of(own, "alice")
    other_alice.kubectl("create", "-f", "-", input=job("only-here"))
    assert "NotFound" in alice.kubectl("get", "tj", "only-here", check=False).stderr
    assert (
        other_alice.request("GET", "/api", headers={"Authorization": f"Bearer {alice.token}"}).status == 401
    )


def test_up_on_a_running_sandbox_restarts_nothing_and_prints_commands_that_work(own, tmp_path):
    before, alice = pids(own), Person.of(own, "alice")
    proxy_token = own.folder.secret("paddle-proxy.token").read_text()
    printed = up(own).stdout
    assert pids(own) == before
    assert Person.of(own, "alice").token == alice.token
    assert own.folder.secret("paddle-proxy.token").read_text() != proxy_token

    *commands, last = [line for line in printed.splitlines() if line.startswith("  ")]
    assert re.search(r"open https://127\.0\.0\.1:\d+/console/ ", printed)
    # These two prompt. The client's tests run them on a terminal.
    commands = [line for line in commands if not line.endswith(" passwd") and " login " not in line]
    env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    assert "bob" in subprocess.check_output(["sh", "-ec", "\n".join(commands)], env=env, text=True)
    assert last.endswith(f" down --dir '{own.folder.root}'")


def test_status_shows_a_crashed_component_and_up_starts_only_that(own):
    before = pids(own)
    own.stop("controller", kill=True)
    status = paddle_sandbox("status", "--dir", own.folder.root)
    assert status.returncode == 1
    assert ["controller", "stopped", "-", "-"] in map(str.split, status.stdout.splitlines())
    up(own)
    assert [name for name, pid in pids(own).items() if pid != before[name]] == ["controller"]
    assert paddle_sandbox("status", "--dir", own.folder.root).returncode == 0


def test_a_test_can_restart_one_component_with_more_arguments(own):
    own.start("kube-scheduler", "--v=1")
    assert "--v=1" in processes_in(own.folder.root)[pids(own)["kube-scheduler"]]


def test_state_survives_down_and_up_even_when_ports_are_taken_meanwhile(own):
    alice, ports = Person.of(own, "alice"), own.cluster.state.ports
    created = json.loads(alice.kubectl("create", "-f", "-", "-o", "json", input=job("kept")).stdout)
    assert paddle_sandbox("down", "--dir", own.folder.root).returncode == 0
    assert processes_in(own.folder.root) == {}

    taken = {"proxy", "kube-apiserver", "etcd-peer"}
    squatters = [socket.create_server(("127.0.0.1", ports[name])) for name in taken]
    try:
        up(own)
    finally:
        for squatter in squatters:
            squatter.close()

    assert {name for name, port in own.cluster.state.ports.items() if port != ports[name]} == taken
    assert Person.of(own, "alice").token == alice.token
    for person in (alice, Person.of(own, "cluster")):
        uid = person.kubectl("get", "tj", "kept", "-n", "alice", "-o", "jsonpath={.metadata.uid}").stdout
        assert uid == created["metadata"]["uid"]


def test_up_renews_expired_tokens_but_brings_nobody_back(own):
    admin = Person.of(own, "admin")
    expire_tokens(own, "bob")
    admin.paddlectl("admin", "user", "disable", "bob")
    expire_tokens(own, "alice")
    expire_tokens(own, "admin")
    assert "bob.kubeconfig was not renewed: the account is disabled" in up(own).stderr
    assert [signs_in(own, name) for name in ("admin", "alice", "bob")] == [True, True, False]

    admin.paddlectl("admin", "user", "remove", "bob", "--yes")
    assert "bob.kubeconfig was not renewed: the account was removed" in up(own).stderr
    assert not signs_in(own, "bob")


def capacities(sandbox):
    nodes = Person.of(sandbox, "cluster").request("GET", "/api/v1/nodes").json["items"]
    return [
        tuple(node["status"]["capacity"][name] for name in ("cpu", "memory", "nvidia.com/gpu"))
        for node in nodes
    ]


def test_the_choice_of_nodes_is_remembered_and_can_be_changed(own, tmp_path):
    if own.no_nodes_reason:
        pytest.skip(own.no_nodes_reason)
    assert capacities(own) == [("8", "64Gi", "0")] * 2
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    up(own, "--nodes", "1", "--cpus", "2", "--python", tmp_path / "venv" / "bin" / "python")
    own.stop("nodes")
    up(own, "--gpus", "3")
    assert capacities(own) == [("2", "32Gi", "3")]
    pods = Pods.in_new_namespace(Person.of(own, "cluster"))
    pods.start("a", "python3 -c 'import sys; print(sys.prefix)'")
    assert pods.output("a") == [str(tmp_path / "venv")]

    before = pids(own)
    refused = paddle_sandbox("up", "--dir", own.folder.root, "--python", tmp_path / "missing")
    assert "missing is not a working Python" in refused.stderr
    assert pids(own) == before

    up(own, "--nodes", "0")
    assert capacities(own) == []
    assert "nodes" not in pids(own)


def test_where_user_namespaces_are_forbidden_up_goes_on_without_nodes_and_says_why(own):
    if reason := host_check.obstacle(own.cluster.programs):
        pytest.skip(reason)
    own.stop("nodes")
    forbidding = [
        own.cluster.programs / "bwrap",
        "--unshare-user",
        "--disable-userns",
        "--dev-bind",
        "/",
        "/",
    ]
    command = [*forbidding, *SANDBOX, "up", "--dir", own.folder.root, "--nodes", "1"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert "user namespaces" in own.no_nodes_reason
    assert own.no_nodes_reason in result.stderr
    assert capacities(own) == []
    assert paddle_sandbox("status", "--dir", own.folder.root).returncode == 0


def test_up_goes_on_when_the_reader_of_its_output_leaves(own):
    own.down()
    command = f"{shlex.join([*SANDBOX, 'up', '--dir', str(own.folder.root)])} 2>&1 | head -2"
    subprocess.run(command, shell=True, check=True, timeout=120)
    assert {component.condition for component in own.status()} == {"ready"}
