"""The jobs that train, evaluate and predict make, and what they refuse with no server."""

import pytest

from paddle_core import validation, zoo_commands
from paddlecloud.errors import Error
from paddlecloud.progress import Reporter
from paddlecloud.zoo import arguments, model_jobs
from tests.support.storage import plant

FUNCTIONS = "".join(f"def {name}(): ...\n" for name in ("custom_model", "loss", "optimizer", "feed"))
KERAS, TORCH = f"import tensorflow as tf\n{FUNCTIONS}", f"from torch import nn\n{FUNCTIONS}"


@pytest.fixture
def prepare(tmp_path, monkeypatch, reports):
    monkeypatch.chdir(tmp_path)

    def build(source=KERAS, files=(), mode="train", **given):
        texts = {"nets/m.py": source, "data/a.csv": "1,2\n", "empty/a.csv": "", **dict(files)}
        plant(tmp_path / "zoo", {name: text.encode() for name, text in texts.items()})
        usual = {"model_zoo": "zoo", "model_def": "nets.m.custom_model", "training_data": "data"}
        request = arguments.read(mode, usual | ({} if "image_name" in given else {"image": "i"}) | given)
        (draft,) = model_jobs.prepare(
            request, namespace=None, gitignore=False, reporter=Reporter(reports.append), connect=pytest.fail
        ).drafts
        return draft.manifest

    return build


def command(job):
    return zoo_commands.parse(job["spec"]["trainer"]["entrypoint"])


@pytest.mark.parametrize(
    ("source", "launcher", "framework", "policy"),
    [(KERAS, "", "tensorflow", "Restart"), (TORCH, " --torchrun", "pytorch", "Elastic")],
    ids=["keras", "torch"],
)
def test_the_files_imports_choose_the_kind_of_job(prepare, source, launcher, framework, policy):
    job = prepare(source, min_trainers=2, max_trainers=4, num_epochs=3)
    assert (validation.check(job), validation.warnings(job)) == ([], [])
    assert (job["spec"]["framework"], job["spec"]["resizePolicy"]) == (framework, policy)
    assert job["spec"]["trainer"]["entrypoint"] == (
        "python -m paddle_zoo train --model_zoo=. --model_def=nets.m.custom_model --training_data=data"
        f" --num_epochs=3 --output=output --max_workers=4 --framework={framework}{launcher}"
    )


@pytest.mark.parametrize("source", [KERAS, TORCH], ids=["keras", "torch"])
def test_trainers_that_predict_come_and_go_alone(prepare, source):
    job = prepare(source, mode="predict", prediction_data="data", checkpoint_dir_for_init="nets", trainers=2)
    assert (validation.check(job), validation.warnings(job), job["spec"]["resizePolicy"]) == ([], [], "Live")
    assert "torchrun" not in command(job).flags


def test_elasticdls_arguments_set_the_jobs_fields(prepare):
    request = "cpu=500m, memory=1024Mi,gpu=1,disk=1Gi,"
    given = {"job_name": "j", "image_name": "img", "num_workers": 3, "worker_resource_request": request}
    job = prepare(**given, envs="A=1,B=x=y", env={"C": "2"}, output="")
    spec, limits = job["spec"], {"cpu": "500m", "memory": "1024Mi", "ephemeral-storage": "1Gi"}
    assert (job["metadata"], spec["image"], spec["trainer"]["min-instance"]) == ({"name": "j"}, "img", 3)
    assert spec["trainer"]["resources"]["limits"] == limits | {"nvidia.com/gpu": 1}
    assert {entry["name"]: entry["value"] for entry in spec["env"]} == {"A": "1", "B": "x=y", "C": "2"}
    assert (command(job).flags["max_workers"], command(job).flags["output"]) == ("3", "output")


def test_an_argument_of_another_command_is_dropped_with_a_warning(prepare, reports):
    job = prepare(mode="predict", prediction_data="data", checkpoint_dir_for_init="nets")
    assert "training_data" not in command(job).flags and command(job).flags["output"] == "predictions.jsonl"
    assert [report.message for report in reports] == ["predict makes no use of training_data"]


@pytest.mark.parametrize(
    "source",
    [
        "from common import custom_model, loss, optimizer, feed",
        "from common import *",
        "from .sibling import *",
        "import common\ncustom_model = loss = optimizer = feed = common.loss",
        "import common\nglobals().update(vars(common))",
        "import common\ndef __getattr__(name): return getattr(common, name)",
        "import torch\ndef make():\n  global custom_model, loss, optimizer, feed\nmake()",
        "try:\n  from common import loss, optimizer, feed\nfinally:\n  class custom_model: ...",
        "\ufeff" + TORCH.replace("\n", "\r\n") + "pattern = '\\d'",
    ],
)
def test_a_definition_may_get_its_names_and_its_framework_in_any_way(prepare, source):
    job = prepare(source, {"common.py": TORCH, "nets/sibling.py": "from common import *"})
    assert job["spec"]["framework"] == "pytorch"


@pytest.mark.parametrize(
    ("written", "passed"),
    [
        ("./data/", "data"),
        ("data/**/*.csv", "data/**/*.csv"),
        ("zoo/data/a.csv", "data/a.csv"),
        ("zoo/d*/*.csv", "d*/*.csv"),
        ("/img/x", "/img/x"),
    ],
)
def test_a_path_of_data_is_spelled_as_the_pods_see_it(prepare, written, passed):
    assert command(prepare(training_data=written)).flags["training_data"] == passed


@pytest.mark.parametrize(
    ("parameters", "warnings"),
    [
        (
            "output, target",
            ["zoo/nets/m.py:3: loss gets the labels first; did you mean loss(target, output)?"],
        ),
        ("labels, predictions", []),
        ("a, b", []),
    ],
)
def test_a_loss_that_takes_the_labels_second_brings_a_warning(prepare, reports, parameters, warnings):
    prepare(TORCH.replace("loss()", f"loss({parameters})"))
    assert [report.message for report in reports] == warnings


def test_a_reader_of_ones_own_may_take_any_text(prepare):
    job = prepare(KERAS + "def custom_data_reader(): ...", training_data="select * from t")
    assert command(job).flags["training_data"] == "select * from t"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"model_def": "nets.m.custom_modle"}, 'defines no "custom_modle"; did you mean "custom_model"'),
        ({"model_def": "m.custom_model"}, 'holds no file "m.py"; did you mean "nets.m"'),
        ({"model_def": "nets.m"}, "is a module; add the function"),
        ({"model_def": "nets/m.py"}, "as MODULE.FUNCTION"),
        ({"files": {".paddleignore": "m.py"}}, ".paddleignore leaves out"),
        ({"source": KERAS.replace("def feed", "def food")}, 'no function "feed"'),
        ({"source": KERAS + "def f(:"}, "m.py:6:7"),
        ({"source": "\0"}, "null bytes"),
        ({"source": FUNCTIONS}, "neither TensorFlow nor PyTorch"),
        ({"source": "import keras\n" + TORCH}, "both TensorFlow and PyTorch"),
        ({"model_zoo": "absent"}, "there is no folder absent"),
        ({"training_data": "empty"}, "holds no data"),
        ({"training_data": "../zoo/.."}, "is outside zoo"),
        ({"training_data": None}, "training_data: train needs this"),
        ({"mode": "evaluate", "validation_data": "data"}, "name the job that trained the model"),
        ({"evaluation_steps": 5}, "no validation data"),
        ({"output": "data"}, "already exists"),
        ({"output": "data", "overwrite": True}, "would replace the job's own training_data"),
        ({"output": "../x"}, "inside the job's folder"),
        ({"output": "/tmp/x"}, "inside the job's folder"),
        ({"minibatch_size": 0}, "at least 1"),
        ({"num_epochs": "2"}, "num_epochs must be int"),
        ({"num_epoch": 2}, 'did you mean "num_epochs"'),
        ({"entry": "ls"}, 'takes no argument "entry"'),
        ({"num_workers": 2, "trainers": 3}, "another argument sets too"),
        ({"worker_resource_request": "cpu"}, "write it as cpu=1"),
        ({"worker_resource_request": "gpu=0.5"}, "whole number"),
    ],
)
def test_a_job_that_is_sure_to_fail_is_refused_with_the_cause(prepare, given, cause):
    with pytest.raises(Error) as refusal:
        prepare(**given)
    assert cause in str(refusal.value)
