"""A job's page says who did what, and reruns the job."""

import json

from paddle_core import own_folders, snapshots
from paddle_core.training_job import TrainingJob
from tests.support.apis import create, stored
from tests.support.jobs import job
from tests.support.storage import contents, home, plant
from tests.support.waiting import eventually


def test_the_rerun_button_repeats_the_submitted_spec_and_can_resume(user, surfer):
    workspace = f"/pfs/main/home/{user.name}/project"
    uid = create(user, "first", trainer={"workspace": workspace})["metadata"]["uid"]
    plant(home(user), {"project/train.py": b"code"})
    path = f"jobs/{user.name}/first"
    surfer.post(f"{path}/scale", uid=uid, fewest=2, most=2)
    surfer.post(f"{path}/kill", uid=uid)
    eventually(lambda: stored(user, "first").get("status", {}).get("phase") == "Killed")
    page = surfer.get(path)
    assert [page.content(f"{action}-by") for action in ("submitted", "changed", "killed")] == [user.name] * 3
    assert "no snapshot of the code" in page.text
    assert "submitted-by" not in page.content("manifest")

    form = page.fields("/rerun")
    assert "later job of the same name" in surfer.post(f"{path}/rerun", uid="an-earlier-one").text
    assert "no checkpoint to resume from" in surfer.post(f"{path}/rerun", **form, resume="yes").text
    plant(home(user), {f"checkpoints/first-{uid[:8]}/model": b"weights"})
    name = surfer.post(f"{path}/rerun", **form, resume="yes").path.rpartition("/")[2]
    spec = stored(user, name)["spec"]
    assert (spec.keys(), spec["trainer"]["min-instance"]) == ({"trainer", "env"}, 1)
    assert contents(home(user) / "jobs" / name) == {"train.py": b"code"}
    assert contents(home(user) / spec["env"][0]["value"].partition(f"/{user.name}/")[2]) == {
        "model": b"weights"
    }


def test_both_buttons_take_the_code_from_the_snapshot_and_not_from_the_folder(user, surfer):
    plant(home(user), {"code/train.py": b"code"})
    page = surfer.post("submit", yaml=json.dumps(job("kept", kill=True)), folder="code", copy="yes")
    first = stored(user, "kept")
    edited = surfer.post("submit", **surfer.get("submit?like=kept").fields("/submit"))
    for shown in (edited, surfer.post(f"{page.path}/rerun", **page.fields("/rerun"))):
        second = TrainingJob.read(stored(user, shown.path.rpartition("/")[2]))
        assert snapshots.snapshot_of(second.manifest) == snapshots.snapshot_of(first) != ""
        assert second.spec.workspace != first["spec"]["trainer"]["workspace"]
        assert own_folders.own_workspace(second, f"/pfs/main/home/{user.name}")
