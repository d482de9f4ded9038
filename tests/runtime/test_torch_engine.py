"""The model zoo's PyTorch engine, as real processes with no cluster."""

import json
import re
import signal

import pytest

# The time is for the framework's first download.
pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1200)]

# A model of the breast cancer table. A test appends its own definitions, which replace these.
TABLE = """\
import os, signal, torch
from torch import nn
from paddle_job import Mode

def model():
    return nn.Sequential(nn.Linear(30, 8), nn.Tanh(), nn.Linear(8, 1))

def loss(labels, predictions):
    return nn.functional.binary_cross_entropy_with_logits(predictions[:, 0], labels.float())

def optimizer(model):
    sgd = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    return sgd, torch.optim.lr_scheduler.StepLR(sgd, 5, 0.8)

def feed(records, mode, metadata):
    features = torch.tensor([[float(cell) for cell in row[:30]] for row in records]).log1p() - 1
    if mode == Mode.PREDICTION:
        return features
    return features, torch.tensor([int(row[metadata.column_names.index("label")]) for row in records])
"""
# Sends rank 1 the signal in the file `signal-STEP`, in the middle of that step.
SIGNALS = """
class Signals:
    def on_backward_end(self, state):
        path = f"signal-{state.step + 1}"
        if os.environ["RANK"] == "1" and os.path.exists(path):
            os.kill(os.getpid(), int(open(path).read()))

def callbacks():
    return [Signals()]
"""
READ_WEIGHTS = """
import torch
result = torch.cat([each.flatten() for each in torch.load(path, weights_only=True).values()]).tolist()
"""


class Table:
    def __init__(self, launcher, folder, source=""):
        self.launcher, self.folder, self.data = launcher, folder, launcher.data / "breast_cancer"
        folder.mkdir(exist_ok=True)
        (folder / "table.py").write_text(TABLE + source)

    def run(self, command, processes=1, **flags):
        flags = {"model_zoo": ".", "model_def": "table.model", "minibatch_size": 11} | flags
        return self.launcher.zoo(self.folder, command, processes, **flags)

    def train(self, processes=1, **flags):
        """An epoch has 398 records: 12 steps of 33, and one of 2, which leaves a third process nothing."""
        data = {"training_data": self.data / "train.csv", "validation_data": self.data / "test.csv"}
        return self.run("train", processes, **data | {"num_epochs": 2, "max_workers": 3} | flags)

    def weights(self, step=26):
        return self.launcher.script(READ_WEIGHTS, path=self.folder / f"checkpoints/version-{step}/model.pt")

    def saved_steps(self):
        return sorted(int(path.name.split("-")[1]) for path in self.folder.glob("checkpoints/version-*"))


@pytest.fixture
def table(torch_launcher, tmp_path):
    return lambda source="": Table(torch_launcher, tmp_path, source)


@pytest.fixture(scope="module")
def trained(torch_launcher, tmp_path_factory):
    model = Table(torch_launcher, tmp_path_factory.mktemp("trained"))
    return model, model.train(evaluation_steps=10, log_loss_steps=20).check().logs[0]


def test_a_run_logs_evaluates_and_saves_when_due_and_at_the_end(trained):
    model, log = trained
    assert re.findall(r"(?m)^Step (\d+)/26", log) == ["1", "20", "26"]
    assert re.findall(r"Evaluation after step (\d+): val_loss=", log) == ["10", "20", "26"]
    assert model.saved_steps() == [13, 26]


def test_a_run_that_is_stopped_loses_a_process_and_changes_size_ends_with_the_same_weights(table, trained):
    model = table(SIGNALS)
    (model.folder / "signal-4").write_text(str(int(signal.SIGTERM)))
    (model.folder / "signal-17").write_text(str(int(signal.SIGKILL)))

    assert model.train(2).codes == [143, 143]
    assert model.saved_steps() == [4]

    lost = model.train(3)
    assert lost.codes == [1, -9, 1]
    assert "Resuming after step 4 with 3 processes" in lost.logs[0]
    assert "lost contact with another process" in lost.logs[0] and "Traceback" not in lost.logs[0]
    assert model.saved_steps() == [4, 13, 17]

    # The checkpoint's global batch holds, although this job's own would be smaller.
    assert "26 steps of 33 records each" in model.train(1, max_workers=1).check().logs[0]
    assert model.weights() == pytest.approx(trained[0].weights(), abs=1e-5)
    assert model.weights() != pytest.approx(model.weights(17), abs=1e-3)


def test_a_process_lost_before_the_gradients_are_shared_is_not_the_users_fault(table):
    model = table("""
calls, plain_loss = [], loss
def loss(labels, predictions):
    calls.append(1)
    if os.environ["RANK"] == "1" and len(calls) == 6:
        os.kill(os.getpid(), signal.SIGKILL)
    return plain_loss(labels, predictions)
""")
    assert "Error: lost contact with another process" in model.train(2).logs[0]
    assert model.saved_steps() == [2]


def test_evaluate_gives_the_metrics_of_the_predictions_at_any_size(torch_launcher, table, trained):
    model = table("""
from sklearn.metrics import roc_auc_score

class Positives:
    def reset(self):
        self.count = 0
    def update(self, predictions, labels):
        self.count += labels.sum()
    def compute(self):
        return self.count

def eval_metrics_fn():
    return {"auc": roc_auc_score, "records": lambda labels, _: len(labels), "positives": Positives()}
""")
    flags = {"checkpoint_dir_for_init": trained[0].folder / "checkpoints"}
    held_out = model.data / "test.csv"
    model.run("predict", prediction_data=held_out, output="logits", **flags).check()
    logits = [json.loads(line)[0] for line in (model.folder / "logits").read_text().splitlines()]
    labels = [line.endswith(",1") for line in held_out.read_text().splitlines()[1:]]
    scored = list(zip(labels, logits, strict=True))
    pairs = [high > low for positive, high in scored if positive for other, low in scored if not other]

    results = []
    for processes in (1, 3):  # There are 16 batches, of which the last is short.
        model.run("evaluate", processes, validation_data=held_out, output=processes, **flags).check()
        results.append(json.loads((model.folder / str(processes)).read_text()))
    assert results[0] == results[1]
    assert f"val_loss={results[0].pop('loss'):.6g}" in trained[1]
    assert results[0] == pytest.approx(
        {"auc": sum(pairs) / len(pairs), "records": 171, "positives": sum(labels)}
    )


def test_a_metric_of_torchmetrics_counts_each_record_once(table, trained):
    model = table("""
from torchmetrics.classification import BinaryStatScores

class Scores(BinaryStatScores):
    def update(self, predictions, labels):
        super().update(predictions[:, 0], labels)

def eval_metrics_fn():
    return {"scores": Scores()}
""")
    flags = {"checkpoint_dir_for_init": trained[0].folder / "checkpoints", "output": "metrics"}
    model.run("evaluate", 2, validation_data=model.data / "test.csv", **flags).check()
    metrics = json.loads((model.folder / "metrics").read_text())
    assert sum(metrics[f"scores_{number}"] for number in range(4)) == 171


def test_a_model_with_named_inputs_and_lazy_unused_and_normalizing_layers_trains(table):
    model = table("""
class model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.LazyLinear(8), nn.BatchNorm1d(8), nn.Linear(8, 1))
        self.unused = nn.Linear(1, 1)
    def forward(self, left, right):
        logits = self.layers(torch.cat([left, right], 1))
        return {"logits": logits if logits.sum() < 1e9 else -logits, "first": left[:, 0]}

plain_feed, plain_loss = feed, loss
def feed(records, mode, metadata):
    features, labels = plain_feed(records, Mode.TRAINING, metadata)
    named = {"left": features[:, :10], "right": features[:, 10:].numpy()}
    return named if mode == Mode.PREDICTION else (named, labels)
def loss(labels, predictions):
    return plain_loss(labels, predictions["logits"])
def eval_metrics_fn():
    return {"accuracy": lambda labels, predictions: (predictions["logits"][:, 0] > 0) == labels}
""")
    log = model.train(2, output="output").check().logs[0]
    assert float(re.search(r"Evaluation .* val_accuracy=(\S+)", log)[1]) > 0.8
    # The branch on a tensor's value is beyond torch.export, which costs only the program.
    assert "The output has no model.pt2" in log
    assert [path.name for path in (model.folder / "output").iterdir()] == ["model.pt"]

    flags = {"checkpoint_dir_for_init": "output", "output": "results"}
    model.run("predict", prediction_data=model.data / "test.csv", **flags).check()
    results = [json.loads(line) for line in (model.folder / "results").read_text().splitlines()]
    assert [list(result) for result in results] == [["logits", "first"]] * 171


def test_a_callback_keeps_its_state_in_the_checkpoint_and_can_stop_training(table):
    model = table("""
class Patience:
    seen = 0
    def on_evaluation_end(self, state):
        self.seen += "loss" in state.metrics
        state.stop_training = self.seen == 4 and state.is_chief
    def on_train_end(self, state):
        print("ended at", state.step, "in epoch", state.epoch, "at", state.optimizer.param_groups[0]["lr"])
    def state_dict(self):
        return {"seen": self.seen}
    def load_state_dict(self, saved):
        self.seen = saved["seen"]

def callbacks():
    return [Patience()]

def optimizer(model):
    sgd = torch.optim.SGD(model.parameters(), lr=1 / 16)
    return sgd, torch.optim.lr_scheduler.ReduceLROnPlateau(sgd, factor=0.5, patience=0, threshold=0.99)
""")
    model.train(num_epochs=1, evaluation_steps=5).check()  # It evaluates after the steps 5, 10 and 13.
    for processes in (2, 1):  # The second run finds that training has ended.
        for log in model.train(processes, evaluation_steps=5).check().logs:
            assert f"ended at 15 in epoch 2 at {1 / 128}" in log
    assert model.saved_steps() == [13, 15]


def test_training_starts_from_the_weights_of_checkpoint_dir_for_init(table, trained):
    model = table("def optimizer(model):\n    return torch.optim.SGD(model.parameters(), lr=0)")
    model.train(num_epochs=1, checkpoint_dir_for_init=trained[0].folder / "checkpoints").check()
    assert model.weights(13) == trained[0].weights()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def model():\n    return 1 / 0", "building the model failed: ZeroDivisionError"),
        ("def loss(labels, predictions):\n    return 1 / 0", "fails on every record of a batch"),
        ("def feed(records, mode, metadata):\n    return 1 / 0", "fails on every record of a batch"),
        ("def optimizer(model):\n    return 1 / 0", "optimizer(model) failed: ZeroDivisionError"),
        ("def eval_metrics_fn():\n    return {'odd': lambda *_: 1 / 0}", "the metric odd failed"),
        (
            "callbacks = lambda: [C()]\nclass C:\n    def on_epoch_end(self, state): return 1 / 0",
            "C.on_epoch_end failed",
        ),
    ],
)
def test_a_fault_in_the_users_file_shows_their_line_and_none_of_ours(table, source, cause):
    run = table(source).train(num_epochs=1)
    (log,) = run.logs
    assert run.codes == [1]
    assert cause in log.splitlines()[-1]
    assert set(re.findall(r'File ".*/(.*)", line (\d+)', log)) == {
        ("table.py", str((TABLE + source).count("\n") + 1))
    }
    assert "1 / 0" in log


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("model = dict", "must give a torch.nn.Module, not a dict"),
        ("model = lambda: nn.Linear(3, 1)", "shapes cannot be multiplied"),
        ("loss = lambda *_: 0.5", "loss must return a tensor, not a float"),
        ("loss = lambda *_: torch.zeros(1)", "the backward pass failed"),
        ("feed = lambda *_: torch.zeros(2)", "feed must return a pair of features and labels"),
        ("optimizer = lambda model: None", "optimizer must return a torch.optim.Optimizer"),
        ("eval_metrics_fn = lambda: {'a': 'accuracy'}", "gives 'accuracy' for 'a'"),
        (
            "callbacks = lambda: [type('C', (), {'on_batch': print})()]",
            "the callback C has on_batch; use on_",
        ),
    ],
)
def test_a_function_that_gives_the_wrong_thing_is_named_without_a_traceback(table, source, cause):
    run = table(source).train()
    assert run.codes == [1]
    assert cause in run.logs[0].splitlines()[-1] and "Traceback" not in run.logs[0]


@pytest.mark.parametrize("label", ["seven", "17"])  # `feed` rejects the first, and only the loss the second.
def test_a_bad_record_is_named(torch_launcher, tmp_path, label):
    lines = (torch_launcher.data / "digits/train.csv").read_text().splitlines()
    lines[41] = f"{lines[41].rpartition(',')[0]},{label}"
    (tmp_path / "bad.csv").write_text("\n".join(lines))
    run = torch_launcher.train_digits(tmp_path, 1, training_data="bad.csv")
    assert run.codes == [1]
    assert "bad.csv, line 42: " in run.logs[0].splitlines()[-1]


def test_weights_and_checkpoints_that_do_not_fit_are_refused(table, trained):
    def refusal(run):
        assert run.codes == [1] and "Traceback" not in run.logs[0]
        return run.logs[0].splitlines()[-1]

    saved = trained[0].folder / "checkpoints"
    assert "raise --num_epochs" in refusal(table().train(checkpoint_dir=saved, num_epochs=1))
    assert "use the same seed" in refusal(table().train(checkpoint_dir=saved, seed=1))
    other = table("model = lambda: nn.Linear(30, 1)")
    assert "does not fit this model" in refusal(other.train(checkpoint_dir_for_init=saved))
    assert "is not a state_dict" in refusal(other.train(checkpoint_dir_for_init="table.py"))
    assert "has no model.pt" in refusal(other.train(checkpoint_dir_for_init=other.data))
