"""What the controller does for `resizePolicy: Elastic`, and what it refuses."""

import base64
import subprocess
import sys
from dataclasses import replace
from importlib import metadata

import pytest

from paddle_controller.jobs import pod_builder, pod_environment, torchrun
from paddle_controller.jobs.pod_state import Exit, Member
from paddle_controller.jobs.state_machine import next_step
from paddle_core import job_summary, validation
from paddle_job import rendezvous
from paddle_job.rendezvous_protocol import UNFINISHED_CODE, UNFINISHED_RECORD, JobState
from tests.controller.jobs.observed_jobs import make_spec
from tests.controller.jobs.test_pod_builder import SETTINGS
from tests.controller.jobs.test_resize import EVICTED, SETTLED, ended, four, ranks
from tests.support.jobs import job

ELASTIC = {"framework": "pytorch", "resizePolicy": "Elastic"}
RING, FIXED = make_spec(2, trainer={"max-instance": 6}, **ELASTIC), make_spec(4, **ELASTIC)
BRITTLE = make_spec(4, fault_tolerant=False, **ELASTIC)
UNFINISHED = ended(1) | {"exit": Exit(UNFINISHED_CODE, "Error", "", UNFINISHED_RECORD)}
TORCHRUN_LINE = "E1231 20:16:42.123000 7 torch/api.py:986] failed (exitcode: -11) local_rank: 0"


@pytest.mark.parametrize(
    ("observed", "ending", "deleted", "retries"),
    [
        (four(RING, 5), None, [], 0),
        (four(RING, 3), None, [3], 0),
        (four(RING, t1=EVICTED), None, [], 0),
        (four(FIXED, t1=EVICTED), None, [], 0),
        (four(RING, t1=ended(1), **SETTLED), None, [1], 1),
        (four(RING, t0=None), ("Restarting", "PodLost"), [1, 2, 3], 0),
        (four(RING, t0=ended(1), **SETTLED), ("Restarting", "PodFailed"), [0, 1, 2, 3], 1),
        (four(RING, t1=UNFINISHED, **SETTLED), ("Restarting", "PodLost"), [0, 1, 2, 3], 0),
        (four(RING, t0=UNFINISHED, t1=ended(1), **SETTLED), ("Restarting", "PodFailed"), [0, 1, 2, 3], 1),
        (four(FIXED, t1=ended(1), **SETTLED), ("Failed", "PodFailed"), [0, 2, 3], 0),
        (four(BRITTLE, t1=None), ("Failed", "PodLost"), [0, 2, 3], 0),
        (four(BRITTLE, 5), None, [], 0),
    ],
)
def test_only_a_crash_costs_a_retry_and_only_needed_pods_go(observed, ending, deleted, retries):
    step = next_step(observed)
    found = step.status.current.ending
    assert (found and (found.phase, found.reason)) == ending
    assert (ranks(step.delete), step.status.retries) == (deleted, retries)


def test_a_job_that_must_not_run_twice_is_not_resized():
    assert [spec.resizable for spec in (RING, FIXED, BRITTLE)] == [True, True, False]
    assert "pods stay" in job_summary.describe_resizing(RING)
    assert "not fault_tolerant" in job_summary.describe_resizing(BRITTLE)


def test_a_trainer_that_was_left_unfinished_is_not_blamed():
    step = next_step(four(RING, t0=UNFINISHED, t1=ended(1), **SETTLED))
    assert step.status.last_failure.pod == "j-trainer-1"


@pytest.mark.parametrize(
    ("observed", "state"),
    [
        (four(RING), JobState(2, 0, 0)),
        (four(replace(RING, min_trainers=6)), JobState(4, 0, 0)),
        (four(RING, t1=ended(1), **SETTLED), JobState(2, 1, 0)),
        (four(RING, t0=ended(0)), JobState(2, 0, 1)),
    ],
)
def test_running_pods_are_told_of_each_change_once(observed, state):
    step = next_step(observed)
    assert JobState.parse(step.job_state) == state
    assert {2, 3} <= set(ranks(step.release))
    told = tuple(replace(pod, peers=step.peers, job_state=step.job_state) for pod in observed.pods)
    assert not next_step(replace(observed, status=step.status, pods=told)).release


def test_a_job_of_one_pod_uses_names_that_later_pods_can_resolve():
    alone = four(make_spec(1, **ELASTIC), attempt={"trainers": 1})
    assert not alone.membership.is_single_pod
    built = pod_environment.build(alone.spec, alone.membership, Member("trainer", 0), 1, "")
    variables = {variable.name: variable.value for variable in built}
    assert variables["PET_LOCAL_ADDR"] == variables["PET_RDZV_ENDPOINT"].split(":")[0] == "j-trainer-0.j"


def test_only_an_elastic_jobs_library_offers_the_plugin(tmp_path):
    assert torchrun.PLUGIN_FILE_NAME not in pod_builder.build_library(make_spec(), SETTINGS)["binaryData"]
    packed = pod_builder.build_library(RING, SETTINGS)["binaryData"][torchrun.PLUGIN_FILE_NAME]
    (tmp_path / "plugin.zip").write_bytes(base64.b64decode(packed))
    (found,) = metadata.distributions(path=[str(tmp_path / "plugin.zip")])
    (entry,) = found.entry_points.select(group="torchrun.handlers")
    assert entry.load()() is rendezvous.Rendezvous


def test_a_pytorch_that_has_no_plugins_fails_the_job_without_a_retry():
    error = "ValueError: The rendezvous backend 'paddle_c10d' is not registered. Did you forget to call"
    step = next_step(four(RING, t1=ended(1) | {"exit": Exit(1, "Error", "", error)}, **SETTLED))
    ending = step.status.current.ending
    assert (ending.phase, step.status.retries) == ("Failed", 0)
    assert "needs PyTorch 2.6 or later" in ending.message


@pytest.mark.parametrize(
    ("words", "variables", "levels"),
    [
        (["./torchrun", "train.py"], {}, "ERROR None"),
        (["-m", "paddle_zoo", "train", "--torchrun"], {}, "ERROR None"),
        (["-m", "paddle_zoo", "train", "--torchrun"], {"TORCHELASTIC_RUN_ID": "1"}, "None"),
        (["./torchrun", "train.py"], {"TORCH_CPP_LOG_LEVEL": "INFO"}, "INFO INFO"),
        (["train.py"], {}, "None"),
    ],
)
def test_only_torchruns_own_process_loses_its_cpp_warnings(tmp_path, words, variables, levels):
    """The levels are the one that C++ sees, and the one in os.environ, which torchrun hands on."""
    program = (
        "import os, sys, sitecustomize\n"
        "os.system('echo $TORCH_CPP_LOG_LEVEL')\n"
        "print(os.getenv('TORCH_CPP_LOG_LEVEL'), sitecustomize.OWNER, *sys.path[1:3])"
    )
    for name in ("torchrun", "train.py", "paddle_zoo.py"):
        (tmp_path / name).write_text(program)
    (tmp_path / "sitecustomize.py").write_text("OWNER = 'image'")
    (tmp_path / "plugin.zip").write_bytes(torchrun.build_plugin_zip())
    path = [str(tmp_path / "plugin.zip"), str(tmp_path)]
    environment = {"PYTHONPATH": ":".join(path), **variables}
    printed = subprocess.check_output([sys.executable, *words], cwd=tmp_path, env=environment, text=True)
    assert printed.split() == [*levels.split(), "image", *path]


@pytest.mark.parametrize(
    ("lines", "shown"),
    [
        (
            ["[rank1]: ValueError: no label", "[rank1]:[W1231 20:16:41.9 x.cpp:1] Warning"],
            "ValueError: no label",
        ),
        (["step 4", "[paddlecloud] starting as trainer 1 in a group of 2"], TORCHRUN_LINE.split("] ")[1]),
    ],
)
def test_the_scripts_own_error_is_quoted(lines, shown):
    assert torchrun.find_error_line("\n".join([*lines, TORCHRUN_LINE])) == shown


@pytest.mark.parametrize(
    ("line", "fields", "cause"),
    [
        ("torchrun t.py", {"framework": "tensorflow"}, "Elastic needs torchrun and the framework pytorch"),
        ("torchrun t.py", {"framework": None}, "Elastic needs torchrun and the framework pytorch"),
        ("torchrun --standalone t.py", {}, "has --standalone;"),
        ("torchrun --rdzv_backend=c10d t.py", {}, "has --rdzv_backend;"),
        ("python -m torch.distributed.run --max-restarts 3 t.py", {}, "has --max-restarts;"),
        ("torchrun --nnodes 1 t.py", {}, "has --nnodes 1;"),
        ("torchrun t.py", {"env": [{"name": "PET_MAX_RESTARTS", "value": "1"}]}, "sets PET_MAX_RESTARTS;"),
    ],
)
def test_what_would_defeat_the_rendezvous_is_refused(line, fields, cause):
    (problem,) = validation.check(job("j", trainer={"entrypoint": line}, **ELASTIC | fields))
    assert cause in problem.message


@pytest.mark.parametrize(
    ("line", "warnings"),
    [
        ("torchrun --nnodes 1:4 --nproc-per-node 2 t.py --max-restarts 3", 0),
        ("python t.py", 1),
        ("sh a.sh", 1),
    ],
)
def test_a_line_without_torchrun_gets_a_warning(line, warnings):
    manifest = job("j", trainer={"entrypoint": line}, **ELASTIC)
    assert not validation.check(manifest)
    assert ["does not name torchrun" in found.message for found in validation.warnings(manifest)] == [
        True
    ] * warnings
