"""What each worker uses, against what it asked for, as the client and the console show it. No I/O."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from paddle_core import job_pods
from paddle_core.formatting import format_count, format_size
from paddle_core.job_status import Reason
from paddle_core.pod_samples import Sample
from paddle_core.training_job import TrainingJob

# A pod takes a sample every 5 s. This leaves room for clocks that differ and for the storage's caches.
_STALE_SECONDS = 90


@dataclass(frozen=True)
class WorkerUse:
    """CPU is in cores, memory in bytes, and a GPU's load in percent. None means that it was not measured.

    The present figures are None unless the worker runs. The peaks cover all of the job's attempts.
    """

    worker: str
    running: bool
    # When the figures were taken, in seconds since the epoch.
    sampled: int
    cpu: float | None
    peak_cpu: float | None
    requested_cpu: float
    memory: int | None
    peak_memory: int | None
    requested_memory: int
    # The job's last failure is that this worker outgrew its limit.
    out_of_memory: bool
    # The mean load of the worker's GPUs.
    gpu: int | None
    peak_gpu: int | None
    requested_gpus: int
    # These are of the worker's fullest GPU.
    gpu_memory: int | None
    peak_gpu_memory: int | None
    gpu_capacity: int | None


def combine(
    job: TrainingJob, samples: Mapping[str, tuple[Sample, int]], pods: Iterable[dict[str, Any]]
) -> list[WorkerUse]:
    """Join each worker's sample and its time with the job's spec and status, and with its pods."""
    if not job.spec:
        return []
    status, failure = job.status, job.status.last_failure
    running = {pod["metadata"]["name"] for pod in pods if "running" in job_pods.container_state(pod)}
    uses = []
    for worker, (sample, time) in samples.items():
        pod = f"{job.name}-{worker}"
        role = job.spec.pserver if worker.startswith("pserver") else job.spec.trainer
        is_running = pod in running and sample.attempt == status.attempt and not sample.ended
        was_killed = bool(failure and (failure.pod, failure.reason) == (pod, "OOMKilled"))
        # The kernel may have killed the sampler too, before it saw the peak.
        is_at_limit = was_killed and status.reason == Reason.OUT_OF_MEMORY
        present = sample if is_running else Sample()
        uses.append(
            WorkerUse(
                worker=worker,
                running=is_running,
                sampled=time,
                cpu=_to_cores(present.cpu),
                peak_cpu=_to_cores(sample.peak_cpu),
                requested_cpu=role.requests.millicores / 1000,
                memory=present.memory,
                peak_memory=role.limits.memory if is_at_limit else sample.peak_memory,
                requested_memory=role.requests.memory,
                out_of_memory=was_killed,
                gpu=present.gpu,
                peak_gpu=sample.peak_gpu,
                requested_gpus=role.requests.accelerators,
                gpu_memory=present.gpu_memory,
                peak_gpu_memory=sample.peak_gpu_memory,
                gpu_capacity=sample.gpu_capacity,
            )
        )
    return uses


def tabulate(uses: Sequence[WorkerUse]) -> tuple[list[str], list[list[str]]]:
    """The headings and rows of a table. Columns are left out while no worker runs, or if none has a GPU."""
    columns: list[tuple[str, Callable[[WorkerUse], str]]] = [
        ("CPU", lambda use: _format_cpu(use.cpu, use)),
        ("Peak CPU", lambda use: _format_cpu(use.peak_cpu, use)),
        ("Memory", lambda use: _format_memory(use.memory, use.requested_memory)),
        ("Peak memory", _format_peak_memory),
    ]
    if any(use.requested_gpus for use in uses):
        columns += [
            ("GPU", lambda use: _format_gpu(use.gpu, use)),
            ("Peak GPU", lambda use: _format_gpu(use.peak_gpu, use)),
            ("GPU memory", lambda use: _format_memory(use.gpu_memory, use.gpu_capacity)),
            ("Peak GPU memory", lambda use: _format_memory(use.peak_gpu_memory, use.gpu_capacity)),
        ]
    if not any(use.running for use in uses):
        columns = columns[1::2]
    rows = [[use.worker, *(cell(use) or "-" for _, cell in columns)] for use in uses]
    return ["Worker", *(heading for heading, _ in columns)], rows


def describe_peaks(uses: Sequence[WorkerUse], role: str) -> str:
    """The most that any worker of a role has used, such as `CPU 1.2 of 2, memory 3Gi of 4Gi`."""
    if not (uses := [use for use in uses if use.worker.startswith(role)]):
        return ""
    cpu = max(uses, key=lambda use: use.peak_cpu or 0)
    memory = max(uses, key=lambda use: (use.out_of_memory, use.peak_memory or 0))
    gpu = max(uses, key=lambda use: use.peak_gpu or 0)
    gpu_memory = max(uses, key=lambda use: use.peak_gpu_memory or 0)
    parts = {
        "CPU": _format_cpu(cpu.peak_cpu, cpu),
        "memory": _format_peak_memory(memory),
        "GPU load": _format_gpu(gpu.peak_gpu, gpu),
        "GPU memory": _format_memory(gpu_memory.peak_gpu_memory, gpu_memory.gpu_capacity),
    }
    return ", ".join(f"{label} {text}" for label, text in parts.items() if text)


def describe_staleness(uses: Iterable[WorkerUse], now: float) -> str:
    """A warning if a running worker has stopped reporting; otherwise empty."""
    stale = [use.worker for use in uses if use.running and now - use.sampled > _STALE_SECONDS]
    if not stale:
        return ""
    who = stale[0] + (f" and {len(stale) - 1} more" if stale[1:] else "")
    return f"the figures of {who} are over {_STALE_SECONDS} s old; the storage may be full or away"


def _to_cores(millicores: int | None) -> float | None:
    return None if millicores is None else millicores / 1000


def _format_cpu(cores: float | None, use: WorkerUse) -> str:
    return "" if cores is None else f"{cores:.2f} of {use.requested_cpu:g}"


def _format_memory(used: int | None, whole: int | None) -> str:
    return "" if used is None or whole is None else f"{format_size(used)} of {format_size(whole)}"


def _format_peak_memory(use: WorkerUse) -> str:
    return _format_memory(use.peak_memory, use.requested_memory) + " (ran out)" * use.out_of_memory


def _format_gpu(percent: int | None, use: WorkerUse) -> str:
    return "" if percent is None else f"{percent}% of {format_count(use.requested_gpus, 'GPU')}"
