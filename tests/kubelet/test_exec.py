"""`paddlectl exec`, `shell` and `port-forward`, and the SDK's own, in pods under a real kubelet."""

import io
import os
import pty
import random
import re
import select
import signal
import socket
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import paddlecloud
from paddle_sandbox.processes import environment
from tests.kubelet.clusters import BUSYBOX
from tests.kubelet.tunnel_users import PORTS, SHELLS, paddlectl_command, streaming_paddlectl
from tests.support import policies
from tests.support.waiting import eventually

# Port 7000 echoes, and port 7001 says its pod's rank and hangs up.
SERVE = "nc -ll -p 7001 -e sh -c 'echo rank $PADDLE_CLOUD_RANK' & echo listening; nc -ll -p 7000 -e cat"
SMALL = {"image": BUSYBOX, "cpu": 0.1, "memory": "256Mi", "pservers": 0}


@pytest.fixture(scope="module")
def user(real):
    return real.new_user()


@pytest.fixture(scope="module")
def client(user):
    with paddlecloud.Client(kubeconfig=user.kubeconfig) as opened:
        yield opened


@pytest.fixture(scope="module")
def job(client, tmp_path_factory):
    package = tmp_path_factory.mktemp("code")
    (package / "mine.txt").write_text("my code\n")
    made = client.submit(package, name="echo", entry=SERVE, trainers=2, env={"ODD": "a 'b'\n$c"}, **SMALL)
    eventually(lambda: sum("listening" in line for line in started_logs(made)) == 2, 90)
    yield made
    made.delete(wait=False)


def started_logs(job):
    return list(job.logs()) if job.refresh().trainers else []


@pytest.fixture
def allowed(real):
    with policies.added(real.admin, SHELLS, PORTS):
        yield


def test_a_refusal_gives_the_line_that_lifts_it(real, user, job):
    for arguments in (("exec", "echo", "--", "true"), ("shell", "echo"), ("port-forward", "echo", ":7000")):
        refused = user.paddlectl(*arguments, check=False)
        kind = "portforward" if "port-forward" in arguments else "exec"
        line = f"p, {user.name}, {user.namespace}, pods/{kind}, create, allow"
        assert (refused.returncode, f"`{line}`" in refused.stderr) == (1, True), refused.stderr
    with policies.added(real.admin, line), job.port_forward(7001) as forward:
        assert fetch(forward.port) == b"rank 0\n"


def test_exec_carries_input_to_its_end_both_outputs_and_the_exit_code(user, job, allowed):
    result = user.paddlectl(
        "exec", "echo", "--", "tr a-z A-Z; echo oops >&2; exit 7", input="hi", check=False
    )
    assert (result.returncode, result.stdout, result.stderr) == (7, "HI", "oops\n")
    assert user.paddlectl("exec", "echo", "--", "echo", "$HOME; *", "", "é").stdout == "$HOME; *  é\n"
    assert job.exec(["no-such-program"]).exit_code == 127


def test_a_command_has_the_jobs_folder_and_the_variables_that_its_start_script_set(job, allowed):
    lines = job.exec('pwd; cat mine.txt; echo "$PYTHONPATH"; echo "$ODD"').stdout.decode().splitlines()
    assert lines[:2] + lines[3:] == [job.workspace, "my code", "a 'b'", "$c"]
    assert job.workspace in lines[2].split(":")


def test_a_worker_is_chosen_by_name_or_rank(user, job, allowed):
    for worker in ("1", "trainer-1", "echo-trainer-1"):
        assert user.paddlectl("shell", "echo", "-w", worker, input="echo $PADDLE_CLOUD_RANK").stdout == "1\n"
    with pytest.raises(paddlecloud.Error, match="these are: trainer-0, trainer-1"):
        job.exec("true", worker="pserver-0")


def test_much_data_flows_both_ways_at_once_unchanged(job, allowed):
    data, back = random.Random(1).randbytes(20 * 2**20), io.BytesIO()
    assert job.exec(["cat"], stdin=io.BytesIO(data), stdout=back).exit_code == 0
    assert back.getvalue() == data


def test_a_command_may_end_before_its_input_does(user, job, allowed):
    command = paddlectl_command(user, "exec", "echo", "--", "read line; echo $line; exit 3")
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment()
    ) as child:
        os.write(child.stdin.fileno(), b"first\n")
        assert (child.wait(60), child.stdout.read()) == (3, b"first\n")


def test_the_longest_command_runs_and_a_longer_one_is_refused(job, allowed):
    assert len(job.exec(["echo", "x" * 6970]).stdout) == 6971
    with pytest.raises(paddlecloud.Error, match="at most 7,000 bytes"):
        job.exec(["echo", "x" * 7000])


def test_a_cut_session_is_no_success(real, user, job):
    before = policies.live(real.admin)
    with (
        policies.added(real.admin, SHELLS),
        streaming_paddlectl(user, "exec", "echo", "--", "echo in; sleep 100") as session,
    ):
        session.read_until("in", 60)
        policies.put(real.admin, before)
        assert session.wait() == 3
    assert "may still be running" in session.lines[-1]


@contextmanager
def shell_on_terminal(user):
    """Yields the process, its terminal, and a function that types and then waits for a text to show."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (31, 97))
    before, screen = termios.tcgetattr(theirs), bytearray()

    def shows(text):
        while select.select([ours], [], [], 0.2)[0]:
            screen.extend(os.read(ours, 4096))
        return text in screen

    def type_until(keys, text, *, repeat=False):
        os.write(ours, b"" if repeat else keys)
        eventually(lambda: os.write(ours, keys if repeat else b"") >= 0 and shows(text), 60)

    command = ["setsid", "--ctty", *paddlectl_command(user, "shell", "echo")]
    env = environment() | {"TERM": "vt220"}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as child:
        try:
            type_until(b"", b"$ ")
            assert termios.tcgetattr(theirs) != before
            yield child, theirs, type_until
            assert termios.tcgetattr(theirs) == before
        finally:
            child.kill()
            os.close(ours)
            os.close(theirs)


def test_a_shell_follows_the_terminals_size_gets_ctrl_c_and_restores_the_terminal(user, job, allowed):
    with shell_on_terminal(user) as (child, terminal, type_until):
        type_until(b"echo $TERM $(stty size)\r", b"vt220 31 97", repeat=True)
        termios.tcsetwinsize(terminal, (40, 120))
        type_until(b"stty size\r", b"40 120", repeat=True)
        type_until(b"sh -c 'echo $((6 * 111)); exec sleep 500'\r", b"666")
        type_until(b"\x03", b"^C")
        type_until(b"echo code=$?\r", b"code=130")
        type_until(b"exit 4\r", b"exit 4")
        assert child.wait(30) == 4


def test_a_terminated_shell_restores_the_terminal(user, job, allowed):
    with shell_on_terminal(user) as (child, _, _):
        child.terminate()
        assert child.wait(30) == 128 + signal.SIGTERM


def fetch(port):
    with socket.create_connection(("127.0.0.1", port), 30) as connection, connection.makefile("rb") as file:
        return file.read()


def test_a_forwarded_port_serves_many_connections_at_once_on_loopback_only(real, job, allowed):
    def echo(seed):
        data = random.Random(seed).randbytes(2**20)
        connection = connections[seed]
        with connection, connection.makefile("rb") as file:
            pool.submit(connection.sendall, data)
            return file.read(len(data)) == data

    with job.port_forward(7000) as forward, ThreadPoolExecutor(16) as pool:
        connections = [socket.create_connection(("127.0.0.1", forward.port), 60) for _ in range(8)]
        for connection in connections:
            connection.sendall(b"?")
        assert [connection.recv(1) for connection in connections] == [b"?"] * 8
        assert all(pool.map(echo, range(8)))
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((real.node.address, forward.port), 5)
    with pytest.raises(ConnectionRefusedError):
        fetch(forward.port)


def test_a_program_that_has_stopped_sending_still_gets_its_answer(job, allowed):
    with (
        job.port_forward(7000) as forward,
        socket.create_connection(("127.0.0.1", forward.port), 30) as local,
    ):
        local.sendall(b"question")
        local.shutdown(socket.SHUT_WR)
        with local.makefile("rb") as file:
            assert file.read() == b"question"


def test_port_forward_outlives_a_closed_port_and_ends_when_the_right_does(real, user, job):
    before = policies.live(real.admin)
    with (
        policies.added(real.admin, PORTS),
        streaming_paddlectl(user, "port-forward", "echo", "-w", "1", ":9", ":7001") as forward,
    ):
        closed, open_ = (int(re.search(r":(\d+) ", forward.read_until("Forwarding", 60))[1]) for _ in "12")
        assert fetch(closed) == b""
        assert "port 9 of echo failed: nothing listens there" in forward.read_until("Warning")
        assert fetch(open_) == b"rank 1\n"
        policies.put(real.admin, before)
        assert fetch(open_) == b""
        assert forward.wait() == 1
    assert "pods/portforward, create, allow" in forward.lines[-1]


def test_a_local_port_in_use_is_named(user, job, allowed):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = user.paddlectl("port-forward", "echo", f"{port}:7000", check=False)
    assert f"cannot listen on 127.0.0.1:{port}: Address already in use" in result.stderr


def test_forwarding_ends_with_the_job_and_nothing_enters_it_then(user, job, allowed):
    with job.port_forward(7000) as forward:
        job.kill(wait=False)
        forward.wait()
    assert job.refresh().phase == "Killed"
    assert "echo has ended (Killed)" in user.paddlectl("shell", "echo", check=False).stderr
