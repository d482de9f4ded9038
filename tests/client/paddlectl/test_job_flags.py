"""What needs no server: flags, validation, help, and the screening of a job's output."""

import re
import resource
import shlex
import signal
import subprocess

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from paddle_sandbox.processes import python_command
from paddlecloud.jobs import log_filter
from paddlectl import cli


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = {"HOME": str(tmp_path), "KUBECONFIG": None, "PADDLE_CONFIG": None}

    def invoke(line, input=None):
        return CliRunner(env=env, catch_exceptions=False).invoke(cli.main, shlex.split(line), input=input)

    invoke("init code")
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare/train.py").write_text("print(1)")
    return invoke


@pytest.mark.parametrize(
    "line",
    [
        "bare --name a -p 4 -c 2 -g 1 -m 10Gi -s 3 -u 0.5 -y 2Gi -t train.py --passes 7 --min-instance 2"
        " --max-instance 6 --fault-tolerant --image i:1 --registry r",
        "-jobname a -parallelism 4 -cpu 2 -gpu 1 -memory 10Gi -pservers 3 -pscpu 0.5 -psmemory 2Gi"
        " -topology train.py -passes 7 -min_instance 2 -max_instance 6 -faulttolerant -image i:1 -registry r"
        " bare",
        "-jobname=a -p=4 -cpu=2 -g=1 -m=10Gi bare -s=3 -pscpu=0.5 -y=2Gi -t=train.py -passes=7"
        " -min_instance=2 --max_instance=6 -faulttolerant=true -image=i:1 -registry=r",
    ],
)
def test_every_spelling_of_the_flags_gives_the_same_job(run, line):
    printed = run(f"submit --dry-run {line}").stdout
    assert yaml.safe_load(printed)["metadata"] == {"name": "a"}
    assert yaml.safe_load(printed)["spec"] == {
        "trainer": {
            "entrypoint": "python train.py",
            "min-instance": 2,
            "max-instance": 6,
            "resources": {"limits": {"cpu": 2, "memory": "10Gi", "nvidia.com/gpu": 1}},
        },
        "pserver": {"min-instance": 3, "resources": {"limits": {"cpu": "0.5", "memory": "2Gi"}}},
        "image": "i:1",
        "imagePullSecrets": [{"name": "r"}],
        "fault_tolerant": True,
        "passes": 7,
        "env": [{"name": "TOPOLOGY", "value": "train.py"}],
    }
    assert run("submit code -f - --dry-run", printed).stdout == printed


@pytest.mark.parametrize(
    ("line", "field", "expected"),
    [
        ("-e x -p 4", "pserver", None),
        ("-e x -p 4", "image", "python:3.12-slim"),
        ("-e x -p 4 -s 3", "pserver.min-instance", 3),
        ("-e x -faulttolerant=false", "fault_tolerant", None),
        ("-e -p=4", "trainer.entrypoint", "-p=4"),
        ("-e x -env A=b=c", "env", [{"name": "A", "value": "b=c"}]),
        ("--secret T=hub/token", "env.0.valueFrom.secretKeyRef", {"name": "hub", "key": "token"}),
        ("--secret hub/TOKEN", "env.0.name", "TOKEN"),
        ("-m 3Gi", "trainer.resources.limits", {"cpu": 1, "memory": "3Gi"}),
        ("-p 5", "trainer.min-instance", 5),
        ("--deadline 1h30m", "activeDeadlineSeconds", 5400),
        ("--priority low", "priority", "low"),
        ("--preemptible", "preemptible", True),
        ("--priority low --no-preemptible", "preemptible", False),
        ("--grace 2m", "terminationGracePeriodSeconds", 120),
        ("-- python train.py --lr 1 'a b' -p 4", "trainer.entrypoint", "python train.py --lr 1 'a b' -p 4"),
        ("-- 'python train.py | tee log'", "trainer.entrypoint", "python train.py | tee log"),
        ("-e 'cd . && torchrun train.py'", "framework", "pytorch"),
        ("-e 'torchrun --node_rank $PADDLE_TRAINER_ID train.py'", "framework", "paddle"),
    ],
)
def test_a_flag_sets_its_field(run, line, field, expected):
    value = yaml.safe_load(run(f"submit code --dry-run {line}").stdout)["spec"]
    for step in field.split("."):
        value = value[int(step)] if step.isdigit() else value.get(step)
    assert value == expected


@pytest.mark.parametrize(
    ("line", "code", "output"),
    [
        ("submit .", 2, "say what to run"),
        ("submit code -entyr x", 2, "--entry"),
        ("submit code --env A", 2, "NAME=VALUE"),
        ("submit code --label a", 2, "KEY=VALUE"),
        ("submit code --label a.io/b=42 --label c= --dry-run", 0, 'a.io/b: "42"'),
        ("submit code --label 'a.io/b=c d' --dry-run", 1, "--label a.io/b: "),
        ("submit code --deadline soon", 2, "is not a duration"),
        ("submit code --deadline 0 --dry-run", 1, "--deadline: "),
        ("submit code --grace 0 --dry-run", 1, "--grace: "),
        ("submit code --priority urgent", 2, "is not one of"),
        ("submit nowhere -e x", 1, "there is no folder nowhere"),
        ("submit code/job.yaml", 1, "paddlectl submit code -f code/job.yaml"),
        ("submit -f code/job.yaml --dry-run", 0, "name its folder: `paddlectl submit code ...`"),
        ("submit code -e python train.py", 2, "quote a command of several words"),
        ("submit code -e train.py", 1, '--entry: "train.py" is not a command; did you mean "python'),
        ("submit code -e 'python code/train.py'", 1, 'no script "code/train.py"; did you mean "train.py"'),
        (f"submit code -e 'python {'x' * 300}.py'", 1, "holds no script"),
        ("submit code -e 'cd x && python other.py' --dry-run", 0, "other.py"),
        ("submit code -e 'python ../other.py' --dry-run", 0, "other.py"),
        ("submit bare -p 4 -e 'python train.py' --framework paddle", 4, "add `-s 0` to run trainers alone"),
        ("submit bare -t train.py --image paddlepaddle/paddle", 4, "add `-s 0` to run trainers alone"),
        ("submit bare -p 2 -e 'torchrun --standalone train.py' --dry-run", 0, "warning: has --standalone"),
        ("submit --dry-run -- code", 0, "Using code/job.yaml"),
        ("submit code -e x -- python train.py", 2, "give the command once"),
        ("logs a -n team-vision", 2, "did you mean --namespace team-vision?"),
        ("submit bare -t train.py -s 4", 4, "no PaddleCloud account"),
        ("submit bare -t train.py -pscpu 2", 4, "no PaddleCloud account"),
        ("submit pfs:code -t train.py", 4, "no PaddleCloud account"),
        ("sumbit", 2, 'did you mean "submit"'),
        ("stop a", 2, 'did you mean "kill"'),
        ("submit code -t trian.py", 1, 'did you mean "train.py"'),
        ("submit code -m 600m --dry-run", 1, "--memory: "),
        ("submit code --name My_Job --dry-run", 1, "--name: "),
        ("submit code", 4, "Error: "),
        ("validate code", 0, "job code-* is valid"),
        ("validate code/train.py", 1, "train.py:"),
        ("init code", 0, "kept code/train.py"),
        ("wait a --timeout soon", 2, "1h30m"),
        ("help", 0, "Start a job:"),
        ("help", 0, "Resize or stop it:\n  scale "),
        ("help get jobs", 0, "Usage: paddlectl get jobs"),
        ("help sumbit", 2, 'did you mean "submit"'),
    ],
)
def test_a_command_line_gets_a_clear_answer(run, line, code, output):
    result = run(line)
    assert result.exit_code == code
    assert output in result.output


@pytest.mark.parametrize("other", [None, "kind: Job", "[not yaml"])
@pytest.mark.parametrize(("more", "count"), [("", 4), ("-s 0", 0), ("--framework pytorch", 0)])
def test_with_no_job_file_of_ours_there_is_a_pserver_for_each_trainer(run, tmp_path, other, more, count):
    if other:
        (tmp_path / "bare/job.yaml").write_text(other)
    (tmp_path / "bare/train.py").write_text("import paddle")
    result = run(f"submit bare -e x -p 4 --dry-run {more}")
    assert yaml.safe_load(result.stdout)["spec"].get("pserver", {}).get("min-instance", 0) == count
    assert ("give `-s 0`" in result.stderr) == bool(count)


@pytest.mark.parametrize(
    ("file", "text", "served", "warned"),
    [
        ("lib/roles.py", "if fleet.is_server(): pass", True, False),
        ("train.py", "os.environ['TRAINING_ROLE']", True, False),
        ("train.py", "import paddle.v2 as paddle", True, False),
        ("train.py", "import paddle; fleet.init(is_collective=True)", True, True),
        ("train.py", "import tensorflow", True, True),
        ("train.py", "import paddle_job; paddle_job.log(loss=1)", False, False),
        ("train.py", "import paddle_shards; os.environ['PADDLE_CLOUD_RANK']", False, False),
        (".venv/paddle.py", "TRAINING_ROLE", False, False),
    ],
)
def test_default_pservers_are_only_for_code_that_could_be_one(run, tmp_path, file, text, served, warned):
    (tmp_path / "bare" / file).parent.mkdir(exist_ok=True)
    (tmp_path / "bare" / file).write_text(text)
    result = run("submit bare -t train.py --dry-run")
    assert ("pserver" in yaml.safe_load(result.stdout)["spec"]) == served
    assert ("add `-s 0`" in result.stderr) == warned


def test_a_pytorch_launcher_gets_no_pservers_whatever_the_code_mentions(run, tmp_path):
    (tmp_path / "bare/train.py").write_text("import tensorflow  # no pserver")
    spec = yaml.safe_load(run("submit bare -p 2 --dry-run -- torchrun train.py").stdout)["spec"]
    assert (spec["framework"], spec.get("pserver")) == ("pytorch", None)


@pytest.mark.parametrize(
    ("flags", "count"), [("lightning", 0), ("tensorflow-ps", 2), ("tensorflow-ps -s 1", 1)]
)
def test_the_framework_decides_whether_there_are_pservers(run, tmp_path, flags, count):
    (tmp_path / "bare/train.py").write_text("import tensorflow")
    result = run(f"submit bare -p 2 -t train.py --dry-run --framework {flags}")
    assert yaml.safe_load(result.stdout)["spec"].get("pserver", {}).get("min-instance", 0) == count
    assert "-s 0" not in result.stderr


def test_torchrun_leaves_a_lightning_job_its_framework(run, tmp_path):
    (tmp_path / "code/job.yaml").write_text(run("submit code --framework lightning --dry-run").stdout)
    spec = yaml.safe_load(run("submit code --dry-run -- torchrun train.py").stdout)["spec"]
    assert spec["framework"] == "lightning"


def test_init_on_a_full_disk_leaves_nothing_for_the_next_one_to_keep(tmp_path):
    def no_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    command = [*python_command("paddlectl"), "init", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=no_room, check=False)
    assert (result.returncode, "cannot write" in result.stderr, list(tmp_path.iterdir())) == (1, True, [])


def test_help_shows_one_spelling_of_each_flag(run):
    shown = run("help submit").output
    assert "--min-instance" in shown
    assert not re.search("jobname|min_instance|faulttolerant", shown)


@pytest.mark.parametrize(("entry", "shown"), [("训练.py", "训练.py"), ("a\u202eb", '"a\\u202Eb"')])
def test_yaml_shows_any_language_as_it_is_but_no_control(run, entry, shown):
    assert f"entrypoint: {shown}\n" in run(f"submit -e {entry} --dry-run").stdout


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        (b"a\tb \xe8\xae\xad\r", "a\tb 训"),
        (b"\x1b[1;31mred", "\x1b[1;31mred\x1b[0m"),
        (b"10%\r50%\r100%\r\x1b[K", "100%"),
        (b"\x1b[2J\x1b]52;c;aGk=\x07a\x1b[>4;2m", "a"),
        (b"\x1bc\xc2\x9b\x07\xff", "\\x1bc\\x9b\\x07\ufffd"),
    ],
)
def test_only_colour_gets_through(line, shown):
    assert log_filter.sanitize(line) == shown


@given(st.text("\x1b[]0;m2J\x07\x08\r\x9b\\P"))
def test_removing_one_control_never_makes_another(text):
    assert re.sub(r"\x1b\[[0-9;:]*m", "", log_filter.sanitize(text.encode())).isprintable()
