"""The elastic example with real PaddlePaddle, undisturbed and then badly treated."""

import collections
import json

import pytest
import yaml

from paddle_sandbox import demos
from tests.controller.jobs.cluster_jobs import ClusterJob, home, read_number_rows
from tests.support.waiting import eventually

# The time is for the framework's first download.
pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1200)]

NAME, SECONDS = "paddle-elastic", 180
EVERY_SHARD = {(number, start) for number in range(12) for start in range(0, 512, 32)}
TRUTH = [index / 4 - 2.125 for index in range(16)]
# Runs the example as it is. It notes each shard, and lets the test slow the job or kill a trainer mid-shard.
WATCHED = """
import os, time, train
rank, attempt, learn = os.environ["PADDLE_CLOUD_RANK"], os.environ["PADDLE_CLOUD_ATTEMPT"], train.learn
def watched(executor, inputs, shard):
    if os.path.exists(f"kill-{rank}"):
        os.remove(f"kill-{rank}")
        os.kill(os.getpid(), 9)
    time.sleep(2 * os.path.exists("slow"))
    learn(executor, inputs, shard)
    with open("notes", "a") as file:
        file.write(f"{attempt} {rank} {shard.pass_number} {shard.start}\\n")
train.learn = watched
train.main()
"""


class Training:
    def __init__(self, farm, slow):
        self.user = farm.new_user()
        eventually(home(self.user).exists)
        self.run, self.folder = ClusterJob(self.user, NAME), demos.copy_example(NAME, home(self.user))
        if slow:
            (self.folder / "slow").touch()
        manifest = yaml.safe_load(demos.example_manifest(NAME))
        manifest["spec"]["env"] += [{"name": "PAUSE", "value": "0"}, {"name": "WATCHED", "value": WATCHED}]
        manifest["spec"]["trainer"] |= {"entrypoint": f'cd {NAME} && python -c "$WATCHED"', "max-instance": 2}
        manifest["spec"]["fault_tolerant"] = True
        self.user.kubectl("apply", "-f", "-", input=manifest)

    def notes(self):
        """Attempt, rank, pass and first record."""
        return read_number_rows(self.folder / "notes")

    def until(self, condition):
        self.run.until(condition, SECONDS)

    def works(self, *ranks, attempt=1):
        since = len(self.notes())
        self.until(lambda: {(attempt, rank) for rank in ranks} <= {note[:2] for note in self.notes()[since:]})

    def kill(self, rank):
        (self.folder / f"kill-{rank}").touch()
        self.until(lambda: not (self.folder / f"kill-{rank}").exists())

    def weights(self):
        self.until(lambda: self.run.status.get("phase") == "Succeeded")
        return json.loads((self.folder / "result.json").read_text())["weights"]


@pytest.fixture(scope="module")
def undisturbed(paddle_farm):
    training = Training(paddle_farm, slow=False)
    return training.weights(), training.notes()


def test_an_undisturbed_job_does_each_shard_once_a_pass_and_learns_every_weight(undisturbed):
    weights, notes = undisturbed
    assert sorted(note[2:] for note in notes) == sorted(EVERY_SHARD)
    assert weights == pytest.approx(TRUTH, abs=0.005)


def test_a_job_that_grows_shrinks_and_loses_trainers_learns_the_same(paddle_farm, undisturbed):
    training = Training(paddle_farm, slow=True)
    training.works(0, 1)
    training.user.paddlectl("scale", NAME, "--max", "4")
    training.works(0, 1, 2, 3)
    training.kill(2)
    training.works(2)
    training.user.paddlectl("scale", NAME, "--max", "2")
    training.until(lambda: set(training.run.pods()) == {"pserver-0", "trainer-0", "trainer-1"})
    training.works(0, 1)
    assert training.run.status["attempt"] == 1

    training.kill(0)  # Which restarts the whole job, and empties the pserver.
    training.works(0, 1, attempt=2)
    (training.folder / "slow").unlink()

    assert training.weights() == pytest.approx(undisturbed[0], abs=0.005)
    assert training.run.status["retries"] == 2
    notes = training.notes()
    times = collections.Counter(note[2:] for note in notes)
    assert set(times) == EVERY_SHARD
    # It went back to the checkpoint of the last pass or two, and not to the start.
    reached = max(note[2] for note in notes if note[0] == 1)
    assert min(note[2] for note in notes if note[0] == 2) >= max(1, reached - 1)
    losses = [float(line.split()[-1]) for line in training.run.log().splitlines() if line.startswith("pass ")]
    before = [
        float(line.split()[-1]) for line in training.run.kept().splitlines() if line.startswith("pass ")
    ]
    assert losses[0] <= before[-1] < before[0]
    assert "all 12 passes done" in training.user.paddlectl("describe", NAME).stdout
    print(f"{times.total() - len(times)} repeated; weights {training.weights()} against {undisturbed[0]}")
