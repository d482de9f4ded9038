"""How a job that names a snapshot gets its working folder."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

import paddlecloud
from paddle_controller.jobs import state_machine, working_folders
from paddle_controller.jobs.observed import FolderHold
from paddle_core import names, snapshots
from paddle_core.job_status import Attempt, Phase, Reason, Status
from paddle_core.training_job import TrainingJob
from tests.controller.jobs.observed_jobs import NOW, admitted, make_spec
from tests.support import storage
from tests.support.jobs import job
from tests.support.waiting import eventually

SMALL = {"limits": {"cpu": "100m", "memory": "128Mi"}}


@pytest.fixture(scope="module")
def user(farm):
    return farm.new_user("snapshotter")


@pytest.fixture(scope="module")
def client(user):
    with paddlecloud.Client(kubeconfig=user.kubeconfig) as connected:
        yield connected


@pytest.fixture(scope="module")
def first(client, tmp_path_factory):
    """A job that has overwritten its own code."""
    package = storage.plant(tmp_path_factory.mktemp("package"), {"code.txt": b"as submitted\n"})
    job = client.submit(package, name="first", entry="echo spoiled > code.txt", cpu=0.1, memory="128Mi")
    assert job.wait(60).phase == "Succeeded"
    return job


def create(user, name, snapshot_id, entrypoint="true", folder=None, **spec):
    workspace = f"{names.home_path('main', user.name)}/{folder or f'jobs/{name}'}"
    trainer = {"entrypoint": entrypoint, "workspace": workspace, "resources": SMALL}
    manifest = job(
        name, metadata={"annotations": {snapshots.ANNOTATION: snapshot_id}}, trainer=trainer, **spec
    )
    assert user.request("POST", names.jobs_path(user.name), manifest).status == 201


def test_a_job_gets_no_pods_until_its_folder_is_ready():
    assert state_machine.next_step(admitted(make_spec())).create
    step = state_machine.next_step(admitted(make_spec(), folder_hold=FolderHold()))
    assert step.status.current and not step.create


@pytest.mark.parametrize("exists", [True, False])
async def test_a_folder_that_the_submit_has_made_holds_up_no_step(tmp_path, monkeypatch, exists):
    monkeypatch.setattr(working_folders, "_LOOK_SECONDS", 30)
    (tmp_path / "home/alice/jobs" / ("run" if exists else "other")).mkdir(parents=True)
    metadata = {"namespace": "alice", "uid": "1", "annotations": {snapshots.ANNOTATION: "0" * 64}}
    trainer = {"entrypoint": "true", "workspace": "/pfs/main/home/alice/jobs/run"}
    waiting = TrainingJob.read(job("run", metadata=metadata, trainer=trainer))
    starting = replace(waiting, status=Status(attempt=1, current=Attempt(1, 0, NOW)))
    settings = SimpleNamespace(storage_dir=tmp_path, datacenter="main")
    folders = working_folders.WorkingFolders(settings, lambda _: None)
    await folders.look_before_admission(waiting)
    assert folders.hold(waiting) == folders.hold(starting) == (None if exists else FolderHold())
    # An edit may have changed the workspace, and the folder may be gone by a later attempt.
    assert folders.hold(replace(waiting, generation=2)) == FolderHold()
    assert folders.hold(replace(waiting, status=Status(attempt=1))) == FolderHold()


def test_a_full_disk_sends_the_job_back_to_waiting_and_costs_no_retry():
    hold = FolderHold(Reason.NO_WORKING_FOLDER, "No space left on device", is_temporary=True)
    status = state_machine.next_step(admitted(make_spec(), folder_hold=hold)).status
    assert (status.phase, status.current, status.retries) == (Phase.PENDING, None, 0)
    assert status.not_before > NOW and "No space left" in status.message


def test_a_job_made_by_kubectl_gets_the_submitted_code_when_it_starts_and_keeps_its_files_in_a_retry(
    user, client, first
):
    entrypoint = "echo attempt >> code.txt; test $PADDLE_CLOUD_ATTEMPT = 2"
    create(user, "second", snapshots.snapshot_of(first.manifest), entrypoint, suspend=True, backoffLimit=1)
    second, folder = client.job("second"), storage.home(user) / "jobs" / "second"
    eventually(lambda: second.refresh().phase == "Suspended")
    assert not folder.exists()
    assert second.resume().wait(90).phase == "Succeeded"
    assert storage.contents(folder) == {"code.txt": b"as submitted\nattempt\nattempt\n"}


def test_a_job_whose_snapshot_is_not_stored_fails_and_says_so(user, client):
    create(user, "lost", "0" * 64)
    lost = client.job("lost").wait(60)
    assert (lost.phase, lost.reason) == ("Failed", "SnapshotMissing")
    assert "the snapshot 000000000000 is not stored; submit the package again" in lost.message


def test_a_job_fails_if_a_link_is_on_the_way_to_its_folder(user, client, first, tmp_path):
    (storage.home(user) / "linked").symlink_to(tmp_path)
    create(user, "linked", snapshots.snapshot_of(first.manifest), folder="linked/run")
    linked = client.job("linked").wait(60)
    assert (linked.phase, linked.reason) == ("Failed", "NoWorkingFolder")
    assert list(tmp_path.iterdir()) == []
