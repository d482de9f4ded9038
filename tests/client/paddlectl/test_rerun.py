"""`paddlectl rerun` and `paddlectl clean`, and the same through the SDK."""

import re

import pytest
import yaml

import paddlecloud
from paddle_core.job_folders import CHECKPOINT_VARIABLE
from tests.support import policies
from tests.support.apis import JOBS, create, stored
from tests.support.laptops import Laptop
from tests.support.storage import contents, home, plant
from tests.support.waiting import eventually

SMALL = ("-s", "0", "-c", "0.1", "-m", "128Mi")
COUNTER = (
    'file=$PADDLE_CLOUD_CHECKPOINT_DIR/steps; echo step >> "$file"; cp "$file" steps; cat version > ran\n'
)


def mounted(user, path):
    return f"/pfs/main/home/{user.name}/{path}"


def ended_job(user, name, folder="", **fields):
    """Store a job that is killed before it starts. Return its name and UID as its folders have them."""
    trainer = {"workspace": mounted(user, folder)} if folder else {}
    uid = create(user, name, kill=True, trainer=trainer, **fields)["metadata"]["uid"]
    eventually(lambda: stored(user, name).get("status", {}).get("phase") == "Killed")
    return f"{name}-{uid[:8]}"


def in_home(user, job):
    return home(user) / job.workspace.removeprefix(mounted(user, ""))


def test_a_rerun_runs_the_submitted_code_and_a_resume_leaves_the_old_checkpoint(farm, client_of, tmp_path):
    user = farm.new_user()
    package = plant(tmp_path / "code", {"run.sh": COUNTER.encode(), "version": b"submitted"})
    user.paddlectl("submit", package, "--name", "first", "-e", "sh run.sh", *SMALL, "--wait")
    client = client_of(user)
    first = client.job("first")
    for folder in (package, in_home(user, first)):
        (folder / "version").write_text("edited")

    user.paddlectl("rerun", "first", "--resume", "--name", "second", "--follow")
    second = client.job("second")
    assert contents(in_home(user, second))["ran"] == b"submitted"
    assert contents(in_home(user, second))["steps"] == b"step\nstep\n"
    assert [file.read_text() for file in home(user).glob("checkpoints/first-*/steps")] == ["step\n"]
    third = second.rerun(memory="200Mi").wait()
    assert contents(in_home(user, third))["steps"] == b"step\n"
    assert third.manifest["spec"]["trainer"]["resources"]["limits"]["memory"] == "200Mi"

    assert {job.name for job in client.clean(older_than=0)} == {"first", "second", third.name}
    assert client.jobs() == []
    assert [path for top in ("jobs", "checkpoints", "logs") for path in (home(user) / top).iterdir()] == []


def test_rerunning_the_failures_heals_a_sweep(farm, client_of, tmp_path):
    user, line = farm.new_user(), 'test {x} = good -o -n "$FIXED"'
    package = plant(tmp_path / "code", {"file": b""})
    user.paddlectl("submit", package, "--name", "lr", "--sweep", "x=good,bad", "-e", line, *SMALL)
    sweep = client_of(user).sweep("lr").wait()
    assert not sweep.succeeded
    told = user.paddlectl("rerun", "lr", "--failed", "--env", "FIXED=1", "--wait").stderr
    assert re.findall(r"with x=\w+", told) == ["with x=bad"]
    assert sweep.refresh().succeeded
    assert [re.sub(r"-\w{5}$", "", trial.name) for trial in sweep.trials] == ["lr-1", "lr-2"]
    assert "No trial of lr has failed" in user.paddlectl("rerun", "lr", "--failed").stderr

    again = sweep.rerun(name="again").wait()
    assert [(trial.name, trial.parameters) for trial in again.trials] == [
        ("again-1", {"x": "good"}),
        ("again-2", {"x": "bad"}),
    ]
    with pytest.raises(paddlecloud.Error, match="already exists"):
        sweep.rerun(name="again")


@pytest.fixture(scope="module")
def user(new_user):
    return new_user()


@pytest.mark.heavy
def test_flags_replace_the_submitted_fields_and_later_changes_do_not_count(user, client_of):
    create(user, "scaled", passes=2)
    job = client_of(user).job("scaled").scale(3).kill()
    assert (job.submitted_by, job.changed_by, job.killed_by) == (user.name,) * 3
    described = user.paddlectl("describe", "scaled").stdout
    assert re.findall(rf"(?m)^(\w+): .* by {user.name}$", described) == ["Submitted", "Changed", "Killed"]
    result = user.paddlectl("rerun", "scaled", "--passes", "5", "--dry-run", "--", "echo", "a b")
    trainer = {"entrypoint": "echo 'a b'", "min-instance": 1, "max-instance": 1}
    assert yaml.safe_load(result.stdout)["spec"] == {"passes": 5, "trainer": trainer}
    assert "there is no snapshot" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({"resume": True}, "has no checkpoint to resume from"),
        ({"resume": True, "env": {CHECKPOINT_VARIABLE: "/x"}}, "do not set"),
        ({"trainers": "two"}, "trainers must be int"),
        ({"trainers": 65}, "limit of 64"),
        ({"name": "refused"}, "already exists"),
        ({"name": "../x"}, "lower-case letters"),
    ],
)
def test_a_refused_rerun_says_why_and_leaves_nothing(user, client_of, arguments, why):
    if not stored(user, "refused"):
        plant(home(user), {"project/train.py": b""})
        ended_job(user, "refused", "project")
    with pytest.raises(paddlecloud.Error, match=why):
        client_of(user).job("refused").rerun(**arguments)
    assert not list(home(user).glob("jobs/*"))


@pytest.mark.heavy
def test_a_copy_that_fails_takes_the_earlier_copies_with_it(new_user, admin, client_of):
    user = new_user()
    folder = ended_job(user, "large", "project")
    plant(home(user), {"project/train.py": b"", f"checkpoints/{folder}/model": b"x" * 700_000})
    job = client_of(user).job("large")
    small = {"namespaces": {user.name: {"quota": {"storage": "1Mi"}}}}
    limits = yaml.safe_dump(yaml.safe_load(policies.live(admin)[policies.LIMITS]) | small)
    with policies.limited(admin, limits), pytest.raises(paddlecloud.Refused, match="quota"):
        job.rerun(resume=True)
    assert (home(user) / "jobs").is_dir()
    assert not list(home(user).glob("jobs/*")) and not list(home(user).glob("checkpoints/*-resumed-*"))


@pytest.mark.heavy
def test_clean_asks_and_removes_only_the_jobs_own_folders(new_user, tmp_path):
    user, laptop = new_user(), Laptop(tmp_path)
    own, chosen = ended_job(user, "own", "jobs/own-bcdfg"), ended_job(user, "chosen", "jobs/mine")
    ended_job(user, "used", "jobs/used-bcdfg")
    create(user, "waiting", trainer={"entrypoint": "python eval.py jobs/used-bcdfg"})
    kept = dict.fromkeys(("jobs/mine/a", "jobs/used-bcdfg/a", "data/a"), b"")
    gone = dict.fromkeys(
        ("jobs/own-bcdfg/a", f"logs/{own}/a", f"checkpoints/{own}/a", f"logs/{chosen}/a"), b""
    )
    plant(home(user), kept | gone)
    (home(user) / f"checkpoints/{chosen}").symlink_to("../data")
    clean = ("--kubeconfig", user.kubeconfig, "clean", "--older-than")

    assert "nothing to remove" in laptop.run(*clean, "1d").stderr
    assert "with a unit" in laptop.run(*clean, "30", code=2).stderr
    refused = laptop.run(*clean, "0s", code=1)
    assert "add --yes" in refused.stderr and "used stays, because the job waiting uses" in refused.stderr
    assert re.search(
        rf"own +{user.name} +Killed .* jobs/own-bcdfg checkpoints/{own} logs/{own}", refused.stdout
    )
    laptop.type(*clean, "0s", answers={"Remove 2 jobs": ""}, code=1)
    assert contents(home(user)).keys() >= kept.keys() | gone.keys()
    laptop.type(*clean, "0s", answers={"Remove 2 jobs": "y"})
    assert contents(home(user)) == kept
    assert [name for name in ("own", "chosen", "used", "waiting") if stored(user, name)] == [
        "used",
        "waiting",
    ]


def test_someone_who_may_not_delete_the_job_loses_no_file(new_user, admin, client_of):
    user = new_user()
    ended_job(user, "guarded", "jobs/guarded-bcdfg")
    plant(home(user), files := {"jobs/guarded-bcdfg/model": b"1"})
    deny = f"p, {user.name}, {user.name}, {JOBS}, delete, deny"
    with policies.added(admin, deny), pytest.raises(paddlecloud.Refused):
        client_of(user).clean(older_than=0)
    assert contents(home(user)) == files


def test_the_paths_of_a_new_command_are_checked(new_user, tmp_path):
    user = new_user()
    ended_job(user, "first")
    words = ("rerun", "first", "--dry-run", "--", "cat", "pfs:a.csv")
    said = Laptop(tmp_path).run(*words, KUBECONFIG=user.kubeconfig).stderr
    assert 'a job sees that path as "$HOME/a.csv"' in said
