"""Measures how fast paddle_shards hands out shards that take no time, to trainers that all ask at once."""

import os
import subprocess
import sys
import tempfile
import time

import click

TRAINER = """
import itertools, sys, time, paddle_shards
with paddle_shards.Queue(f"part-{number}" for number in range(int(sys.argv[1]))) as queue:
    print(flush=True)
    sys.stdin.read()
    end = time.monotonic() + int(sys.argv[2])
    print(len(list(itertools.takewhile(lambda shard: time.monotonic() < end, queue))))
"""


@click.command(help=__doc__)
@click.option("--shards", type=click.IntRange(1), default=100_000)
@click.option("--trainers", type=click.IntRange(1, 200), default=100)
@click.option("--seconds", "limit", type=click.IntRange(1), default=30, help="Stop early, after this long.")
@click.option(
    "--dir", "parent", type=click.Path(exists=True, file_okay=False), help="A folder on the storage."
)
def main(shards: int, trainers: int, limit: int, parent: str | None) -> None:
    with tempfile.TemporaryDirectory(prefix="paddle-bench-", dir=parent) as folder:
        env = {**os.environ, "PADDLE_CLOUD_CHECKPOINT_DIR": folder, "PADDLE_CLOUD_ATTEMPT": "1"}
        command, pipe = [sys.executable, "-c", TRAINER, str(shards), str(limit)], subprocess.PIPE
        running = [subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe) for _ in range(trainers)]
        for trainer in running:
            trainer.stdout.readline()
        began = time.monotonic()
        for trainer in running:
            trainer.stdin.close()
        counts = [int(trainer.stdout.read()) for trainer in running]
        seconds = time.monotonic() - began
        if {trainer.wait() for trainer in running} != {0}:
            raise click.ClickException("a trainer failed")
    done = sum(counts)
    click.echo(f"{done:,} of {shards:,} shards in {seconds:.0f} s: {done / seconds:.0f} a second")
    click.echo(f"each of {trainers} trainers had {min(counts)} to {max(counts)}")


if __name__ == "__main__":
    main()
