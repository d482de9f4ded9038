"""Measures the training time that a PyTorch job loses to one resize, with `Elastic` and with `Restart`.

Each job goes from 2 trainers to 3 and back, in a sandbox. docs/benchmarks.md has the method.
"""

import itertools
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import click

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from paddle_core import homes, names
from paddle_sandbox import frameworks
from paddle_sandbox.clusters import Cluster, output
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox
from tests.support.frameworks import PYTORCH

RESIZES = {"grow, 2 to 3": 3, "shrink, 3 to 2": 2}
TARGET = 0.5
SETTLED_STEPS, PATIENCE_SECONDS = 10, 300

# A pod sleeps for as long as the file says before it runs torchrun. That stands for a real pod's start.
LINE = 'sleep "$(cat delay)" && torchrun train.py'
SCRIPT = """
import os, pathlib, time, torch, torch.distributed as dist
checkpoint = pathlib.Path(os.environ["PADDLE_CLOUD_CHECKPOINT_DIR"], "model.pt")
dist.init_process_group("gloo")
model, step = torch.nn.Linear(64, 10), 0
if checkpoint.exists():
    weights, step = torch.load(checkpoint)
    model.load_state_dict(weights)
parallel = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    optimizer.zero_grad()
    parallel(torch.randn(32, 64)).square().mean().backward()
    optimizer.step()
    time.sleep(0.1)
    step += 1
    if dist.get_rank() == 0:
        torch.save((model.state_dict(), step), checkpoint.with_suffix(".new"))
        checkpoint.with_suffix(".new").replace(checkpoint)
        with open(os.environ["PADDLE_JOB_NAME"] + ".steps", "a") as file:
            file.write(f"{step} {dist.get_world_size()} {time.time()}\\n")
"""


class Step(NamedTuple):
    number: int
    trainers: int
    time: float


def lost_seconds(steps: list[Step]) -> float:
    """The time that these steps took, less what their progress takes at the usual pace."""
    gaps = sorted(after.time - before.time for before, after in itertools.pairwise(steps))
    return steps[-1].time - steps[0].time - (steps[-1].number - steps[0].number) * gaps[len(gaps) // 2]


def measure(cluster: Cluster, policy: str, delays: list[int]) -> dict[tuple[int, str], float]:
    """Runs one job, and returns the seconds that it lost for each delay and resize."""
    name, home = policy.lower(), cluster.folder.storage / homes.HOMES / "alice"
    notes = home / f"{name}.steps"

    def read_steps() -> list[Step]:
        rows = map(str.split, notes.read_text().split("\n")[:-1]) if notes.exists() else ()
        return [Step(int(number), int(trainers), float(moment)) for number, trainers, moment in rows]

    def wait_for_size(trainers: int) -> None:
        sizes = [trainers] * SETTLED_STEPS
        _wait(lambda: [step.trainers for step in read_steps()[-SETTLED_STEPS:]] == sizes, f"{name} to train")

    _wait(home.exists, "the home")
    (home / "train.py").write_text(SCRIPT)
    (home / "delay").write_text("0")
    trainer = {"entrypoint": LINE, "min-instance": 2}
    spec = {"framework": "pytorch", "resizePolicy": policy, "fault_tolerant": True, "trainer": trainer}
    manifest = {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": {"name": name}, "spec": spec}
    (path := cluster.folder.root / f"{name}.json").write_text(json.dumps(manifest))
    output(cluster.kubectl("alice", "create", "-f", str(path)))
    wait_for_size(2)
    lost = {}
    for delay, (label, trainers) in itertools.product(delays, RESIZES.items()):
        (home / "delay").write_text(str(delay))
        first = len(read_steps()) - 1
        output(cluster.kubectl("alice", "scale", f"tj/{name}", f"--replicas={trainers}"))
        wait_for_size(trainers)
        lost[delay, label] = lost_seconds(read_steps()[first:])
    reply = cluster.call("kube-apiserver", names.jobs_path("alice", name))
    if (status := json.loads(reply.expect(200))["status"]).get("retries"):
        raise click.ClickException(f"{name} crashed, so its times are not those of resizes: {status}")
    output(cluster.kubectl("alice", "delete", "tj", name))
    return lost


def _wait(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise click.ClickException(f"waited {PATIENCE_SECONDS} s in vain for {what}")
        time.sleep(0.2)


@click.command(help=__doc__)
@click.option(
    "--pod-start", type=click.IntRange(1, 120), default=20, help="The seconds to add to each pod's start."
)
def main(pod_start: int) -> None:
    nodes = NodeSettings(python=frameworks.fetch(PYTORCH, click.echo))
    with (
        tempfile.TemporaryDirectory(prefix="paddle-bench-") as folder,
        Sandbox(Path(folder, "sandbox"), nodes=nodes) as sandbox,
    ):
        if reason := sandbox.no_nodes_reason:
            raise click.ClickException(f"this sandbox has no nodes: {reason}")
        elastic, restart = (
            measure(sandbox.cluster, policy, [0, pod_start]) for policy in ("Elastic", "Restart")
        )
    click.echo(f"| Added to a pod's start | Resize | Elastic | Restart | Ratio | At most {TARGET} |")
    click.echo("|---|---|---|---|---|---|")
    for (delay, label), seconds in elastic.items():
        ratio = seconds / restart[delay, label]
        times = f"{seconds:.1f} s | {restart[delay, label]:.1f} s"
        click.echo(
            f"| {delay} s | {label} | {times} | {ratio:.2f} | {'yes' if ratio <= TARGET else '**no**'} |"
        )


if __name__ == "__main__":
    main()
