"""Reading samples, and showing them against a job's requests."""

import pytest

from paddle_core import pod_samples, worker_use
from paddle_core.pod_samples import Sample
from paddle_core.training_job import TrainingJob
from tests.support.jobs import job

GI = 2**30
RUNNING = {
    "metadata": {"name": "j-trainer-0"},
    "status": {"containerStatuses": [{"name": "main", "state": {"running": {}}}]},
}
SAMPLE = Sample(2, 0, None, 500, GI, 40, 2 * GI, 80 * GI, 1500, 2 * GI, 95, 3 * GI)


def combine(samples, pods=(), **status):
    limits = {"cpu": "2", "memory": "4Gi", "nvidia.com/gpu": 2}
    manifest = job("j", metadata={"namespace": "al"}, trainer={"resources": {"limits": limits}})
    stored = TrainingJob.read(manifest | {"status": {"attempt": 2, **status}})
    return worker_use.combine(stored, {worker: (one, 1000) for worker, one in samples.items()}, pods)


@pytest.mark.parametrize("content", [b"", b"\xff\0", b"format 2\ncpu 1\n", b"format 1\n" + b"\n" * 2048])
def test_what_is_not_a_sample_is_passed_over(content):
    assert pod_samples.parse(content) is None


def test_only_plain_numbers_are_taken():
    content = b"format 1\ncpu -1\nmemory 1e999\ngpu \x1b[2J\npeak_cpu 7\nlater 1\nsilence " + b"9" * 19
    assert pod_samples.parse(content) == Sample(peak_cpu=7)


def test_a_running_worker_shows_its_use_and_peaks_beside_its_request():
    uses = combine({"trainer-0": SAMPLE}, [RUNNING])
    headings, (row,) = worker_use.tabulate(uses)
    assert dict(zip(headings, row, strict=True)) == {
        "Worker": "trainer-0",
        "CPU": "0.50 of 2",
        "Peak CPU": "1.50 of 2",
        "Memory": "1Gi of 4Gi",
        "Peak memory": "2Gi of 4Gi",
        "GPU": "40% of 2 GPUs",
        "Peak GPU": "95% of 2 GPUs",
        "GPU memory": "2Gi of 80Gi",
        "Peak GPU memory": "3Gi of 80Gi",
    }
    assert not worker_use.describe_staleness(uses, 1010)
    assert "trainer-0" in worker_use.describe_staleness(uses, 1200)


@pytest.mark.parametrize(("pods", "attempt"), [([], 2), ([RUNNING], 3)])
def test_the_sample_of_a_pod_that_is_gone_gives_only_peaks(pods, attempt):
    (use,) = combine({"trainer-0": SAMPLE}, pods, attempt=attempt)
    assert (use.running, use.cpu, use.memory, use.peak_cpu) == (False, None, None, 1.5)


def test_a_worker_that_ran_out_of_memory_peaked_at_its_limit():
    samples = {"trainer-0": SAMPLE, "trainer-1": Sample(peak_memory=GI)}
    uses = combine(samples, reason="OutOfMemory", lastFailure={"pod": "j-trainer-1", "reason": "OOMKilled"})
    assert worker_use.describe_peaks(uses, "trainer").startswith("CPU 1.50 of 2, memory 4Gi of 4Gi (ran out)")
