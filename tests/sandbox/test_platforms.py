import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("pretence", "reason"),
    [
        ("platform.system = lambda: 'Darwin'", "this is Darwin"),
        ("platform.machine = lambda: 'aarch64'", "Linux on aarch64"),
        ("platform.libc_ver = lambda: ('', '')", "glibc"),
        ("sys.modules['fcntl'] = None; del signal.SIGHUP, signal.SIGKILL", "cannot import fcntl"),
        ("sys.modules['rattler'] = None", "cannot import rattler"),
    ],
)
@pytest.mark.parametrize("command", ["up", "demo"])
def test_an_unsupported_platform_is_pointed_to_an_existing_cluster(tmp_path, pretence, reason, command):
    program = f"import platform, signal, sys; {pretence}; from paddle_sandbox.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", program, command],
        capture_output=True,
        text=True,
        env={"XDG_STATE_HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)},
        check=False,
    )
    assert result.returncode == 1
    assert result.stderr.startswith("Error: the sandbox cannot run here")
    assert reason in result.stderr
    assert "docs/install.md" in result.stderr
    assert list(tmp_path.iterdir()) == []
