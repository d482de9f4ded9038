"""Runs the model zoo's runner, and plain scripts, with real PyTorch and no cluster."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from paddle_sandbox import frameworks
from tests.support.frameworks import PYTORCH
from tests.support.process_runs import Run

CHECKOUT = Path(__file__).parents[2]
ZOO = CHECKOUT / "examples" / "model_zoo"
EPOCHS, GLOBAL_BATCH = 15, 60

# The shipped model's architecture and optimizer in an ordinary loop, with nothing of PaddleCloud.
PLAIN_LOOP = f"""
import numpy, torch
from torch import nn

def read(name):
    table = torch.tensor(numpy.loadtxt(f"{{data}}/{{name}}.csv", delimiter=",", skiprows=1))
    return table[:, :64].float().reshape(-1, 1, 8, 8) / 16, table[:, 64].long()

torch.manual_seed(seed)
model = nn.Sequential(
    nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(),
    nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.25), nn.Linear(512, 10),
)
adam = torch.optim.Adam(model.parameters(), lr=0.01)
decay = torch.optim.lr_scheduler.ExponentialLR(adam, gamma=0.995)
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*read("train")), {GLOBAL_BATCH}, True)
for epoch in range({EPOCHS}):
    for images, labels in loader:
        adam.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        adam.step()
        decay.step()
images, labels = read("test")
result = (model.eval()(images).argmax(1) == labels).double().mean().item()
"""

SCORE_OUTPUT = """
import importlib.util, numpy, torch

assert not any(map(importlib.util.find_spec, ["paddle_zoo", "paddle_job", "digits_torch"]))
table = torch.tensor(numpy.loadtxt(f"{data}/test.csv", delimiter=",", skiprows=1))
images = table[:, :64].float().reshape(-1, 1, 8, 8) / 16
model = torch.export.load(f"{output}/model.pt2").module()
logits = model(images)
assert torch.allclose(model(images[:1]), logits[:1], atol=1e-4)
result = {"accuracy": (logits.argmax(1) == table[:, 64]).double().mean().item(), "logits": logits.tolist()}
"""


class Launcher:
    def __init__(self, process, folder):
        self._process, self.folder, self.data = process, folder, folder / "data"
        self._run(folder, [ZOO / "write_data.py", self.data]).check()

    def zoo(self, folder, command, processes=1, **flags):
        arguments = ["paddle_zoo", command, *(f"--{name}={value}" for name, value in flags.items())]
        return self._run(folder, arguments, processes, [CHECKOUT / "runtime"])

    def script(self, source, **variables):
        """Runs `source` with these variables and none of our modules, and returns its variable `result`."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        start = f"import json\nglobals().update(json.loads({json.dumps(variables, default=str)!r}))\n"
        (folder / "script.py").write_text(f"{start}{source}\nprint(json.dumps(result))")
        return json.loads(self._run(folder, ["script.py"]).check().logs[0].splitlines()[-1])

    def plain_accuracy(self, seeds=3):
        """Returns the mean over some seeds, since one run's luck alone moves its accuracy by half a point."""
        runs = [self.script(PLAIN_LOOP, data=self.data / "digits", seed=seed) for seed in range(seeds)]
        print("plain loop:", runs)
        return sum(runs) / seeds

    def score(self, output):
        """Returns the held-out `accuracy` and `logits` of the digits model that `train` wrote."""
        return self.script(SCORE_OUTPUT, data=self.data / "digits", output=output)

    def train_digits(self, folder, processes, **flags):
        usual = {"model_zoo": ZOO, "model_def": "digits_torch.custom_model", "output": "output"}
        usual |= {"training_data": self.data / "digits/train.csv", "num_epochs": EPOCHS}
        usual |= {"minibatch_size": GLOBAL_BATCH // 3, "max_workers": 3}
        return self.zoo(folder, "train", processes, **usual | flags)

    def _run(self, folder, arguments, processes=1, path=()):
        folder.mkdir(exist_ok=True)
        request = {"folder": folder, "arguments": arguments, "processes": processes, "path": path}
        print(json.dumps(request, default=str), file=self._process.stdin, flush=True)
        codes = json.loads(self._process.stdout.readline())
        return Run(codes, [(folder / f"log-{rank}").read_text() for rank in range(processes)])


@pytest.fixture(scope="module")
def torch_launcher(tmp_path_factory):
    command = [frameworks.fetch(PYTORCH, print), Path(__file__).with_name("torch_launcher.py")]
    env = {"PATH": os.environ["PATH"], "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env
    ) as process:
        yield Launcher(process, tmp_path_factory.mktemp("launcher"))
