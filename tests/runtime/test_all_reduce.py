"""The sampler with real PyTorch, and the pytorch-elastic example, undisturbed and then badly treated."""

import json
import subprocess
import sys

import pytest
import yaml

from paddle_sandbox import demos, frameworks, packages
from tests.controller.jobs.cluster_jobs import ClusterJob, home
from tests.runtime.test_faults import PYTHON_3_8
from tests.runtime.trainers import RUNTIME
from tests.support.frameworks import PYTORCH
from tests.support.waiting import eventually

# The time is for the framework's first download.
pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1200)]

NAME, SECONDS = "pytorch-elastic", 300
EPOCHS, SAMPLES, STEPS = 6, 770, 150
# Only the order of floating-point sums differs between the runs.
TOLERANCE = 1e-4
# Runs the example as it is. The samples that reach the model are counted in a buffer of the model, so the
# count is committed and rolled back with the weights, whatever the sampler believes.
WATCHED = """
import json, os, time, torch, torch.distributed as dist, train
from pathlib import Path
from torch.optim.optimizer import register_optimizer_step_post_hook

points = train.make_data()[0].tensors[0]
index_of = {tuple(point): index for index, point in enumerate(points.tolist())}
network, backward = None, train.backward
steps_in_epoch = -(-len(points) // train.GLOBAL_BATCH_SIZE)

def make_model(make=train.make_model):
    global network
    network = make()
    network.register_buffer("uses", torch.zeros(train.EPOCHS, len(points), dtype=torch.int32))
    network.register_buffer("steps", torch.zeros((), dtype=torch.int32))
    return network

def wait_while_held():
    # The ranks keep talking, as in training, so they notice when one of them has gone.
    while True:
        if (kill := Path("kill-" + os.environ["PADDLE_CLOUD_RANK"])).exists():
            kill.unlink()
            os.kill(os.getppid(), 9)
            os.kill(os.getpid(), 9)
        dist.broadcast(held := torch.tensor(Path(f"hold-{int(network.steps)}").exists() * 1), 0)
        if not held:
            return
        time.sleep(0.1)

def watched(model, x, y, weight):
    if dist.get_rank() == 0:
        with open("notes", "a") as file:
            file.write(f"{began} {dist.get_world_size()} {int(network.steps)}\\n")
    wait_while_held()
    used = torch.zeros(len(points), dtype=torch.int32)
    for point in x.tolist() if weight else ():
        used[index_of[tuple(point)]] += 1
    dist.all_reduce(used)
    backward(model, x, y, weight)
    network.uses[network.steps // steps_in_epoch] += used

def count_step(*_):
    network.steps += 1

began = time.time()
register_optimizer_step_post_hook(count_step)
train.make_model, train.backward = make_model, watched
train.main()
if os.environ["RANK"] == "0":
    Path("uses.json").write_text(json.dumps(torch.load(train.CHECKPOINT)["model"]["uses"].tolist()))
"""


class Training:
    def __init__(self, farm, script, holds=()):
        self.user = farm.new_user()
        eventually(home(self.user).exists)
        self.run, self.folder = ClusterJob(self.user, NAME), demos.copy_example(NAME, home(self.user))
        (self.folder / "watched.py").write_text(WATCHED)
        for name in ["notes", *(f"hold-{step}" for step in holds)]:
            (self.folder / name).touch()
        manifest = yaml.safe_load(demos.example_manifest(NAME))
        manifest["spec"]["trainer"] |= {"entrypoint": f"cd {NAME} && torchrun {script}", "max-instance": 2}
        self.user.kubectl("apply", "-f", "-", input=manifest)

    def groups(self):
        """The world size, first step and latest step of each group of processes so far."""
        found = {}
        for line in (self.folder / "notes").read_text().split("\n")[:-1]:
            group, size, step = line.split()
            found.setdefault(group, [int(size), int(step), 0])[2] = int(step)
        return [tuple(group) for group in found.values()]

    def until(self, condition):
        self.run.until(condition, SECONDS)

    def reaches(self, size, first, step):
        self.until(lambda: self.groups()[-1:] == [(size, first, step)])

    def release(self, step):
        (self.folder / f"hold-{step}").unlink()

    def result(self):
        self.until(lambda: self.run.status.get("phase") == "Succeeded")
        return json.loads((self.folder / "result.json").read_text())


def test_a_job_that_grows_shrinks_and_loses_a_trainer_takes_the_steps_of_an_undisturbed_one(pytorch_farm):
    undisturbed = Training(pytorch_farm, "train.py").result()
    assert undisturbed["steps"] == STEPS and undisturbed["accuracy"] > 0.9

    # An epoch has 25 steps and every tenth is saved, so each group goes on in the middle of an epoch.
    training = Training(pytorch_farm, "watched.py", holds=[13, 44, 87])
    training.reaches(2, 0, 13)
    first_pods = {name: pod["metadata"]["uid"] for name, pod in training.run.pods().items()}
    training.user.paddlectl("scale", NAME, "--max", "4")
    training.reaches(4, 10, 13)
    training.release(13)
    training.reaches(4, 10, 44)
    training.user.paddlectl("scale", NAME, "--max", "3")
    training.reaches(3, 40, 44)
    training.release(44)
    training.reaches(3, 40, 87)
    (training.folder / "kill-2").touch()
    training.reaches(3, 80, 87)
    assert {name: training.run.pods()[name]["metadata"]["uid"] for name in first_pods} == first_pods
    training.release(87)

    result = training.result()
    assert (training.run.status["attempt"], training.run.status["retries"]) == (1, 1)
    assert json.loads((training.folder / "uses.json").read_text()) == [[1] * SAMPLES] * EPOCHS
    assert result["steps"] == STEPS
    assert result["weights"] == pytest.approx(undisturbed["weights"], abs=TOLERANCE)
    gap = max(abs(a - b) for a, b in zip(result["weights"], undisturbed["weights"], strict=True))
    print(f"groups {training.groups()}; the weights differ by at most {gap:.1e}")


def run(python, script):
    environment = {"PYTHONPATH": str(RUNTIME)}
    done = subprocess.run(
        [python, "-c", script], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_deals_as_distributed_sampler_does_and_ignores_what_a_loader_has_read_ahead():
    script = """
import io, itertools, torch
from torch.utils.data import DataLoader, DistributedSampler
from paddle_shards import ElasticSampler

for count, size, drop_last in itertools.product([1, 2, 7, 12], [1, 3, 5], [False, True]):
    for rank in range(size):
        arguments = (range(count), size, rank, False, 0, drop_last)
        ours, theirs = ElasticSampler(*arguments), DistributedSampler(*arguments)
        assert (list(ours), len(ours)) == (list(theirs), len(theirs)), arguments

data, used, file = range(100), [], io.BytesIO()
sampler = ElasticSampler(data)
for batch in itertools.islice(DataLoader(data, 4, sampler=sampler, num_workers=2, prefetch_factor=4), 3):
    used += batch.tolist()
    sampler.advance(len(batch))
torch.save(sampler.state_dict(), file)
sampler = ElasticSampler(data)
sampler.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
loader = DataLoader(data, 4, sampler=sampler, num_workers=2, persistent_workers=True)
for epoch in range(sampler.epoch, 2):
    sampler.set_epoch(epoch)
    for batch in loader:
        used += batch.tolist()
        sampler.advance(len(batch))
print(used)
"""
    used = json.loads(run(frameworks.fetch(PYTORCH, print), script))
    assert sorted(used[:100]) == sorted(used[100:]) == list(range(100)) and used[:100] != used[100:]


def test_python_3_8_without_pytorch_gives_the_same_batches():
    script = "from paddle_shards import *; print(list(accumulate(ElasticSampler(range(999), 3, 1), 8, 32)))"
    assert run(packages.fetch(PYTHON_3_8, print) / "python", script) == run(sys.executable, script)
