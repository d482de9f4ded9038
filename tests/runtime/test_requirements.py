"""Pods' start script with real pip and an index on loopback. The tests' own Python stands for the image's."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from paddle_controller.jobs import runtime_library, start_script
from paddle_sandbox import packages
from tests.runtime.test_faults import PYTHON_3_8
from tests.support import wheels
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

FAILED = "[paddlecloud] install failed: "


@dataclass
class Pods:
    top: Path
    started: list[subprocess.Popen] = field(default_factory=list)

    @property
    def workspace(self):
        return self.top / "work space"

    def builds(self):
        return list(self.top.glob("cache/*/build-*"))

    def use_index(self, url):
        (self.top / "run-library" / "package-index").write_text(url)

    def start(self, line, **variables):
        script = start_script.SCRIPT.replace("/run/paddle", f"{self.top}/run").replace(
            "/dev/shm", str(self.top)
        )
        environment = {
            "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
            "HOME": str(self.top),
            "PIP_CONFIG_FILE": os.devnull,
            "PADDLE_CLOUD_REQUIREMENTS": "requirements.txt",
            "PADDLE_CLOUD_IMAGE": "image",
            "PADDLE_CLOUD_JOB_ID": "id",
            "PADDLE_CLOUD_PACKAGE_CACHE": str(self.top / "cache"),
        }
        with (self.top / f"log-{len(self.started)}").open("w") as log:
            pod = subprocess.Popen(
                ["/bin/sh", "-c", script, "sh", self.workspace, line],
                env=environment | variables,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.started.append(pod)
        return pod

    def log(self, pod):
        return (self.top / f"log-{self.started.index(pod)}").read_text()

    def finish(self, pod, code=0):
        assert pod.wait(90) == code, self.log(pod)
        assert "s3cret" not in self.log(pod)
        return self.log(pod)

    def kill(self, pod):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pod.pid, signal.SIGKILL)
        pod.wait()


@pytest.fixture
def index(tmp_path):
    with wheels.serving(tmp_path / "index") as serving:
        serving.add("alpha")
        yield serving


@pytest.fixture
def pods(tmp_path, index):
    pods = Pods(tmp_path)
    for folder in (pods.workspace, tmp_path / "run", tmp_path / "run-library"):
        folder.mkdir()
    (tmp_path / "run" / "peers").write_text("-")
    (tmp_path / "run-library" / runtime_library.FILE_NAME).write_bytes(runtime_library.build_zip())
    (pods.workspace / "requirements.txt").write_text("alpha\n")
    pods.use_index(index.url)
    yield pods
    for pod in pods.started:
        pods.kill(pod)


def test_packages_are_added_to_the_image_and_every_process_sees_them(pods, index):
    # The image has click and pathspec. `colorsys` stands for a backport of a module that Python has.
    hooks = {"beta.pth": "import os; os.environ['HOOKED'] = 'yes'\n", "colorsys.py": "raise SystemExit(9)"}
    index.add("beta", requires=["alpha", "click"], files=hooks)
    index.add("click", "99")
    index.add("pathspec", "99")
    (pods.workspace / "requirements.txt").write_bytes("beta\r\n-r more.txt\r\n".encode("utf-16"))
    (pods.workspace / "more.txt").write_bytes("pathspec>=99\r\n".encode("utf-8-sig"))
    (pods.workspace / "pkgutil.py").write_text("raise SystemExit('this is the workspace')")
    (pods.workspace / "sitecustomize.py").write_text("import os; os.environ['OWN'] = 'yes'")
    (pods.workspace / "check.py").write_text(
        "import alpha, beta, click, colorsys, os, pathspec, sys\n"
        "print(pathspec.VERSION, os.environ['HOOKED'], os.environ['OWN'], sys.prefix in click.__file__)"
    )
    # Like torchrun, this is the image's own Python by its path, which starts its children in the same way.
    launcher = f"{sys.executable} -c \"import os, sys; os.execl(sys.executable, sys.executable, 'check.py')\""

    log = pods.finish(pods.start(f"beta && PYTHONPATH=. python check.py && {launcher}"))

    assert log.splitlines()[-3:] == ["beta 1.0", "99 yes yes True", "99 yes yes True"]
    assert sorted(name.partition("-")[0] for name in index.downloads) == ["alpha", "beta", "pathspec"]
    assert (
        subprocess.run([sys.executable, "-c", "import pathspec; pathspec.PathSpec"], check=False).returncode
        == 0
    )


def test_pods_that_start_together_install_once_even_if_the_first_is_killed_half_way(pods, index):
    index.is_open.clear()
    first = pods.start("alpha")
    eventually(lambda: index.downloads, 60)
    (abandoned,) = pods.builds()
    others = [pods.start("alpha") for _ in range(5)]
    eventually(lambda: all("waiting for another pod" in pods.log(pod) for pod in others), 60)

    others[0].terminate()
    pods.finish(others[0], 143)
    pods.kill(others.pop(0))
    pods.kill(first)
    index.is_open.set()

    logs = [pods.finish(pod) for pod in others]
    assert all(log.endswith("alpha 1.0\n") for log in logs)
    assert sum("installing requirements.txt" in log for log in logs) == 1
    later = pods.finish(pods.start("alpha", PADDLE_CLOUD_JOB_ID="another"))
    assert later.endswith("alpha 1.0\n") and len(index.downloads) == 2
    assert len(pods.builds()) == 1 and not abandoned.exists()


def test_the_oldest_python_gets_an_install_of_its_own(pods):
    old = packages.fetch(PYTHON_3_8, print)
    log = pods.finish(
        pods.start("alpha && python -c 'import alpha' && python -V", PATH=f"{old}:/usr/bin:/bin")
    )
    assert log.endswith("alpha 1.0\nPython 3.8.20\n")
    pods.finish(pods.start("alpha"))
    assert len(pods.builds()) == 2


def test_a_failed_install_runs_no_code_and_leaves_nothing(pods):
    (pods.workspace / "requirements.txt").write_text("alpha==7\n")
    log = pods.finish(pods.start("touch ran"), 125)
    assert "(from versions: 1.0)" in log
    assert log.endswith(f"{FAILED}No matching distribution found for alpha==7\n")
    assert not (pods.workspace / "ran").exists() and not pods.builds()


def test_an_index_that_is_out_of_reach_is_named_as_the_cause(pods):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        pods.use_index(f"http://reader:s3cret@127.0.0.1:{unanswered.getsockname()[1]}/")
        log = pods.finish(pods.start("true"), 125)
    assert log.splitlines()[-1].startswith(
        f"{FAILED}pip could not connect to the package index. A job's network"
    )


def test_an_image_with_no_python_says_so(pods):
    assert f"{FAILED}the image has no Python" in pods.finish(pods.start("true", PATH="/absent"), 125)
