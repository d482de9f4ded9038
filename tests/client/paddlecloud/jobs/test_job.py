"""`Client.submit` and `Job`, on a cluster that runs no pods."""

import threading

import pytest

from paddle_core import names
from paddle_core.training_job import TrainingJob
from paddlecloud import Error, Invalid, NotFound, Refused, TimedOut
from paddlecloud.config import settings
from paddlecloud.connection import Connection
from paddlecloud.jobs import lifecycle
from tests.support.jobs import job


@pytest.fixture(scope="module")
def user(new_user):
    return new_user("sdk")


@pytest.fixture
def client(user, client_of):
    return client_of(user)


def test_each_argument_sets_its_field(client, reports):
    submitted = client.submit(
        name="fields",
        entry="true",
        min_trainers=2,
        max_trainers=3,
        cpu=0.5,
        gpus=1,
        memory="2Gi",
        pservers=1,
        pserver_cpu=2,
        pserver_memory="3Gi",
        framework="tensorflow",
        image="i:1",
        registry="r",
        fault_tolerant=True,
        passes=4,
        env={"LR": "0.1"},
        secrets={"TOKEN": "hub/key"},
    )
    assert submitted.manifest["spec"] == {
        "trainer": {
            "entrypoint": "true",
            "min-instance": 2,
            "max-instance": 3,
            "resources": {"limits": {"cpu": "0.5", "memory": "2Gi", "nvidia.com/gpu": 1}},
        },
        "pserver": {"min-instance": 1, "resources": {"limits": {"cpu": 2, "memory": "3Gi"}}},
        "framework": "tensorflow",
        "image": "i:1",
        "imagePullSecrets": [{"name": "r"}],
        "fault_tolerant": True,
        "passes": 4,
        "env": [
            {"name": "LR", "value": "0.1"},
            {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "key"}}},
        ],
    }
    assert (reports[-1].kind, 'there is no secret "hub"' in reports[-1].message) == ("warning", True)
    assert "fields" in [listed.name for listed in client.jobs()]


def test_a_fault_is_placed_at_its_argument_or_at_its_line(client, tmp_path):
    with pytest.raises(Invalid) as caught:
        client.submit(entry="true", gpus=99)
    assert str(caught.value) == "nothing was submitted\n  gpus: 99 is over this namespace's limit of 8 a pod"

    file = tmp_path / "job.yaml"
    file.write_text(
        f"apiVersion: {names.API_VERSION}\nkind: TrainingJob\nmetadata: {{name: a}}\nspec:\n  imagee: x\n"
    )
    with pytest.raises(Invalid) as caught:
        client.submit(manifest=file, entry="true")
    (problem,) = caught.value.problems
    assert (problem.file, problem.line, problem.column, problem.field) == (str(file), 5, 3, "spec.imagee")
    assert problem.excerpt == "  imagee: x"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "say what to run"),
        ({"package": "no-such-folder", "entry": "true"}, "there is no folder"),
        ({"entry": "true", "secrets": {"A": "hunter2"}}, "secrets: write each value as SECRET/KEY"),
        ({"entry": "true", "env": {"A": ["1"]}}, "env: "),
        ({"entry": "true", "env": {"A": object()}}, "only what JSON can"),
        ({"entry": "true", "trainers": 0}, "trainers: "),
        ({"manifest": {"spec": {1j}}}, "only what JSON can"),
        ({"manifest": {"kind": "Pod"}}, "Pod"),
    ],
)
def test_a_slip_raises_an_error_of_the_sdk(client, arguments, words):
    with pytest.raises(Error, match=words) as caught:
        client.submit(**arguments)
    assert "hunter2" not in str(caught.value)


def test_a_job_is_suspended_scaled_resumed_killed_and_deleted(client, reports):
    submitted = client.submit(name="life", entry="true")
    assert submitted.suspend().phase == "Suspended"
    assert submitted.scale(minimum=2, maximum=4).manifest["spec"]["trainer"]["max-instance"] == 4
    with pytest.raises(Refused, match="life was not scaled"):
        submitted.scale(minimum=5)
    with pytest.raises(TimedOut, match="life has not ended"):
        submitted.wait(timeout=0)
    assert (reports[-1].kind, reports[-1].job, reports[-1].phase) == ("status", "life", "Suspended")
    assert submitted.resume().manifest["spec"]["suspend"] is False
    assert (submitted.kill().phase, client.job("life").wait().finished) == ("Killed", True)
    with pytest.raises(Error, match="has ended"):
        submitted.resume()
    submitted.delete()
    submitted.delete()
    with pytest.raises(NotFound, match="there is no job"):
        client.job("life")


def test_waiting_for_a_job_that_is_deleted_raises_not_found(client):
    waited_for = client.submit(manifest=job("doomed", suspend=True))
    deleter = threading.Thread(target=client.job("doomed").delete)
    deleter.start()
    try:
        phase = waited_for.wait(30).phase
    except NotFound:
        phase = None
    deleter.join()
    assert phase in (None, "Killed")
    with pytest.raises(NotFound):
        waited_for.refresh()


def test_no_change_reaches_a_later_job_of_the_same_name(user, client):
    earlier = client.submit(manifest=job("twice"))
    stale = TrainingJob.read(earlier.manifest | {"spec": {"suspend": True}})
    earlier.delete()
    later = client.submit(manifest=job("twice"))
    changes = [lifecycle.kill, lifecycle.suspend, lifecycle.resume, lifecycle.delete]
    with Connection(settings.load(user.kubeconfig)) as connection:
        for change in [*changes, lambda *arguments: lifecycle.scale(*arguments, 3, 3)]:
            with pytest.raises(Refused, match=r"(?i)uid"):
                change(connection, stale)
    for method in (earlier.kill, earlier.suspend, earlier.resume, lambda: earlier.scale(3)):
        with pytest.raises(NotFound):
            method()
    earlier.delete()
    before = later.manifest["spec"]
    assert later.refresh().manifest["spec"] == before


def test_a_package_that_is_not_in_storage_is_refused(client):
    with pytest.raises(Invalid, match="no such file or folder"):
        client.submit("pfs:nope", name="no-package", entry="true")
    with pytest.raises(NotFound):
        client.job("no-package")


def test_a_negative_tail_is_refused(client):
    with pytest.raises(Error, match="tail must not be negative"):
        client.submit(entry="true").logs(tail=-1)
