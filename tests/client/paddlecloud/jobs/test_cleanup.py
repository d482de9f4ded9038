"""Which old jobs a clean may remove."""

import pytest

from paddlecloud.jobs import cleanup
from tests.support.stored_jobs import HOME, stored_job, trial

CUTOFF, RECENT = 100, 101
OLD = stored_job("old", "jobs/old-bcdfg")


def choose(*jobs, readers=()):
    going, exceptions = cleanup.choose(jobs, readers, HOME, CUTOFF)
    return [job.name for job in going], exceptions


def test_only_jobs_that_ended_long_enough_ago_go():
    others = (
        stored_job("new", ended=RECENT),
        *(stored_job(p.lower(), phase=p) for p in ("Running", "Suspended")),
    )
    assert choose(OLD, stored_job("killed", phase="Killed"), *others) == (["old", "killed"], [])


@pytest.mark.parametrize(
    "use",
    [
        {"folder": "jobs/old-bcdfg"},
        {"folder": "jobs/old-bcdfg/src"},
        {"trainer": {"entrypoint": "python eval.py --model=../old-bcdfg/model.pt"}},
        {"trainer": {"entrypoint": "cd ..; ls \\\nold-bcdfg"}},
        {"env": [{"name": "FROM", "value": f"{HOME}/checkpoints/old-{OLD.uid[:8]}"}]},
        {"sweep": {"name": "s", "parameters": {"run": "old-bcdfg"}}},
    ],
)
def test_a_job_stays_while_one_that_stays_names_its_folder(use):
    going, (why,) = choose(OLD, stored_job("user", ended=RECENT, **use))
    assert not going and "old stays, because the job user uses" in why
    assert choose(OLD, stored_job("user", **use)) == (["old", "user"], [])


def test_a_job_that_only_came_after_another_or_works_in_the_home_does_not_keep_it():
    assert choose(OLD, stored_job("next", ".", phase="Running", after=["old"])) == (["old"], [])


def test_what_a_kept_job_uses_is_kept_too():
    middle = stored_job("middle", "jobs/middle-bcdfg", trainer={"entrypoint": "cat ../old-bcdfg/x"})
    assert choose(OLD, middle, stored_job("last", "jobs/middle-bcdfg", phase="Pending"))[0] == []


def test_a_job_of_another_namespace_keeps_a_folder_but_not_a_sweep_of_the_same_name():
    reader = trial("theirs", f"{HOME}/jobs/old-bcdfg", "Running")
    assert choose(OLD, trial("lr-1", "a"), readers=[reader])[0] == ["lr-1"]


def test_a_sweep_goes_whole_or_not_at_all():
    failed = trial("lr-1", "a", "Failed")
    going, (why,) = choose(failed, trial("lr-2", "b", ended=RECENT), trial("lr-3", "c", ended=RECENT))
    assert not going and "the sweep lr stays whole" in why
    assert choose(failed, trial("lr-2", "b"))[0] == ["lr-1", "lr-2"]
