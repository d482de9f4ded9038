"""`python -m paddle_zoo` up to the point where an engine takes over."""

import logging
import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest

from paddle_controller.jobs import runtime_library
from paddle_sandbox import frameworks
from paddle_zoo.__main__ import main
from paddle_zoo.errors import GIVING_UP_PREFIX, ZooError
from paddle_zoo.settings import parse_settings
from tests.support.frameworks import PYTORCH

MODEL = """\
def custom_model(width=1):
    return 10 // width

def loss(labels, predictions): ...
def optimizer(): ...
def feed(records, mode, metadata): ...
"""
FLAGS = ["--model_zoo=zoo", "--model_def=nets.small.custom_model", "--training_data=data.csv"]


@pytest.fixture
def write(tmp_path, laptop):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text))

    write("zoo/nets/small.py", MODEL)
    write("data.csv", "x,y\n1,2\n")
    return write


@pytest.fixture
def train(write, monkeypatch, capsys):
    """Runs `train` as in a job, with an engine that only builds the model and reads the data."""
    result = SimpleNamespace()

    def engine(settings, definition, training, validation):
        result.model, result.records = definition.model(), training.read(0, 9)

    def train(*flags):
        result.code = main(["train", "--framework=pytorch", *FLAGS, *flags])
        result.errors = capsys.readouterr().err
        return result

    monkeypatch.setitem(sys.modules, "paddle_zoo.torch_engine", SimpleNamespace(train=engine))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PADDLE_CLOUD_ATTEMPT", "1")
    logger = logging.getLogger("paddle_zoo")
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(logger, name, getattr(logger, name))
    yield train
    for name in list(sys.modules):
        if name.partition(".")[0] in ("nets", "model_zoo", "common", "neighbour"):
            del sys.modules[name]


def test_flags_take_underscores_or_dashes():
    params = "sep=;;header=false; sizes=[1, 2];name=a=b;"
    settings = parse_settings(["train", *FLAGS, "--num-epochs", "3", "--data_reader_params", params])
    assert settings.num_epochs == 3
    assert settings.data_reader_params == {"sep": ";", "header": False, "sizes": [1, 2], "name": "a=b"}
    with pytest.raises(ZooError, match="predict needs --prediction_data"):
        parse_settings(["predict", *FLAGS])


def test_a_class_may_import_the_zoos_other_files(write, train):
    write("zoo/common.py", "A = 1")
    write("zoo/nets/neighbour.py", "B = 2")
    write(
        "zoo/nets/nets.py",
        """
        import common, neighbour
        from .small import feed, loss
        from model_zoo.nets.small import optimizer

        class Net:
            def __init__(self, width):
                self.size = common.A + neighbour.B + width
        """,
    )
    result = train("--model_def=nets.nets.Net", "--model_params=width=4")
    assert (result.code, result.errors, result.model.size) == (0, "", 7)


def test_the_files_own_reader_gets_the_origin_and_the_parameters(write, train):
    reader = """
        class custom_data_reader:
            def __init__(self, data_origin, records_per_task, first):
                self.create_shards = lambda: {data_origin: (first, 2)}
            def read_records(self, task):
                return range(task.start, task.end)
        """
    write("zoo/nets/small.py", MODEL + textwrap.dedent(reader))
    records = train("--training_data=table", "--data_reader_params=first=5").records
    assert [(record.value, record.file) for record in records] == [(5, "table"), (6, "table")]


@pytest.mark.parametrize(
    ("flag", "files", "cause"),
    [
        ("--model_def=nets.smal.custom_model", {}, "has no nets/smal.py; did you mean nets/small.py?"),
        ("--model_def=nets.small.custommodel", {}, "did you mean custom_model?"),
        ("--model_def=nets/small.py", {}, "must be a module and a name in it"),
        ("--model_def=nets.small.loss", {}, "cannot call nets.small.loss(): missing"),
        ("--model_def=json.custom_model", {"zoo/json.py": MODEL}, "Python has another module named json"),
        ("--model_params=depth=1", {}, "unexpected keyword argument 'depth'"),
        ("--model_zoo=nowhere", {}, "nowhere is not a folder"),
        ("--minibatch_size=0", {}, "must be at least 1"),
        ("--callbacks=hooks", {}, "small.py defines no hooks"),
        ("--seed=1", {"zoo/nets/small.py": MODEL.replace("def feed", "def fed")}, "defines no feed"),
        ("--seed=1", {"zoo/nets/small.py": MODEL.replace(", metadata", "")}, "feed(records, mode, metadata)"),
        ("--training_data=*.tsv", {}, "there is no file or folder"),
        ("--training_data=a.csv", {"a.csv": ""}, "a.csv has no records"),
        ("--training_data=a\n.csv", {"a\n.csv": ""}, "a\\n.csv has no records"),
        ("--validation_data=a.csv", {"a.csv": "x,y\n\n"}, "has no records below its header"),
        ("--validation_data=a.csv", {"a.csv": "y,x\n1,2\n"}, "in another order"),
        ("--output=model", {"model/mine": ""}, "already exists"),
    ],
)
def test_wrong_input_gives_up_with_one_line(write, train, flag, files, cause):
    for name, text in files.items():
        write(name, text)
    result = train(flag)
    [line] = result.errors.splitlines()
    assert result.code == 1
    assert line.startswith(GIVING_UP_PREFIX)
    assert cause in line


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("size = undefined + 1", "NameError"),
        ("def broken(:", "SyntaxError"),
        ("from elasticdl.python.common.constants import Mode", "import Mode from paddle_job"),
    ],
)
def test_a_file_that_cannot_be_imported_shows_its_own_line(write, train, line, cause):
    write("zoo/nets/small.py", f"{MODEL}{line}\n")
    errors = train().errors
    assert 'small.py", line 7' in errors
    assert (errors.count('File "'), line in errors) == (1, True)
    assert errors.splitlines()[-1].startswith(GIVING_UP_PREFIX)
    assert cause in errors.splitlines()[-1]


def test_a_later_fault_shows_only_the_users_lines_and_may_be_retried(train):
    errors = train("--model_params=width=0").errors
    assert (errors.count('File "'), "10 // width" in errors, GIVING_UP_PREFIX in errors) == (1, True, False)
    assert errors.splitlines()[-1].startswith("ZeroDivisionError")
    assert "__main__.py" in train("--model_params=width=0", "--log_level=debug").errors


@pytest.mark.heavy
def test_torchrun_neither_retries_nor_buries_the_cause(write, tmp_path):
    write("zoo/nets/small.py", MODEL.replace("def feed", "def fed") + "print('imported', flush=True)\n")
    (tmp_path / "runtime.zip").write_bytes(runtime_library.build_zip(with_zoo=True))
    env = {"PYTHONPATH": str(tmp_path / "runtime.zip"), "PADDLE_CLOUD_ATTEMPT": "1", "PET_MAX_RESTARTS": "3"}
    python = frameworks.fetch(PYTORCH, print)
    command = [python, "-m", "paddle_zoo", "train", "--torchrun", *FLAGS]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.count("imported"), "Traceback" in done.stderr) == (1, 1, False)
    assert done.stderr.splitlines()[-1].startswith(f"{GIVING_UP_PREFIX}small.py defines no feed")
