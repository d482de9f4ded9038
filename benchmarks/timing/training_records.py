"""What training leaves behind, made without training: jobs' statuses, and the metrics that they logged."""

import asyncio
import math
import random
import time
from collections.abc import Sequence
from dataclasses import replace

import orjson

from paddle_core import job_attribution, job_status, log_layout, metric_files, names, snapshots
from paddle_core.job_status import Attempt, Failure, Phase, Reason, Status
from paddle_core.kube.api import MERGE_PATCH, Api, Object
from timing import benches
from timing.benches import Bench

METRICS = ("accuracy", "grad_norm", "loss")

_HOME = names.home_path("main", "alice")
_RUN_SECONDS = 1800
_TRACEBACK = (
    'Traceback (most recent call last):\n  File "train.py", line 88, in step\nValueError: loss is nan\n'
)


def trial(sweep: str, number: int) -> Object:
    """Return a trial with the fields that `paddlectl submit --sweep` and the proxy give it."""
    job = benches.job(f"{sweep}-{number}")
    parameters = {"lr": f"{10 ** -(number % 5 + 1):g}", "batch": str(32 << number % 4), "seed": str(number)}
    job["metadata"]["annotations"] = {job_attribution.SUBMITTED_BY: "alice", snapshots.ANNOTATION: "5e" * 32}
    job["spec"] |= {"framework": "pytorch", "sweep": {"name": sweep, "parameters": parameters}}
    job["spec"]["trainer"] |= {
        "entrypoint": "torchrun train.py --lr {lr} --batch {batch} --seed {seed}",
        "workspace": f"{_HOME}/jobs/{sweep}-{number}",
        "resources": {"limits": {"cpu": "4", "memory": "16Gi"}},
    }
    return job


def add_trials(bench: Bench, sweep: str, count: int) -> list[Object]:
    """Store trials for alice, of which eight in ten have succeeded, one has failed and one runs."""

    async def add(api: Api, numbers: Sequence[int]) -> list[Object]:
        added = []
        for number in numbers:
            job = await api.call("POST", names.jobs_path("alice"), trial(sweep, number))
            path, patch = names.jobs_path("alice", f"{sweep}-{number}"), {"status": _status(job, number)}
            added.append(await api.call("PATCH", f"{path}/status", patch, content_type=MERGE_PATCH))
        return added

    async def add_all() -> list[list[Object]]:
        async with bench.api() as api:
            return await asyncio.gather(*(add(api, range(first, count + 1, 8)) for first in range(1, 9)))

    return [job for added in asyncio.run(add_all()) for job in added]


def _status(job: Object, number: int) -> Object:
    """Write the status once for each phase, as the controller does, so that it has its history."""
    now, name = int(time.time()), job["metadata"]["name"]
    start, logs = now - _RUN_SECONDS, log_layout.folder(name, job["metadata"]["uid"])
    begun = Status(attempt=1, start_time=start, admit_time=start, min_trainers=2, logs=f"{_HOME}/{logs}")
    running = replace(begun, phase=Phase.RUNNING, reason=Reason.RUNNING, message="2 trainers are running.")
    running = replace(running, trainers=2, current=Attempt(2, 0, start, start))
    stored = job_status.write(running, job, start)
    if number % 10 == 0:
        return stored
    ended = replace(begun, completion_time=now, run_seconds=_RUN_SECONDS)
    if number % 10 == 5:
        ended = replace(ended, last_failure=Failure(f"{name}-trainer-0", 1, "Error", _TRACEBACK))
        ended = replace(
            ended, phase=Phase.FAILED, reason=Reason.POD_FAILED, message="trainer-0 exited with 1."
        )
    else:
        message = "Every trainer succeeded, after 30m."
        ended = replace(ended, phase=Phase.SUCCEEDED, reason=Reason.SUCCEEDED, message=message)
    return job_status.write(ended, job | {"status": stored}, now)


def metric_file(steps: int) -> tuple[bytes, bytes]:
    """Return the lines that paddle_job writes for so many steps of noisy curves, and their summary."""
    noise, lines, values = random.Random(steps), [], {}
    for step in range(steps):
        loss = math.exp(-3 * step / steps) + noise.random() / 10
        values = dict(zip(METRICS, (1 - loss / 2, noise.random(), loss), strict=True))
        lines.append(orjson.dumps({"step": step, "time": 1798744764.934 + step, "values": values}) + b"\n")
    content = b"".join(lines)
    return content, orjson.dumps({"size": len(content), "values": values})


def store_metrics(bench: Bench, job: Object, lines: bytes, summary: bytes) -> None:
    home, metadata = bench.folder.storage / "home" / "alice", job["metadata"]
    (folder := home / log_layout.metrics_folder(metadata["name"], metadata["uid"])).mkdir(
        parents=True, exist_ok=True
    )
    file = folder / f"attempt-1.trainer-0.0.v{metric_files.FORMAT}.jsonl"
    file.write_bytes(lines)
    file.with_suffix(".last").write_bytes(summary)
