"""A sweep's trials are found by their spec, and a rerun replaces the trial that it repeats."""

import pytest

from paddle_core import sweeps
from paddle_core.training_job import TrainingJob


def job(name, sweep=None, second=0, labels=None, **parameters):
    metadata = {"name": name, "creationTimestamp": f"2026-01-01T00:00:{second:02}Z", "labels": labels}
    spec = {"sweep": {"name": sweep, "parameters": parameters}} if sweep else {}
    return TrainingJob.read({"metadata": metadata, "spec": spec})


def names(jobs):
    return [job.name for job in jobs]


def test_trials_are_known_by_their_spec_and_come_in_order():
    jobs = [job("lr-10", "lr"), job("lr-3", labels={"sweep": "lr"}), job("lr-2", "lr"), job("b-1", "b")]
    assert names(sweeps.trials_of(jobs, "lr")) == ["lr-2", "lr-10"]
    assert sweeps.trials_of(jobs, "") == []


def test_only_the_newest_of_equal_trials_counts():
    trials = [job("again", "lr", 9, b="2", a="1"), job("lr-1", "lr", a="1", b="2"), job("lr-2", "lr", a="1")]
    assert names(sweeps.latest_trials(trials)) == ["lr-2", "again"]


def test_trials_with_no_parameters_all_count():
    assert names(sweeps.latest_trials([job("a", "lr"), job("b", "lr", 1)])) == ["a", "b"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"parameters": {"learning rate": "1"}}, "not a valid name"),
        ({"parameters": {"lr\n": "1"}}, "not a valid name"),
        ({"parameters": {"lr": "1", "LR": "2"}}, "would both set PADDLE_CLOUD_PARAM_LR"),
        ({"parameters": {"a-b": "1", "a.b": "2"}}, "would both set PADDLE_CLOUD_PARAM_A_B"),
        ({"parameters": {"lr": "\0"}}, "NUL"),
        ({"parameters": {"seed": "1"}}, 'is set by the parameter "seed"'),
        ({"name": "lr-1"}, "the job's own name"),
    ],
)
def test_a_trial_that_no_pod_could_run_is_invalid(fields, words):
    spec = {"trainer": {"entrypoint": "true"}, "env": [{"name": "PADDLE_CLOUD_PARAM_SEED", "value": "1"}]}
    manifest = {"metadata": {"name": "lr-1"}, "spec": spec | {"sweep": {"name": "lr"} | fields}}
    (problem,) = TrainingJob.read(manifest).problems
    assert words in problem.message
