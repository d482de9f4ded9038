import json
import os
import signal
import subprocess
import sys

import pytest

from paddle_sandbox.clusters import State
from paddle_sandbox.errors import SandboxError
from paddle_sandbox.folders import Folder
from paddle_sandbox.processes import Process
from paddle_sandbox.sandboxes import Sandbox
from tests.support.sandbox_processes import SANDBOX, paddle_sandbox, processes_in, stopped_afterwards
from tests.support.streams import streaming
from tests.support.waiting import eventually

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("kubectl_binary")]


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path / "sandbox")
    folder.claim()
    with stopped_afterwards(folder.root):
        yield folder


def test_a_component_that_fails_is_named_with_its_log_and_takes_the_others_down(folder):
    with pytest.raises(SandboxError) as failure:
        Sandbox(folder.root, arguments={"kube-scheduler": ["--no-such-flag"]}).up()
    assert "kube-scheduler failed to start" in str(failure.value)
    assert "unknown flag: --no-such-flag" in str(failure.value)
    assert processes_in(folder.root) == {}


def test_the_command_reports_a_failed_start_as_a_message(folder):
    (folder.root / "etcd").write_text("not a folder")
    result = paddle_sandbox("up", "--dir", folder.root)
    assert result.returncode == 1
    assert "Error: etcd failed to start" in result.stderr
    assert f"The last lines of {folder.log('etcd')}" in result.stderr
    assert "not a directory" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_start_says_where_it_was_and_leaves_no_process(folder, number):
    log = folder.log("kube-apiserver")
    with streaming([*SANDBOX, "up", "--dir", str(folder.root)]) as up:
        eventually(lambda: log.exists() and log.stat().st_size)
        assert len(processes_in(folder.root)) == 2
        up.process.send_signal(number)
        assert up.wait() == 128 + number
    assert "Interrupted while starting kube-apiserver" in up.lines
    assert f"The last lines of {log}:" in up.lines
    assert processes_in(folder.root) == {}


def test_the_components_of_a_demo_die_with_it_even_on_sigkill(tmp_path):
    with streaming([*SANDBOX, "demo"], {**os.environ, "TMPDIR": str(tmp_path)}) as demo:
        eventually(lambda: any(log.stat().st_size for log in tmp_path.glob("*/*/logs/kube-apiserver.log")))
        assert len(processes_in(tmp_path)) == 2
        demo.process.kill()
    eventually(lambda: not processes_in(tmp_path))


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").touch()
    tmp_path.chmod(0o755)
    result = paddle_sandbox("up", "--dir", tmp_path)
    assert result.returncode == 1
    assert "is not empty and is not a sandbox" in result.stderr
    assert paddle_sandbox("down", "--dir", tmp_path).returncode == 0
    assert "there is no sandbox" in paddle_sandbox("status", "--dir", tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]
    assert tmp_path.stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize(
    ("text", "message"), [(json.dumps({"format": 2}), "has format 2"), ('{"format": 1', "is damaged")]
)
def test_state_that_cannot_be_read_is_refused_and_kept(tmp_path, text, message):
    folder = Folder(tmp_path)
    folder.claim()
    folder.state.write_text(text)
    with pytest.raises(SandboxError, match=message):
        Sandbox(tmp_path).up()
    assert folder.state.read_text() == text


def test_a_reused_pid_is_not_signalled(folder):
    with subprocess.Popen(
        [sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE
    ) as other:
        boot, ticks = Process.find(other.pid).started.split("/")
        State(processes={"etcd": Process(other.pid, f"{boot}/{int(ticks) - 1}")}).save(folder.state)
        Sandbox(folder.root).down()
        assert other.poll() is None

        State(processes={"etcd": Process.find(other.pid)}).save(folder.state)
        Sandbox(folder.root).down()
        assert other.poll() == -signal.SIGTERM
