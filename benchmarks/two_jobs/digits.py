"""The case that really trains: two PyTorch jobs of up to 2 trainers, on a cluster with room for 3."""

import itertools
import json
import shutil
import statistics
import subprocess
from pathlib import Path

import click

from paddle_core import homes
from paddle_sandbox import demos, frameworks
from paddle_sandbox.clusters import Cluster
from paddle_sandbox.nodes.settings import NodeSettings
from tests.support.frameworks import PYTORCH
from two_jobs.runs import run_jobs, start_cluster

# Three trainers of half a core leave half a core for the cluster's own programs.
SLOTS, TRAINERS, CORES = 3, 2, 0.5
EPOCHS, GAP_SECONDS, MIN_ACCURACY = 40, 3, 0.85
# The digits are Alpaydin and Kaynak's, from the UCI Machine Learning Repository, as scikit-learn ships them.
WRITE_DIGITS = """
import sys, torch, sklearn.datasets
torch.save([torch.tensor(part) for part in sklearn.datasets.load_digits(return_X_y=True)], sys.argv[1])
"""


def build_spec(name: str, min_trainers: int) -> dict[str, object]:
    variables = {"CORES": CORES, "EPOCHS": EPOCHS, "OMP_NUM_THREADS": 1}
    return {
        "framework": "pytorch",
        "resizePolicy": "Elastic" if min_trainers < TRAINERS else "Restart",
        "env": [{"name": key, "value": str(value)} for key, value in variables.items()],
        "trainer": {
            "entrypoint": f"cd {name} && torchrun digits_trainer.py",
            "min-instance": min_trainers,
            "max-instance": TRAINERS,
            "resources": {"requests": {"cpu": 1, "memory": "2Gi"}},
        },
    }


def run_both_jobs(cluster: Cluster, home: Path, label: str, min_trainers: int) -> float:
    jobs = [f"{label}-1", f"{label}-2"]
    for name in jobs:
        demos.copy_example("pytorch-elastic", home).rename(home / name)
        shutil.copy(Path(__file__).with_name("digits_trainer.py"), home / name)
    specs = {name: build_spec(name, min_trainers) for name in jobs}
    began, seconds = run_jobs(cluster, specs, GAP_SECONDS, timeout=900)
    click.echo(f"training, {label}: both ended after {seconds:.1f} s")
    for number, name in enumerate(jobs):
        click.echo(f"  job {number + 1}: {describe_job(home / name, began + number * GAP_SECONDS)}")
    return seconds


def describe_job(folder: Path, submitted: float) -> str:
    result = json.loads((folder / "result.json").read_text())
    if result["accuracy"] < MIN_ACCURACY:
        raise click.ClickException(f"{folder.name} ended with an accuracy of {result['accuracy']:.3f}")
    rows = [line.split() for line in (folder / "steps").read_text().splitlines()]
    parts = [f"first step after {float(rows[0][0]) - submitted:.1f} s"]
    for size, group in itertools.groupby(rows, key=lambda row: row[1]):
        durations, cpu = zip(*((float(row[2]), float(row[3])) for row in group), strict=True)
        pace, cores = 1000 * statistics.mean(durations), sum(cpu) / sum(durations)
        parts.append(f"{len(durations)} steps of {pace:.0f} ms at size {size}, on {cores:.2f} cores each")
    parts.append(f"{len(rows) - result['steps']} repeated; held-out accuracy {result['accuracy']:.3f}")
    return "; ".join(parts)


def compare_training() -> None:
    python = frameworks.fetch(PYTORCH, click.echo)
    with start_cluster(NodeSettings(count=SLOTS, cpus=1, python=python)) as cluster:
        home = cluster.folder.storage / homes.HOMES / "alice"
        subprocess.run([python, "-c", WRITE_DIGITS, home / "digits.pt"], check=True)
        gang = run_both_jobs(cluster, home, "gang", TRAINERS)
        elastic = run_both_jobs(cluster, home, "elastic", 1)
    # At best, the second job has the one spare slot until the first ends, and its full size after that.
    alone = gang / 2
    best = alone + (alone - (alone - GAP_SECONDS) * (SLOTS - TRAINERS) / TRAINERS)
    click.echo(
        f"training: ratio {elastic / gang:.3f}; {best / gang:.3f} if resizing were free and speed linear"
    )
