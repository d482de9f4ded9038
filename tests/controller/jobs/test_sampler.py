"""sampler.sh and stall.sh under each shell, with stand-ins for the cgroup's files and for nvidia-smi."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys

import pytest

from paddle_controller.jobs import start_script
from paddle_core import pod_samples
from tests.support.waiting import eventually

MI = 2**20
LIMIT = 1000 * MI
SHELLS = [name for name in ("dash", "bash", "busybox") if shutil.which(name)]
FOREVER = "while :; do sleep 0.1; done"

pytestmark = pytest.mark.heavy


class Pod:
    def __init__(self, folder, shell):
        self.folder, self.started = folder, []
        (folder / "sh").symlink_to(shutil.which(shell))
        self.put({"peers": "-", "uptime": "100.08 0"})
        self.cgroup_v2(used=300, cache=100, record=300)

    def put(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / "draft").write_text(f"{text}\n")
            (self.folder / "draft").chmod(0o755)
            (self.folder / "draft").rename(self.folder / name)

    def cgroup_v2(self, used, cache, record):
        half = cache * MI // 2
        self.put(
            {
                "cgroup/memory.max": LIMIT,
                "cgroup/memory.current": used * MI,
                "cgroup/memory.peak": record * MI,
                "cgroup/memory.stat": f"anon 5\nfile 7\ninactive_file {half}\nactive_file {half}",
                "cgroup/cpu.stat": "usage_usec 1000000\nuser_usec 3",
            }
        )

    def start(self, line, attempt=1, stall=0, **env):
        script = start_script.for_pod(f"{self.folder}/samples", "trainer-0", attempt, LIMIT, stall)
        for old, new in {
            "/run/paddle": "",
            "/bin/sh": "/sh",
            "/sys/fs/cgroup": "/cgroup",
            "/proc/uptime": "/uptime",
            "/dev/shm": "",
        }.items():
            script = script.replace(old, f"{self.folder}{new}")
        # Stacks are asked of every process in /proc, which here must be only those that the test lists.
        script = script.replace("for _folder in /proc/", f"for _folder in {self.folder}/proc/")
        process = subprocess.Popen(
            [
                self.folder / "sh",
                "-c",
                script.replace("then sleep 1", "then sleep 0.1"),
                "sh",
                self.folder,
                line,
            ],
            env={"PATH": f"{self.folder}:/usr/bin:/bin", **env},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def shows(self, **expected):
        def check():
            file = self.folder / "samples/trainer-0"
            assert file.exists()
            sample = pod_samples.parse(file.read_bytes())
            assert {name: getattr(sample, name) for name in expected} == expected
            return True

        eventually(check)


@pytest.fixture(params=SHELLS)
def pod(request, tmp_path):
    yield (pod := Pod(tmp_path, request.param))
    for process in pod.started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def test_a_brief_job_keeps_its_exit_code_and_the_peak_that_the_kernel_saw(pod):
    pod.cgroup_v2(used=110, cache=100, record=700)
    process = pod.start("exit 7")
    assert process.communicate(timeout=20)[0].startswith("[paddlecloud] exit code 7")
    assert process.returncode == 7
    pod.shows(ended=1, memory=10 * MI, peak_memory=600 * MI)


def test_a_later_attempt_keeps_the_peaks(pod):
    pod.put({"samples/trainer-0": f"format 1\nbegan 5\npeak_memory {900 * MI}\ncpu 3\npeak_cpu $(touch x)"})
    pod.start("true", attempt=2).wait(20)
    pod.shows(attempt=2, memory=200 * MI, peak_memory=900 * MI, cpu=None, peak_cpu=None)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("90, 1000, 81559\n10, 70000, 81559", (50, 70000 * MI, 81559 * MI)),
        ("[N/A], [Insufficient Permissions], [Insufficient Permissions]", (None, None, None)),
        ("[Not Supported], 5, 4096", (None, 5 * MI, 4096 * MI)),
        ("Failed to initialize NVML: Unknown Error", (None, None, None)),
    ],
)
def test_cpu_and_gpus_are_measured_over_time(pod, rows, expected):
    pod.put({"nvidia-smi": f"#!/bin/sh\necho '{rows}'"})
    pod.start(FOREVER)
    pod.shows(memory=200 * MI, cpu=None)
    pod.put({"cgroup/cpu.stat": "usage_usec 4000000", "uptime": "102.08 0"})
    pod.shows(
        cpu=1500, peak_cpu=1500, **dict(zip(("gpu", "gpu_memory", "gpu_capacity"), expected, strict=True))
    )


def test_a_cgroup_with_another_limit_is_not_the_pods(pod):
    pod.put(
        {
            "cgroup/memory.max": 2 * LIMIT,
            "proc/1/stat": "1 (a) b) S 0 1 1 0 -1 0 0 0 0 0 1 2 3 4 20",
            "proc/1/smaps_rollup": "Pss_Anon:  1024 kB\nPss_File: 9999 kB\nPss_Shmem: 2048 kB",
        }
    )
    pod.start("true").wait(20)
    pod.shows(memory=3 * MI)


@pytest.mark.parametrize("stall", [0, 5])
def test_sigterm_still_lets_the_program_save_and_say_so(pod, stall):
    process = pod.start(f"trap 'sleep 0.2; echo saved; exit' TERM; echo begun; {FOREVER}", stall=stall)
    assert process.stdout.readline() == "begun\n"
    process.terminate()
    output = process.communicate(timeout=20)[0]
    assert (process.returncode, "saved" in output, "stacks" in output) == (143, True, False)
    pod.shows(ended=1)


def test_storage_that_hangs_does_not_keep_the_pod(pod):
    (pod.folder / "samples").mkdir()
    os.mkfifo(pod.folder / "samples/.trainer-0")
    assert pod.start("exit 3").wait(20) == 3


@pytest.mark.parametrize("action", ["printf '\\r5%%' >&2", "echo 1 >>attempt-1.trainer-0.0.v1.jsonl"])
def test_an_unfinished_line_or_a_metric_ends_a_silence(pod, action):
    line = f"until [ -e go ]; do sleep 0.05; done; {action}; {FOREVER}"
    pod.start(line, stall=5, PADDLE_CLOUD_METRICS_DIR=str(pod.folder))
    pod.shows(silence=0)
    seconds = iter(range(200, 10**6, 100))

    def is_silent():
        pod.put({"uptime": f"{next(seconds)}.00 0"})
        return pod_samples.parse((pod.folder / "samples/trainer-0").read_bytes()).silence

    eventually(is_silent)
    pod.put({"go": ""})
    pod.shows(silence=0)


def test_a_stalled_python_prints_its_stack_and_keeps_the_images_sitecustomize(pod):
    program = "import os, time, sitecustomize\ndef stuck(): time.sleep(600)\n"
    program += "print(os.getpid(), sitecustomize.OWNER, flush=True); stuck()"
    pod.put({"lib/sitecustomize.py": "OWNER = 'image'", "train.py": program, "samples/.stalled-1": ""})
    process = pod.start(f"{sys.executable} train.py", stall=5, PYTHONPATH=f"{pod.folder}/lib")
    pid, owner = process.stdout.readline().split()
    assert owner == "image"
    (pod.folder / "proc").mkdir()
    (pod.folder / "proc" / pid).symlink_to(f"/proc/{pid}")
    process.terminate()
    assert 'train.py", line 2 in stuck' in process.communicate(timeout=20)[0]
