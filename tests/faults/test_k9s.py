"""k9s, on a terminal, with an ordinary user's kubeconfig."""

import os
import pty
import re
import select
import shutil
import socket
import subprocess
import termios
from contextlib import contextmanager

import pytest

from paddle_sandbox import packages
from paddle_sandbox.processes import tied_to_parent
from tests.support.apis import jobs_path
from tests.support.jobs import job
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

K9S = packages.PackageSet("k9s", ("k9s ==0.50.18",))
ESCAPES = re.compile(rb"\x1b(\[[0-9;?<>]*[ -/]*[@-~]|\(B)")


@contextmanager
def terminal(command, env):
    """Gives a function that types keys, and then waits until a pattern has been drawn."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 200))

    def press(keys, pattern):
        drawn = bytearray()

        def shown():
            while select.select([ours], [], [], 0)[0]:
                drawn.extend(os.read(ours, 65536))
            screen = ESCAPES.sub(b"", drawn).decode(errors="replace")
            assert re.search(pattern, screen), re.sub(r"\s+", " ", screen)[-2000:]
            return True

        os.write(ours, keys.encode())
        eventually(shown, 45)

    # k9s opens /dev/tty, so the terminal must be its controlling one.
    command = tied_to_parent([shutil.which("setsid"), "--ctty", *command])
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        try:
            yield press
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_k9s_shows_a_job_its_pod_and_the_pods_log_and_calls_nobody_else(farm, tmp_path):
    program, user = packages.fetch(K9S, print) / "k9s", farm.new_user()
    manifest = job("watched", trainer={"entrypoint": "echo answer-$((6 * 7)); sleep 300"})
    (tmp_path / "config.yaml").write_text("k9s:\n  skipLatestRevCheck: true\n")
    assert user.request("POST", jobs_path(user.name), manifest).status == 201
    try:
        # Go sends every call that is not for loopback to the proxy that these variables name.
        with socket.create_server(("127.0.0.1", 0)) as trap:
            env = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{trap.getsockname()[1]}")
            env |= dict.fromkeys(("HOME", "K9S_CONFIG_DIR", "K9S_LOGS_DIR"), str(tmp_path))
            env |= {"TERM": "xterm-256color", "LANG": "C.UTF-8", "PATH": os.defpath, "USER": user.name}
            command = [str(program), f"--kubeconfig={user.kubeconfig}", "--splashless", "-c", "trainingjobs"]
            with terminal(command, env) as press:
                press("", r"watched")
                eventually(lambda: "Running" in user.kubectl("get", "pods").stdout, 60)
                press(":pods\r", r"(?s)watched-trainer.*Running")
                press("l", r"answer-42")
            assert not select.select([trap], [], [], 0)[0]
    finally:
        user.request("DELETE", jobs_path(user.name, "watched"))
