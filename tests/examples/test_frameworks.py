"""The cached venvs, with a wheel on disk in place of PyPI."""

import subprocess
import zipfile

import pytest

from paddle_sandbox import frameworks
from paddle_sandbox.errors import SandboxError

pytestmark = pytest.mark.heavy


def test_a_failed_install_leaves_nothing_and_a_good_one_is_made_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    wheel = tmp_path / "tiny-1-py3-none-any.whl"
    tiny = frameworks.Framework("tiny", (str(wheel),))
    with pytest.raises(SandboxError, match=r"(?s)could not install .*No such file"):
        frameworks.fetch(tiny, print)
    assert not tiny.prefix.exists()

    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "print('here')")
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    python = frameworks.fetch(tiny, print)
    wheel.unlink()
    assert frameworks.fetch(tiny, pytest.fail) == python
    assert subprocess.check_output([python, "-m", "tiny"], text=True) == "here\n"
