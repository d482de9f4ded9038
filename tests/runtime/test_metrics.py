"""paddle_job.log in real processes, imported from the zip that pods get."""

import ast
import math
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import paddle_job
from paddle_controller.jobs import runtime_library
from paddle_core import metric_files
from tests.controller.jobs import cluster_jobs
from tests.support.waiting import eventually

FILE = "attempt-1.trainer-0.0.v1.jsonl"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "metrics"


@pytest.fixture
def run(tmp_path, folder):
    (tmp_path / "runtime.zip").write_bytes(runtime_library.build_zip())

    def run(script, **env):
        env = {"PYTHONPATH": str(tmp_path / "runtime.zip"), "PADDLE_CLOUD_METRICS_DIR": str(folder)} | env
        command = [sys.executable, "-S", "-c", f"import os, paddle_job\nfrom paddle_job import log\n{script}"]
        return subprocess.run(
            command, check=False, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=60
        )

    return run


def stored(folder, name=FILE):
    curves = {}
    metric_files.add_attempt(curves, [(folder / name).read_bytes()] if (folder / name).exists() else [])
    return {metric: list(curve.points()) for metric, curve in curves.items()}


def test_numbers_and_scalars_are_stored_and_anything_else_is_a_warning(run, folder):
    script = """
class Tensor:
    def __init__(self, *values): self.values = values
    def item(self): (value,) = self.values; return value
class Eager:
    def numpy(self): return Tensor(1)
log({"val/损失": Eager(), 3: 1, "a\\n": 1}, step=Tensor(7), scalar=Tensor(0.5), nan=float("nan"), low=-1e999)
log(step=8, batch=Tensor(1, 2), text="0.5", huge=10**400, absent=None, flag=True)
log(step="late", flag=False)
log(17)
log({f"layer-{n}": n for n in range(500)}, step=1)
"""
    result = run(script, PADDLE_CLOUD_ATTEMPT="2", PADDLE_CLOUD_RANK="3", LOCAL_RANK="1")
    assert (result.returncode, result.stdout, result.stderr.count("[paddle_job]")) == (0, "", 7)
    name = "attempt-2.trainer-3.1.v1.jsonl"
    points = stored(folder, name)
    assert math.isnan(points.pop("nan")[0][1])
    assert points == {
        "val/损失": [(7, 1)],
        "scalar": [(7, 0.5)],
        "low": [(7, -math.inf)],
        "flag": [(8, 1), (9, 0)],
        **{f"layer-{n}": [(1, n)] for n in range(500)},
    }
    (file,), last, size = metric_files.find_files([name]), {}, (folder / name).stat().st_size
    assert metric_files.add_summary(last, (folder / file.summary_name).read_bytes(), size) == size
    assert (last["flag"], last["layer-499"]) == (0, 499)


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("os.killpg(0, 15)", -signal.SIGTERM),
        ("os.kill(os.getpid(), 9)", -signal.SIGKILL),
        ("os._exit(3)", 3),
    ],
)
def test_the_last_points_outlive_the_program(run, folder, ending, code):
    assert run(f"os.setsid()\nfor n in range(50): log(step=n, loss=n)\n{ending}").returncode == code
    eventually(lambda: stored(folder) == {"loss": [(n, n) for n in range(50)]})


def test_threads_and_forked_children_lose_and_repeat_nothing(run, folder):
    script = """
import threading
def work(name):
    for n in range(300): log({name: n}, step=n)
threads = [threading.Thread(target=work, args=[f"thread-{n}"]) for n in range(3)]
for thread in threads: thread.start()
if not os.fork():
    work("child")
    os._exit(0)
for thread in threads: thread.join()
os.wait()
try: os.wait()
except ChildProcessError: print("no other child")
"""
    assert run(script).stdout == "no other child\n"
    expected = {name: [(n, n) for n in range(300)] for name in ("child", "thread-0", "thread-1", "thread-2")}
    eventually(lambda: stored(folder) == expected)


@pytest.mark.heavy
def test_a_program_that_closes_every_descriptor_gets_no_points_in_its_own_files(run, folder, tmp_path):
    script = 'log(a=1)\nos.closerange(3, 99)\nfiles = [open("mine", "a") for _ in range(9)]\nlog(b=2)'
    assert run(script).returncode == 0
    eventually(lambda: stored(folder) == {"a": [(0, 1)], "b": [(0, 2)]})
    assert (tmp_path / "mine").read_text() == ""


@pytest.mark.heavy
def test_a_full_disk_is_a_warning_and_its_cut_line_spoils_no_other(run, folder):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    result = run(f"{limit}\nfor n in range(5): log(step=n, loss=n)")
    assert result.returncode == 0 and "some points were not stored" in result.stderr
    run("log(step=9, loss=9)")
    assert stored(folder) == {"loss": [(0, 0), (9, 9)]}


@pytest.mark.heavy
def test_a_hung_disk_holds_up_neither_the_loop_nor_the_exit(run, folder):
    # The writer hangs as it opens its summary, which is a FIFO with no other end.
    folder.mkdir()
    os.mkfifo(summary := folder / metric_files.find_files([FILE])[0].summary_name)
    script = """
paddle_job.metrics._EXIT_SECONDS, paddle_job.metrics._MAX_BACKLOG = 0.01, 10
paddle_job.metrics._PIPE_BYTES = 2**14
for n in range(2000): log(step=n, loss=n)
"""
    try:
        result = run(script)
    finally:
        os.close(eventually(lambda: open_if_awaited(summary)))

    assert result.returncode == 0
    assert "some points are dropped" in result.stderr and "does not answer" in result.stderr


def open_if_awaited(fifo):
    """Open a FIFO that a reader waits at, and move it away so that the reader meets it only once."""
    try:
        descriptor = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return None
    fifo.unlink()
    return descriptor


def test_on_a_laptop_it_prints_a_few_lines_and_writes_no_file(run, tmp_path):
    result = run("for n in range(100): log(step=n, loss=1 / (n + 1))", PADDLE_CLOUD_METRICS_DIR="")
    lines = result.stderr.splitlines()
    assert (lines[0], lines[-1]) == ("[paddle_job] step=0 loss=1", "[paddle_job] step=99 loss=0.01")
    assert len(lines) < 20 and list(tmp_path.iterdir()) == [tmp_path / "runtime.zip"]


def test_the_package_needs_only_the_standard_library_and_the_grammar_of_python_3_8():
    for path in Path(paddle_job.__file__).parent.glob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(), feature_version=(3, 8))))
        imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        # Only torchrun loads its plugin, so that one module may use PyTorch.
        allowed = {"paddle_job", "torch"} if path.stem == "rendezvous" else {"paddle_job"}
        assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names | allowed


def test_a_pod_that_crashes_and_resumes_shows_one_curve(farm):
    script = """
import os, paddle_job
attempt = int(os.environ["PADDLE_CLOUD_ATTEMPT"])
for step in range(attempt - 1, attempt + 1):
    paddle_job.log(step=step, attempt=attempt)
os._exit(2 - attempt)
"""
    with cluster_jobs.visitor(farm) as user:
        env = [{"name": "SCRIPT", "value": script}]
        cluster_jobs.submit(user, "twice", 'python -S -c "$SCRIPT"', env=env, backoffLimit=1).ends(
            "Succeeded"
        )
        points = user.paddlectl("metrics", "twice", "-o", "csv").stdout.split()
    assert points[1:] == ["attempt,0,1.0", "attempt,1,2.0", "attempt,2,2.0"]
