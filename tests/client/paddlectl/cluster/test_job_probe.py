"""The script that the pods of `doctor --job` run, with the tools that different images have."""

import shutil
import subprocess
import sys
from importlib import resources

import pytest

from paddlectl.cluster.probe_jobs import parse_reports
from tests.support.streams import streaming

SCRIPT = resources.files("paddlectl.cluster").joinpath("job_probe.sh").read_text()


@pytest.fixture
def env(tmp_path):
    """The variables of a pod whose image has only what every image has."""
    (tmp_path / "bin").mkdir()
    for program in ("cat", "date", "sleep", "echo"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    own = {"TOKEN": "word", "PORT": "7164", "PATIENCE": "0", "SECONDS": "0"}
    variables = {f"DOCTOR_{name}": value for name, value in own.items()}
    return variables | {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path), "PADDLE_CLOUD_RANK": "0"}


def run(env, steps, **more):
    variables = env | {"DOCTOR_STEPS": steps} | {f"DOCTOR_{name}": value for name, value in more.items()}
    done = subprocess.run(
        ["/bin/sh", "-c", SCRIPT], env=variables, capture_output=True, text=True, check=True
    )
    return parse_reports(done.stdout)


def answers(reports):
    return {step: report.answer for step, report in reports.items()}


def test_a_file_counts_only_if_it_holds_the_token(env, tmp_path):
    (tmp_path / "from-proxy").write_text("word\n")
    (tmp_path / "from-1").write_text("another\n")
    assert answers(run(env, "write read_both")) == {"write": "yes", "read-proxy": "yes", "read-peer": "no"}
    assert (tmp_path / "from-0").read_text() == "word\n"
    assert answers(run(env | {"HOME": str(tmp_path / "gone")}, "write")) == {"write": "no"}


def test_an_image_with_no_network_tool_says_so(env):
    assert set(answers(run(env, "listen heartbeat peer stranger")).values()) == {"unable"}


@pytest.mark.parametrize(
    ("program", "answer", "detail"),
    [
        ("echo 'GPU 0: NVIDIA L4 (UUID: GPU-1)'", "yes", "nvidia-smi lists GPU 0: NVIDIA L4"),
        ("echo 'No devices found.'", "no", "nvidia-smi says: No devices found."),
        ("echo 'Failed to initialize NVML'; exit 255", "no", "nvidia-smi says: Failed to initialize NVML"),
        ("exit 127", "yes", "it opened /dev/null"),
    ],
)
def test_nvidia_smi_has_the_last_word_if_it_can_run(env, tmp_path, program, answer, detail):
    (tmp_path / "bin/nvidia-smi").write_text(f"#!/bin/sh\n{program}\n")
    (tmp_path / "bin/nvidia-smi").chmod(0o755)
    found = run(env, "gpu", DEVICES=f"{tmp_path}/nvidia[0-9]* /dev/null")["gpu"]
    assert (found.answer, found.detail) == (answer, detail)


def test_a_plain_file_is_no_device(env, tmp_path):
    (tmp_path / "kfd").touch()
    assert answers(run(env, "gpu", DEVICES=str(tmp_path / "kfd"))) == {"gpu": "no"}


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("tool", "program"), [("python3", sys.executable), ("perl", "perl"), ("nc", "busybox")]
)
def test_each_tool_tells_a_listener_from_none(env, tmp_path, kubectl_binary, tool, program):
    if not (path := shutil.which(program)):
        pytest.skip(f"this needs {program}")
    (tmp_path / "bin" / tool).symlink_to(path)
    own_network = [str(kubectl_binary.with_name("bwrap")), "--unshare-all", "--die-with-parent"]
    own_network += ["--hostname", "localhost", "--dev-bind", "/", "/", "/bin/sh", "-c", SCRIPT]
    for steps, patience, answer in (("heartbeat", "0", "no"), ("listen heartbeat", "60", "yes")):
        variables = {"DOCTOR_STEPS": steps, "DOCTOR_PATIENCE": patience, "DOCTOR_SECONDS": "120"}
        with streaming(own_network, env | variables) as output:
            # Only a listener that outlasts its first caller gives a second report.
            for _ in range(2 if answer == "yes" else 1):
                assert output.read_until("doctor:", 90).startswith(f"doctor: listener {answer}")
