"""What a rerun takes from the old job, and which folders are a job's own."""

import json

import pytest

from paddle_core import job_attribution, job_reruns, own_folders, sweeps, validation
from paddle_core.job_folders import CHECKPOINT_VARIABLE
from paddle_core.job_reruns import CannotResumeError, FolderCopy
from tests.support.stored_jobs import HOME, SNAPSHOT, stored_job, trial


def as_stored(rerun):
    assert validation.check(rerun.manifest) == []
    return stored_job(rerun.name, metadata=rerun.manifest["metadata"], **rerun.manifest["spec"])


def test_a_rerun_has_the_submitted_spec_and_code_and_none_of_the_records():
    records = {job_attribution.SUBMITTED_FIELDS: json.dumps({"passes": 2, "priority": None})}
    metadata = {"annotations": SNAPSHOT | records | {"note": "mine"}, "labels": {"team": "a"}}
    old = stored_job(
        "a", "jobs/a-bcdfg", metadata=metadata, passes=9, priority="low", kill=True, suspend=True
    )
    rerun = job_reruns.plan_job(old, HOME)
    assert rerun.manifest["metadata"]["annotations"] == SNAPSHOT | {"note": "mine"}
    assert rerun.manifest["metadata"]["labels"] == {"team": "a"}
    trainer = old.manifest["spec"]["trainer"] | {"workspace": f"{HOME}/jobs/{rerun.name}"}
    assert rerun.manifest["spec"] == {"passes": 2, "trainer": trainer}
    assert (rerun.copies, rerun.warnings) == ((), [])
    assert own_folders.written_workspace(old) == f"{HOME}/jobs/a-bcdfg"


@pytest.mark.parametrize("name", ["a", "a" * 50, "a" * 43 + "-bbbbbb"])
def test_reruns_of_reruns_have_valid_names_that_do_not_grow_and_own_their_folders(name):
    first = as_stored(job_reruns.plan_job(stored_job(name, "data"), HOME))
    second = as_stored(job_reruns.plan_job(first, HOME))
    assert second.name != first.name and len(second.name) == len(first.name)
    assert own_folders.own_workspace(second, HOME) == f"jobs/{second.name}"


def test_with_no_snapshot_a_folder_in_the_home_is_copied():
    rerun = job_reruns.plan_job(stored_job("a", "project/"), HOME)
    assert rerun.copies == (FolderCopy("project", f"jobs/{rerun.name}"),)
    assert "a copy of the first run's folder" in rerun.code_warning


@pytest.mark.parametrize(
    "old",
    [
        stored_job("a"),
        stored_job("a", "."),
        stored_job("a", "jobs"),
        stored_job("a", "/opt/code"),
        stored_job("a", "project", sweep={"name": "s"}),
    ],
)
def test_with_no_snapshot_any_other_folder_is_used_in_place(old):
    rerun = job_reruns.plan_job(old, HOME)
    assert (rerun.copies, rerun.manifest["spec"]["trainer"]) == ((), old.manifest["spec"]["trainer"])
    assert "the same folder" in rerun.code_warning


def resumed(old):
    return job_reruns.resume_from(
        job_reruns.plan_job(old, HOME), job_reruns.find_checkpoints(old, HOME), HOME
    )


def test_each_resume_copies_the_latest_checkpoint_and_a_plain_rerun_starts_afresh():
    old = stored_job("a")
    first = resumed(old)
    assert [copy.source for copy in first.copies] == [f"checkpoints/a-{old.uid[:8]}"]
    assert first.copies[0].target in own_folders.list_all(as_stored(first), HOME)
    second = resumed(as_stored(first))
    (copy,) = second.copies
    assert copy.source == first.copies[0].target != copy.target
    assert second.manifest["spec"]["env"] == [{"name": CHECKPOINT_VARIABLE, "value": f"{HOME}/{copy.target}"}]
    assert "env" not in job_reruns.plan_job(as_stored(second), HOME).manifest["spec"]


def test_a_checkpoint_folder_that_the_user_chose_stays_theirs():
    old = stored_job("a", env=[{"name": CHECKPOINT_VARIABLE, "value": f"{HOME}/checkpoints/best"}])
    assert "same checkpoint folder" in job_reruns.plan_job(old, HOME).checkpoint_warning
    assert (resumed(old).copies[0].source, resumed(old).checkpoint_warning) == ("checkpoints/best", "")
    assert "checkpoints/best" not in own_folders.list_all(old, HOME)


@pytest.mark.parametrize(
    ("old", "why"),
    [
        (stored_job("a", phase="Running"), "suspend it or kill it first"),
        (stored_job("a", env=[{"name": CHECKPOINT_VARIABLE, "value": "/tmp/c"}]), "cannot be copied"),
        (stored_job("a", env=[{"name": CHECKPOINT_VARIABLE, "value": f"{HOME}/../bob"}]), "cannot be copied"),
    ],
)
def test_a_checkpoint_that_cannot_be_copied_whole_is_refused(old, why):
    with pytest.raises(CannotResumeError, match=why):
        job_reruns.find_checkpoints(old, HOME)


TRIALS = [
    trial("lr-1", "a", "Failed"),
    trial("lr-2", "b", "Failed"),
    trial("lr-3", "c", "Killed"),
    trial("lr-4", "d", "Running"),
    trial("lr-9-bcdfg", "a", "Succeeded"),
]


def test_only_parameters_whose_latest_trial_failed_are_repeated_in_their_sweep():
    (rerun,) = job_reruns.plan_failures(TRIALS, HOME)
    assert rerun.manifest["spec"]["sweep"] == TRIALS[1].manifest["spec"]["sweep"]


def test_a_new_sweep_has_each_set_of_parameters_once_under_its_old_number():
    new = [as_stored(rerun) for rerun in job_reruns.plan_sweep(TRIALS, HOME, "next")]
    listed = [(job.name, sweeps.parameters_of(job)["x"]) for job in sweeps.trials_of(new, "next")]
    assert listed == [("next-1", "a"), ("next-2", "b"), ("next-3", "c"), ("next-4", "d")]


def test_a_sweep_with_the_longest_name_can_be_rerun():
    trials = [stored_job(f"t{n}", sweep={"name": "s" * 50, "parameters": {"n": str(n)}}) for n in range(10)]
    assert len({as_stored(rerun).name for rerun in job_reruns.plan_sweep(trials, HOME)}) == 10
    assert as_stored(job_reruns.plan_job(trials[0], HOME))


def test_the_rerun_of_one_trial_keeps_its_parameters_and_leaves_the_sweep():
    new = as_stored(job_reruns.plan_job(TRIALS[1], HOME))
    assert sweeps.parameters_of(new) == {"x": "b"}
    assert sweeps.trials_of([*TRIALS, new], "lr") == TRIALS


@pytest.mark.parametrize(
    ("name", "folder", "metadata", "is_own"),
    [
        ("a", "jobs/a-bcdfg", {}, True),
        ("a-bcdfg", "jobs/a-bcdfg/", {"generateName": "a-"}, True),
        ("a", "jobs/a-20240f", {"annotations": SNAPSHOT}, True),
        ("a", "jobs/a-202401", {}, False),
        ("a", "jobs/a", {}, False),
        ("a", "jobs/a-final", {}, False),
        ("a", "jobs/b-bcdfg", {}, False),
        ("a", "jobs/a-bcdfg/src", {}, False),
        ("a", "jobs/a-bcdfg/..", {}, False),
        ("a", "project", {"annotations": SNAPSHOT}, False),
        ("a-zzzzz", "jobs/a-bcdfg", {"generateName": "a-"}, False),
    ],
)
def test_a_workspace_is_the_jobs_own_only_if_a_submit_named_it(name, folder, metadata, is_own):
    assert bool(own_folders.own_workspace(stored_job(name, folder, metadata=metadata), HOME)) is is_own
