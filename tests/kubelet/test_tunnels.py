"""`kubectl exec`, `cp` and `port-forward` through the proxy, into pods under a real kubelet."""

import random
import re
import socket

import pytest

from tests.kubelet.clusters import BUSYBOX
from tests.kubelet.tunnel_users import PORTS, SHELLS
from tests.support import audits, policies
from tests.support.jobs import job
from tests.support.people import Person
from tests.support.waiting import eventually

POD = "echo-trainer-0"
SMALL = {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}}


@pytest.fixture(scope="module")
def user(real):
    made = real.new_user()
    trainer = {"entrypoint": "echo listening; nc -ll -p 7000 -e cat", "resources": SMALL}
    made.kubectl("apply", "-f", "-", input=job("echo", image=BUSYBOX, trainer=trainer))
    eventually(lambda: "listening" in made.kubectl("logs", POD, check=False).stdout, 60)
    yield made
    made.kubectl("delete", "trainingjob", "echo", "--wait=false")


@pytest.fixture(params=["GET", "POST"], ids=["WebSocket", "SPDY"])
def opened(request, real, monkeypatch):
    """Makes kubectl use one protocol, and lists the tunnels audited. A quiet fallback to SPDY fails."""
    websockets = str(request.param == "GET").lower()
    chosen = [f"KUBECTL_{name}_WEBSOCKETS={websockets}" for name in ("REMOTE_COMMAND", "PORT_FORWARD")]
    plain = Person._kubectl
    monkeypatch.setattr(Person, "_kubectl", lambda self, args: ["/usr/bin/env", *chosen, *plain(self, args)])
    log = audits.AuditLog(real.sandbox.folder.audit_log)

    def tunnels():
        return [line for line in log.events() if line["status"] == 101]

    yield tunnels
    assert {line["method"] for line in tunnels()} == {request.param}


def test_each_kind_of_tunnel_needs_its_own_line_and_reaches_no_other_tenant(real, user):
    def refused(person, *args):
        result = person.kubectl(*args, check=False)
        assert result.returncode != 0
        return result.stderr

    assert "pods/exec, create, allow" in refused(user, "exec", POD, "--", "true")
    with policies.added(real.admin, SHELLS):
        assert "pods/portforward, create, allow" in refused(user, "port-forward", POD, ":7000")
        assert "no shell or tunnel" in refused(user, "attach", POD)
        viewer = real.new_user()
        with policies.added(real.admin, f"g, {viewer.name}, role:viewer, {user.namespace}"):
            assert "may not create pods/exec" in refused(
                viewer, "-n", user.namespace, "exec", POD, "--", "id"
            )


def test_exec_carries_input_output_and_the_exit_status_and_is_audited(real, user, opened):
    script = "tr a-z A-Z; echo oops >&2; exit 7"
    with policies.added(real.admin, SHELLS):
        result = user.kubectl("exec", "-i", POD, "--", "sh", "-c", script, input="hello", check=False)
    assert (result.returncode, result.stdout) == (7, "HELLO")
    assert "oops" in result.stderr
    assert [(one["user"], one["name"], one["command"]) for one in opened()] == [
        (user.name, POD, f"sh -c '{script}'")
    ]


def test_cp_takes_a_large_file_there_and_back(real, user, opened, tmp_path):
    data = random.Random(1).randbytes(20 * 2**20)
    (tmp_path / "sent").write_bytes(data)
    with policies.added(real.admin, SHELLS):
        user.kubectl("cp", tmp_path / "sent", f"{POD}:/tmp/copy")
        user.kubectl("cp", f"{POD}:/tmp/copy", tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == data


def test_a_forwarded_port_answers_until_the_policy_line_goes(real, user, opened):
    before = policies.live(real.admin)
    with policies.added(real.admin, PORTS), user.popen_kubectl("port-forward", POD, ":7000") as forward:
        port = int(re.findall(r":(\d+) ->", forward.read_until("Forwarding from 127.0.0.1"))[0])
        with socket.create_connection(("127.0.0.1", port), 15) as connection:
            connection.sendall(b"ping")
            assert connection.recv(4) == b"ping"
            policies.put(real.admin, before)
            assert connection.recv(4) == b""
        assert forward.wait() != 0


def test_revoking_the_token_cuts_a_running_command(real, user, opened, tmp_path):
    tokens = f"/paddle/v1/users/{user.name}/tokens"
    issued = real.admin.request("POST", tokens, {}).json
    twin = Person.with_token(real.sandbox, user.name, issued["token"], tmp_path / "kubeconfig")
    command = ("exec", POD, "--", "sh", "-c", "echo in; sleep 100; echo survived")
    with policies.added(real.admin, SHELLS), twin.popen_kubectl(*command) as shell:
        assert shell.readline() == "in"
        assert real.admin.request("DELETE", f"{tokens}/{issued['id']}").status == 200
        shell.wait()
    assert "survived" not in shell.lines
