import shlex
import subprocess

import pytest

from paddle_sandbox.demos import Terminal
from paddle_sandbox.errors import SandboxError
from tests.support.machines import paddle_sandbox, processes_in


def test_the_demo_shows_its_five_steps_and_leaves_nothing(tmp_path, kubectl_binary):
    result = paddle_sandbox("demo", TMPDIR=str(tmp_path), PATH="/usr/bin:/bin")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "trainingjob.paddlepaddle.org/fit-a-line created" in result.stdout
    assert result.stdout.count("Error from server (Forbidden)") == 3
    assert 'did you mean "min-instance"?' in result.stdout
    assert processes_in(tmp_path) == {}
    assert list(tmp_path.iterdir()) == []

    command = shlex.split(result.stdout.splitlines()[-1])
    assert command[-1] == "up"
    assert "Start a sandbox" in subprocess.check_output([*command, "--help"], env={}, text=True)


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
