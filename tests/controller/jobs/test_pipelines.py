"""`--after` and `maxParallel`, with pods that run."""

from tests.controller.jobs.cluster_jobs import GATED, ClusterJob, home, submit
from tests.support.waiting import eventually


def after(user, name, *names, line="true"):
    flags = [word for other in names for word in ("--after", other)]
    result = user.paddlectl("submit", "--name", name, "-c", "10m", "-m", "128Mi", *flags, "-e", line)
    return ClusterJob(user, name), result.stderr


def test_a_pipeline_runs_in_order_through_a_restart_of_the_controller(farm, user):
    prepare = submit(user, "prepare", GATED)
    sweep = {"name": "lr", "maxParallel": 1}
    line = f'mkdir "$HOME/alone" && {GATED} && rmdir "$HOME/alone" && touch "$HOME/$PADDLE_JOB_NAME.done"'
    trials = [submit(user, f"lr-{index}", line, after=["prepare"], sweep=sweep) for index in (1, 2)]
    report, _ = after(user, "report", "lr", "prepare", line='cat "$HOME/lr-1.done" "$HOME/lr-2.done"')
    report.shows(reason="WaitingForJobs", message="Waiting for lr, prepare to succeed.")
    assert (trials[0].pods(), report.pods()) == ({}, {})

    prepare.go()
    trials[0].begins()
    trials[1].shows(reason="WaitingForSweep")
    assert "lr, prepare (succeeded)" in user.paddlectl("describe", "report").stdout
    user.paddlectl("delete", "prepare")
    eventually(lambda: list(farm.sandbox.folder.storage.glob("cluster/successes/*.json")))
    farm.sandbox.start("controller")

    late, notes = after(user, "late", "prepare")
    assert '"prepare" was deleted, but it succeeded at' in notes
    late.ends("Succeeded")
    assert trials[1].pods() == {}
    for trial in trials:
        trial.go()
    report.ends("Succeeded")
    assert not (home(user) / "alone").exists()


def test_a_job_whose_predecessor_fails_ends_without_a_pod(user):
    submit(user, "prepare", f"{GATED}; exit 3").go()
    train, _ = after(user, "train", "prepare")
    assert train.ends("Failed")["message"] == 'Did not start, because the job "prepare" failed.'
    assert train.pods() == {}
