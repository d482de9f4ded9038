"""Runs the model zoo's runner, and plain scripts, with real TensorFlow and no cluster."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from paddle_sandbox import frameworks
from tests.support.frameworks import TENSORFLOW
from tests.support.process_runs import Run

CHECKOUT = Path(__file__).parents[2]
ZOO = CHECKOUT / "examples" / "model_zoo"
GLOBAL_BATCH = 64


@dataclass(frozen=True)
class Shipped:
    module: str
    data: str
    suffix: str
    epochs: int
    # Defines `read(part)`, which gives features and labels without the model's `feed`, and `decide`.
    reader: str


DIGITS = Shipped(
    "digits_keras",
    "digits",
    "tfrecord",
    10,
    """
def read(part):
    table = numpy.loadtxt(f"{data}/{part}.csv", "float32", delimiter=",", skiprows=1)
    return table[:, :64].reshape(-1, 8, 8, 1) / 16, table[:, 64]
def decide(chances):
    return chances.argmax(1)
""",
)
WIDE_AND_DEEP = Shipped(
    "wide_and_deep",
    "breast_cancer",
    "csv",
    20,
    """
def read(part):
    table = numpy.genfromtxt(f"{data}/{part}.csv", "float32", delimiter=",", names=True)
    return {name: table[name][:, None] for name in model.input}, table["label"]
def decide(chances):
    return chances[:, 0] > 0.5
""",
)

# Keras' own loop and its own shuffling, with the shipped file's model, loss, optimizer and callbacks.
_PLAIN_FIT = """
definition = importlib.import_module(module)
keras.utils.set_random_seed(seed)
model = definition.model()
model.compile(definition.optimizer(), definition.loss)
model.fit(*read("train"), batch, epochs, verbose=0, callbacks=getattr(definition, "callbacks", list)())
features, labels = read("test")
result = float(numpy.mean(decide(model(features).numpy()) == labels))
"""
_SCORE_OUTPUT = """
assert not any(map(importlib.util.find_spec, ["paddle_zoo", "paddle_job", module]))
model = keras.saving.load_model(f"{output}/model.keras")
features, labels = read("test")
chances = model(features).numpy()
saved = tf.saved_model.load(f"{output}/saved_model")
numpy.testing.assert_allclose(saved.serve(features), chances, atol=1e-5)
result = {"accuracy": float(numpy.mean(decide(chances) == labels)), "chances": chances.tolist()}
"""


class Launcher:
    def __init__(self, process, folder):
        self._process, self._folder, self.data = process, folder, folder / "data"
        self.run(folder, [ZOO / "write_data.py", self.data]).check()

    def run(self, folder, arguments, trainers=1, path=()):
        folder.mkdir(exist_ok=True)
        with contextlib.ExitStack() as stack:
            listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(trainers)]
            workers = [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]
        request = {"folder": folder, "arguments": arguments, "workers": workers, "path": path}
        print(json.dumps(request, default=str), file=self._process.stdin, flush=True)
        codes = json.loads(self._process.stdout.readline())
        return Run(codes, [(folder / f"log-{rank}").read_text() for rank in range(trainers)])

    def zoo(self, folder, command, model_zoo, model_def, *flags, trainers=1):
        arguments = ["paddle_zoo", command, f"--model_zoo={model_zoo}", f"--model_def={model_def}", *flags]
        return self.run(folder, [*arguments, "--framework=tensorflow"], trainers, [CHECKOUT / "runtime"])

    def script(self, source, path=(), **variables):
        """Returns the script's `result`."""
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        lines = [
            "import importlib.util, json, pathlib, keras, numpy, tensorflow as tf",
            f"globals().update(json.loads({json.dumps(variables, default=str)!r}))",
            source,
            "pathlib.Path('result').write_text(json.dumps(result))",
        ]
        (folder / "script.py").write_text("\n".join(lines))
        self.run(folder, ["script.py"], path=path).check()
        return json.loads((folder / "result").read_text())

    def file(self, shipped, part):
        return self.data / shipped.data / f"{part}.{shipped.suffix}"

    def train(self, shipped, folder, trainers, epochs=None, seed=0):
        flags = [f"--training_data={self.file(shipped, 'train')}", f"--num_epochs={epochs or shipped.epochs}"]
        flags += [f"--minibatch_size={GLOBAL_BATCH // 2}", "--max_workers=2", f"--seed={seed}"]
        flags += [] if epochs else ["--output=output"]
        return self.zoo(folder, "train", ZOO, f"{shipped.module}.model", *flags, trainers=trainers).check()

    def plain_accuracy(self, shipped, seed=0):
        settings = {"module": shipped.module, "epochs": shipped.epochs, "batch": GLOBAL_BATCH, "seed": seed}
        path = [ZOO, CHECKOUT / "runtime"]
        return self.script(shipped.reader + _PLAIN_FIT, path, data=self.data / shipped.data, **settings)

    def score(self, shipped, output):
        """Loads an --output with no module of ours, and applies it to the held-out records."""
        settings = {"module": shipped.module, "data": self.data / shipped.data, "output": output}
        return self.script(shipped.reader + _SCORE_OUTPUT, **settings)


@pytest.fixture(scope="session")
def keras_launcher(tmp_path_factory):
    command = [frameworks.fetch(TENSORFLOW, print), Path(__file__).with_name("keras_launcher.py")]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"OMP_NUM_THREADS": "1", "TF_NUM_INTRAOP_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        yield Launcher(process, tmp_path_factory.mktemp("keras"))
