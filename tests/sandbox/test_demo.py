import json
import shlex
import subprocess

import pytest

from paddle_sandbox import demos
from paddle_sandbox.demos import Terminal, submit, tour
from paddle_sandbox.errors import SandboxError
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox
from tests.support.examples import losses, skip_if_the_demo_had_no_nodes
from tests.support.sandbox_processes import paddle_sandbox, processes_in

pytestmark = pytest.mark.heavy


def test_the_demo_shows_its_six_steps_and_leaves_nothing(tmp_path, kubectl_binary):
    result = paddle_sandbox("demo", TMPDIR=str(tmp_path), PATH="/usr/bin:/bin")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "job fit-a-line submitted to alice" in result.stdout
    assert result.stdout.count("Error from server (Forbidden)") == 3
    assert 'did you mean "min-instance"?' in result.stdout
    assert processes_in(tmp_path) == {}
    assert list(tmp_path.iterdir()) == []

    command = shlex.split(result.stdout.splitlines()[-1])
    assert command[-1] == "up"
    assert "Start a sandbox" in subprocess.check_output([*command, "--help"], env={}, text=True)

    skip_if_the_demo_had_no_nodes(result.stdout)
    assert "All 2 trainers succeeded" in result.stdout
    model = json.loads(result.stdout.partition("cat model.json\n")[2].splitlines()[0])
    assert model["weights"] == pytest.approx([2, -3], abs=0.005)
    shown = losses("\n".join(line for line in result.stdout.splitlines() if "[trainer-0]" in line))
    assert len(shown) == 10
    assert shown == sorted(set(shown), reverse=True)


def test_with_no_nodes_the_demo_skips_the_training_and_says_why(tmp_path, capsys):
    with Sandbox(tmp_path / "sandbox", nodes=NodeSettings(count=0)) as sandbox:
        tour(Terminal(sandbox.cluster, tmp_path), sandbox.no_nodes_reason)
    shown = capsys.readouterr().out
    assert "Skipped, because this sandbox has no nodes: it was started with --nodes 0" in shown
    assert "--follow" not in shown
    assert "6. The admin edits the policy" in shown


def test_a_job_that_fails_ends_the_demo_and_shows_why(farm, tmp_path, capsys, monkeypatch):
    copy = demos.copy_example
    monkeypatch.setattr(
        demos, "copy_example", lambda *arguments: (copy(*arguments) / "train.py").write_text("1 / 0")
    )
    terminal = Terminal(farm.sandbox.cluster, tmp_path)
    with pytest.raises(SandboxError, match="say 'Succeeded'"):
        submit(terminal, "paddle-collective")
    assert "exited with code 1: ZeroDivisionError" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "expect", "refused"),
    [
        ("kubectl get trainingjobs", "", True),
        ("kubectl get trainingjobs -n bob", "", False),
        ("kubectl get trainingjobs -n bob", "some other reason", True),
    ],
)
def test_a_step_with_another_outcome_fails_the_demo(sandbox, tmp_path, line, expect, refused):
    with pytest.raises(SandboxError, match="the demo went wrong"):
        Terminal(sandbox.cluster, tmp_path).enter("alice", line, expect=expect, refused=refused)
