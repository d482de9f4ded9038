"""Many jobs are stopped several at a time, and the waiting ones before the running ones."""

import threading
from types import SimpleNamespace

import pytest

from paddlecloud.errors import Error
from paddlecloud.jobs import lifecycle


def job(name, *, running=False):
    return SimpleNamespace(name=name, status=SimpleNamespace(current=object() if running else None))


def test_requests_overlap_but_a_running_job_is_stopped_after_all_the_waiting_ones():
    together, stopped = threading.Barrier(3, timeout=30), []

    def stop(_, each):
        if not each.status.current:
            together.wait()
        stopped.append(each.name)
        return each.name

    jobs = [job("running", running=True), job("a"), job("b"), job("c")]
    assert lifecycle.stop_all(None, jobs, stop) == ["a", "b", "c", "running"]
    assert stopped[-1] == "running"


def test_a_refusal_is_raised_and_leaves_the_running_jobs_alone():
    asked = []

    def stop(_, each):
        asked.append(each.name)
        raise Error("refused")

    with pytest.raises(Error, match="refused"):
        lifecycle.stop_all(None, [job("running", running=True), job("waiting")], stop)
    assert asked == ["waiting"]
