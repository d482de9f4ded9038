"""Faults that other job controllers have shipped. Each test names the report."""

import pytest

from paddle_core import names
from tests.controller.jobs import cluster_jobs
from tests.controller.jobs.cluster_jobs import FOREVER, GATED, gpus, manifest, submit
from tests.support.apis import MERGE, refusal
from tests.support.waiting import eventually

LONGEST = "n" * 50
FILL_SHM = "head -c 80000000 /dev/zero >/dev/shm/batch && stat -f -c %T /dev/shm"


@pytest.fixture(scope="module")
def batch(regular):
    late = f'[ "$PADDLE_CLOUD_RANK" = 0 ] || {{ {GATED}; }}'
    every = [
        submit(regular, LONGEST, "getent hosts $PADDLE_INIT_PSERVERS", 1, 1),
        submit(regular, "retried", 'echo "try $PADDLE_CLOUD_ATTEMPT"; exit 3', backoffLimit=1),
        submit(regular, "cleaned", FOREVER),
        submit(regular, "again", "echo first"),
        submit(regular, "late", late, 2, trainer={"max-instance": 2}),
        submit(regular, "shm", FILL_SHM, asks={"memory": "256Mi"}),
    ]
    return {run.name: run for run in every}


def test_the_longest_name_runs_and_a_longer_or_dotted_one_is_refused_at_submit(batch, regular):
    """kubeflow/trainer#1101, #1745"""
    for name in (LONGEST + "n", "v1.2", "1st"):
        response = regular.request("POST", names.jobs_path(regular.namespace), manifest(name, "true"))
        assert "metadata.name" in refusal(response, 422)
    batch[LONGEST].ends("Succeeded")
    assert f"{LONGEST}-pserver-0" in batch[LONGEST].log()


def test_pservers_stop_when_the_trainers_end(batch, farm):
    """kubeflow/kubeflow#1334"""
    run = batch[LONGEST]
    run.ends("Succeeded")
    assert {name: pod["status"]["phase"] for name, pod in run.pods().items()} == {"trainer-0": "Succeeded"}
    service = f"/api/v1/namespaces/{run.user.namespace}/services/{run.name}"
    eventually(lambda: farm.cluster.request("GET", service).status == 404)
    assert "listening" in run.kept("pserver-0")


def test_deleting_a_running_job_keeps_its_logs(batch):
    """kubeflow/trainer#877"""
    run = batch["cleaned"]
    run.begins()
    run.user.kubectl("delete", "tj", run.name)
    assert run.pods() == {}
    assert run.kept() == "begun\nTerminated\n"


def test_a_name_can_be_used_again_at_once(batch, regular):
    """kubeflow/trainer#1306"""
    first = batch["again"].ends("Succeeded")
    assert regular.request("DELETE", batch["again"].path).status == 200
    batch["again"].vanishes()
    run = submit(regular, "again", "echo second")
    assert run.ends("Succeeded")["logs"] != first["logs"]
    assert run.log() == "second\n"


def test_a_job_does_not_grow_after_its_first_success(batch):
    """kubeflow/trainer#1751"""
    run = batch["late"]
    run.shows(message="Running 1 trainer; 1 succeeded.")
    run.change(trainer={"max-instance": 4})
    run.shows(observedGeneration=2)
    run.go()
    assert run.ends("Succeeded")["attempt"] == 1
    assert set(run.pods()) == {"trainer-0", "trainer-1"}


def test_shared_memory_is_memory_and_holds_more_than_64_mb(batch):
    """meta-pytorch/torchx#428"""
    batch["shm"].ends("Succeeded")
    assert batch["shm"].log() == "tmpfs\n"


@pytest.mark.heavy
def test_retries_are_counted_and_a_finished_job_never_runs_again(batch, farm, regular):
    """kubeflow/trainer#2045, #2981"""
    run = batch["retried"]
    status = run.ends("Failed")
    assert status["message"] == "After 2 tries, trainer-0 exited with code 3: try 2"
    assert (status["retries"], status["attempt"]) == (1, 2)
    assert run.kept(attempt=1).startswith("try 1\n")
    assert farm.cluster.request("DELETE", run.pod_path("trainer-0")).status == 200
    farm.sandbox.start("controller")
    submit(regular, "witness", "true").ends("Succeeded")
    assert (run.status, run.pods()) == (status, {})


def test_a_quota_refusal_is_in_the_status_with_numbers(farm, user):
    """ray-project/kuberay#603"""
    with cluster_jobs.quota(farm, user, 2):
        run = submit(user, "big", "true", 3, asks=gpus(1))
        run.shows(phase="Pending", message="Waiting: needs 3 GPUs; quota is 2.")
        assert "needs 3 GPUs; quota is 2" in user.kubectl("get", "tj").stdout
        assert run.pods() == {}
    run.ends("Succeeded")


def test_two_jobs_never_hold_half_a_quota_each(farm, user):
    """volcano-sh/volcano#1387"""
    with cluster_jobs.quota(farm, user, 3):
        first, second = (submit(user, name, GATED, 2, asks=gpus(1)) for name in ("a", "b"))
        first.begins()
        second.shows(message="Waiting: needs 2 GPUs; quota is 3, with 2 taken.")
        assert (len(first.pods()), second.pods()) == (2, {})
        first.go()
        second.shows(phase="Running", trainers=2)


def test_amounts_are_exact_in_every_spelling(farm, user):
    """skypilot-org/skypilot#5315"""
    with cluster_jobs.limits(farm, user, quota={"cpu": 1.5}):
        over = submit(user, "over", "true", 3, asks={"cpu": "501m"}, suspend=True)
        exact = submit(user, "exact", "true", 3, asks={"cpu": "5e-1", "memory": "0.125Gi"})
        exact.ends("Succeeded")
        over.change(suspend=False)
        over.shows(message="Waiting: needs 1.503 CPUs; quota is 1.5.")
    requests = exact.pods()["trainer-0"]["spec"]["containers"][0]["resources"]["requests"]
    assert requests == {"cpu": "500m", "memory": "128Mi"}


def test_a_bad_image_shows_its_reason_and_fails_at_the_start_deadline(farm, user):
    """kubeflow/trainer#2001"""
    allowed = {"nodeSelectors": ["puppet=*"], "tolerations": ["puppet"]}
    with cluster_jobs.quota(farm, user, 1, **allowed), cluster_jobs.puppet_node(farm) as placement:
        run = submit(user, "typo", "true", image="pyhton", **placement)
        eventually(lambda: run.pods().get("trainer-0", {}).get("spec", {}).get("nodeName") == "puppet")
        path, waiting = run.pod_path("trainer-0"), {"reason": "ErrImagePull", "message": "not found"}
        status = {"containerStatuses": [{"name": "main", "image": "pyhton", "state": {"waiting": waiting}}]}
        assert farm.cluster.request("PATCH", f"{path}/status", {"status": status}, MERGE).status == 200
        cause = "trainer-0 cannot get its image (ErrImagePull: not found)."
        run.shows(reason="Stalled", message=f"Starting: {cause}")
        run.change(startDeadlineSeconds=1)
        eventually(lambda: "deletionTimestamp" in run.pods()["trainer-0"]["metadata"])
        farm.cluster.request("DELETE", path, {"gracePeriodSeconds": 0})
        assert run.ends("Failed")["message"] == f"Not started within 1 s: {cause}"
