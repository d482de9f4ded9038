"""Runs two jobs that do not fit side by side in a sandbox, with gang and then elastic scheduling.

The first case is ElasticDL's, two 13-CPU jobs on 24 CPUs, with trainers that only sleep. The second is small
enough for 2 cores, and really trains. docs/benchmarks.md has the method.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from two_jobs import digits
from two_jobs.runs import run_jobs, start_cluster

from paddle_core import homes
from paddle_sandbox.clusters import Cluster
from paddle_sandbox.nodes.settings import NodeSettings

# As published: a job alone takes 395 s, and the second is submitted 30 s after the first.
JOB_SECONDS, GAP_SECONDS = 395, 30
NODES = NodeSettings(count=3, cpus=8)
# Each pod asks for one CPU, and each job has one pserver, which does no work.
TRAINERS, SLOTS = 12, NODES.count * NODES.cpus - 2
SHARD_SECONDS = 1

PSERVER = """
import os, socket
server = socket.create_server(("", int(os.environ["PADDLE_PORT"])))
while True:
    server.accept()[0].close()
"""
TRAINER = f"""
import os, time, paddle_shards
with paddle_shards.Queue(map(str, range(int(os.environ["SHARDS"])))) as queue:
    for shard in queue:
        began = time.time()
        time.sleep({SHARD_SECONDS})
        with open(os.environ["PADDLE_JOB_NAME"] + ".done", "a") as file:
            file.write(f"{{shard.path}} {{began}} {{time.time()}}\\n")
"""


@dataclass(frozen=True)
class Outcome:
    """One run of both jobs. Its times are seconds since the first submission."""

    label: str
    seconds: float
    # For each job, when each of its shards began and ended.
    spans: list[list[tuple[float, float]]]


def build_spec(min_trainers: int, shards: int) -> dict[str, object]:
    pod = {"resources": {"requests": {"cpu": 1, "memory": "256Mi"}}}
    variables = {"TRAINER": TRAINER, "PSERVER": PSERVER, "SHARDS": str(shards)}
    bounds = {"min-instance": min_trainers, "max-instance": TRAINERS}
    return {
        "env": [{"name": key, "value": value} for key, value in variables.items()],
        "pserver": {"entrypoint": 'python -c "$PSERVER"', "min-instance": 1, **pod},
        "trainer": {"entrypoint": 'python -c "$TRAINER"', **bounds, **pod},
    }


def run_both_jobs(cluster: Cluster, label: str, min_trainers: int, shards: int, gap: float) -> Outcome:
    jobs, home = [f"{label}-1", f"{label}-2"], cluster.folder.storage / homes.HOMES / "alice"
    specs = {name: build_spec(min_trainers, shards) for name in jobs}
    began, seconds = run_jobs(cluster, specs, gap, timeout=120 + shards * SHARD_SECONDS)
    spans = []
    for name in jobs:
        rows = [line.split() for line in (home / f"{name}.done").read_text().splitlines()]
        if {int(row[0]) for row in rows} != set(range(shards)):
            raise click.ClickException(f"{name} succeeded without doing every shard")
        spans.append([(float(row[1]) - began, float(row[2]) - began) for row in rows])
    return Outcome(label, seconds, spans)


def best_ratio() -> float:
    """Returns the ratio with no overhead: one job runs alone until the second comes, then no slot is idle."""
    work = 2 * TRAINERS * JOB_SECONDS
    return (GAP_SECONDS + (work - TRAINERS * GAP_SECONDS) / SLOTS) / (2 * JOB_SECONDS)


def plot(outcomes: list[Outcome]) -> str:
    """Returns an SVG. Each outcome has a panel that stacks its jobs' busy trainers as means over 2 s."""
    longest = max(outcome.seconds for outcome in outcomes)
    x_scale, y_scale, colours = 560 / longest, 4, ("#2a6fb0", "#e0892b")
    elements = ['<rect width="640" height="320" fill="white"/>']

    def text(x: float, y: float, content: object, attributes: str = "") -> None:
        elements.append(f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{content}</text>')

    for row, outcome in enumerate(outcomes):
        floor, moments = 130 + 145 * row, range(0, int(outcome.seconds) + 1, 2)
        text(
            50, floor - 104, f"Busy trainers, {outcome.label}: both jobs ended after {outcome.seconds:.0f} s"
        )
        for count in (2, 1):
            spans = [span for job in outcome.spans[:count] for span in job]
            busy = [
                sum(max(0, min(end, at + 2) - max(start, at)) for start, end in spans) / 2 for at in moments
            ]
            steps = "".join(
                f"V{floor - y_scale * height:.0f}H{50 + x_scale * (at + 2):.0f}"
                for at, height in zip(moments, busy, strict=True)
            )
            elements.append(f'<path d="M50 {floor}{steps}V{floor}Z" fill="{colours[count - 1]}"/>')
        for level in (0, TRAINERS, SLOTS):
            elements.append(f'<path d="M50 {floor - y_scale * level}h560" stroke="#999" stroke-width="0.5"/>')
            text(44, floor - y_scale * level + 4, level, 'text-anchor="end"')
        for at in range(0, int(longest), 10 * (int(longest) // 80 + 1)):
            text(50 + x_scale * at, floor + 15, f"{at} s", 'text-anchor="middle"')
    for number, colour in enumerate(colours):
        text(260 + 70 * number, 312, f"&#9632; job {number + 1}", f'fill="{colour}"')
    head = 'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 320" font-family="sans-serif" font-size="12"'
    return "\n".join([f"<svg {head}>", *elements, "</svg>\n"])


def compare_sleeping(speed: int, svg: Path | None) -> None:
    shards, outcomes = round(TRAINERS * JOB_SECONDS / speed / SHARD_SECONDS), []
    with start_cluster(NODES) as cluster:
        for label, min_trainers in (("gang", TRAINERS), ("elastic", 1)):
            outcomes.append(
                outcome := run_both_jobs(cluster, label, min_trainers, shards, GAP_SECONDS / speed)
            )
            wait = min(outcome.spans[1])[0] - GAP_SECONDS / speed
            first, repeated = max(outcome.spans[0])[1], sum(map(len, outcome.spans)) - 2 * shards
            click.echo(
                f"{label}: both ended after {outcome.seconds:.1f} s; job 1's last shard after {first:.1f} s; "
                f"job 2 waited {wait:.1f} s; {repeated} of {2 * shards} shards were done twice"
            )
    gang, elastic = (outcome.seconds for outcome in outcomes)
    click.echo(f"ratio {elastic / gang:.3f}; best possible {best_ratio():.3f}, target 0.65, published 0.73")
    click.echo(f"against gang scheduling that lost no time at all: {elastic * speed / 2 / JOB_SECONDS:.3f}")
    if svg:
        svg.write_text(plot(outcomes))


@click.command(help=__doc__)
@click.option("--speed", type=click.IntRange(1, 30), default=5, help="Divides the sleeping case's times.")
@click.option("--svg", type=click.Path(dir_okay=False, path_type=Path), help="Where to write the plot.")
@click.option("--only", type=click.Choice(["sleeping", "training"]), help="Run one case.")
def main(only: str | None, speed: int, svg: Path | None) -> None:
    if only != "training":
        compare_sleeping(speed, svg)
    if only != "sleeping":
        digits.compare_training()


if __name__ == "__main__":
    main()
