"""Many jobs are stopped several at a time, and the waiting ones before the running ones."""

import threading
import time
from types import SimpleNamespace

import pytest

from paddle_core.training_job import TrainingJob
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


def test_jobs_that_could_start_are_resumed_in_turn_and_held_trials_at_once(monkeypatch):
    def read(name, **spec):
        return TrainingJob.read({"metadata": {"name": name}, "spec": spec})

    jobs = [read(f"lr-{number}", sweep={"name": "lr", "maxParallel": 2}) for number in range(1, 6)]
    jobs += [read("plain"), read("free-1", sweep={"name": "free"}), read("free-2", sweep={"name": "free"})]
    held, together, events = {"lr-3", "lr-4", "lr-5"}, threading.Barrier(3, timeout=30), []

    def resume(_, each):
        events.append(label := "held" if each.name in held else each.name)
        if each.name in held:
            together.wait()
        else:
            time.sleep(0.005)
        events.append(label)
        return each

    monkeypatch.setattr(lifecycle, "resume", resume)
    assert list(lifecycle.resume_all(None, jobs)) == jobs
    turns = ["lr-1", "lr-2", "held", "held", "held", "plain", "free-1", "free-2"]
    assert events == [label for label in turns for _ in ("began", "ended")]
