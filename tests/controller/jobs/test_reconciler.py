"""Jobs from submission to their end. All are submitted together, so that the waits overlap."""

import json

import pytest

from paddle_controller.jobs import log_archive
from paddle_core import names
from tests.controller.jobs import cluster_jobs
from tests.controller.jobs.cluster_jobs import FOREVER, GATED, LISTEN, ClusterJob, home, manifest, submit
from tests.support.apis import MERGE, refusal
from tests.support.waiting import eventually

# Tries each pserver once, as Paddle does.
CALL = """python -S -c '
import os, socket
for peer in os.environ["PADDLE_PSERVERS_IP_PORT_LIST"].split(","):
    socket.create_connection(tuple(peer.split(":")))
    print("reached", peer)'"""
# A pod's name goes when it ends, so each stays until the other has looked.
LOOK_UP = """for one in $(echo $PADDLE_TRAINER_ENDPOINTS | tr , ' '); do getent hosts ${one%:*} || exit; done
touch looked-$PADDLE_CLOUD_RANK; until [ -e looked-0 ] && [ -e looked-1 ]; do sleep 0.1; done"""
DOMINO = """case $PADDLE_CLOUD_RANK in
  2) until [ -e up-0 ] && [ -e up-1 ]; do sleep 0.1; done; echo one; echo 'the cause'; touch fell; exit 7 ;;
  1) touch up-1; sleep 600 ;;
  0) touch up-0; until [ -e fell ]; do sleep 0.1; done; sleep 0.5; echo 'peer is gone'; exit 1 ;;
esac"""
SAVER = """sh -c "trap 'sleep 1; echo saved >checkpoint; exit' TERM; echo begun; sleep 600 & wait"; true"""
LOOK_AROUND = """ls /pfs/main /pfs/main/home; cat ../../public/readme; echo mine >made
touch ../../public/x 2>/dev/null || echo read-only; ls /var/run/secrets 2>/dev/null || echo no-token"""
LITERAL = "$(HOME) $$ 'a' \"b\"\n`c`"


def secret(name):
    return [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": name, "key": "key"}}}]


@pytest.fixture(scope="module")
def batch(farm, regular):
    user = regular
    for name in ("job-secret-wandb", "registry"):
        body = {"metadata": {"name": name}, "stringData": {"key": f"of {name}"}}
        path = f"/api/v1/namespaces/{user.namespace}/secrets"
        assert farm.cluster.request("POST", path, body).status == 201
    (farm.sandbox.folder.storage / "public/readme").write_text("for all\n")
    user.kubectl("apply", "-f", "-", input=manifest("single", "echo $PADDLE_TRAINERS_NUM; pwd"))
    env = [*secret("wandb"), {"name": "TEXT", "value": LITERAL}]
    every = [
        ClusterJob(user, "single"),
        submit(user, "ps", CALL, 2, 2, pserver={"entrypoint": f"sleep 1; {LISTEN}"}),
        submit(user, "collective", LOOK_UP, 2),
        submit(user, "env", 'echo "$KEY"; echo "$TEXT"', env=env),
        submit(user, "prying", 'echo "$KEY"', env=secret("registry"), startDeadlineSeconds=8),
        submit(user, "domino", DOMINO, 3),
        submit(user, "greedy", "python -S -c 'import time; x = b\"x\" * 200_000_000; time.sleep(60)'"),
        submit(user, "quitter", FOREVER, 1, 1, pserver={"entrypoint": "true"}),
        submit(user, "astray", "true", trainer={"workspace": "/pfs/nowhere"}),
        submit(user, "overdue", FOREVER, activeDeadlineSeconds=2),
        submit(user, "brief", "echo brief", ttlSecondsAfterFinished=1),
        submit(user, "around", LOOK_AROUND),
        submit(user, "loud", "head -c 9000000 /dev/zero | tr '\\0' x | fold -w 999; echo; echo end"),
        submit(user, "killed", SAVER),
        submit(user, "paused", FOREVER),
        submit(user, "fragile", FOREVER, fault_tolerant=False),
        submit(user, "tolerant", GATED, 2),
    ]
    return {run.name: run for run in every}


@pytest.mark.smoke
def test_kubectl_waits_for_describes_and_shows_the_log_of_a_single_trainer(batch, regular):
    for condition in ("Succeeded", "Finished"):
        regular.kubectl("wait", f"--for=condition={condition}", "tj/single", "--timeout=45s")
    assert regular.kubectl("logs", "single-trainer-0").stdout == f"1\n/pfs/main/home/{regular.name}\n"
    eventually(lambda: "Succeeded" in batch["single"].events())
    events = regular.kubectl("describe", "tj", "single").stdout.partition("Events:")[2]
    assert "Starting" in events
    assert "The trainer succeeded" in events


def test_trainers_begin_only_once_every_pserver_listens(batch):
    assert batch["ps"].ends("Succeeded")["message"].startswith("All 2 trainers succeeded")
    for member in ("trainer-0", "trainer-1"):
        assert batch["ps"].log(member) == "reached ps-pserver-0.ps:7164\nreached ps-pserver-1.ps:7164\n"


def test_a_collective_jobs_trainers_find_each_other_by_name(batch):
    run = batch["collective"]
    run.ends("Succeeded")
    addresses = [pod["status"]["podIP"] for pod in run.pods().values()]
    assert [line.split()[0] for line in run.log("trainer-1").splitlines()] == addresses


def test_a_job_gets_its_values_as_written_and_its_job_secrets(batch):
    batch["env"].ends("Succeeded")
    assert batch["env"].log() == f"of job-secret-wandb\n{LITERAL}\n"


def test_a_failed_job_names_the_first_pod_to_fail_and_stops_the_rest(batch):
    status = batch["domino"].ends("Failed")
    assert status["message"] == "trainer-2 exited with code 7: the cause"
    failure = {"pod": "domino-trainer-2", "exitCode": 7, "reason": "Error", "lastLines": "one\nthe cause"}
    assert status["lastFailure"] == failure
    assert {pod["status"]["phase"] for pod in batch["domino"].pods().values()} == {"Failed"}


@pytest.mark.parametrize(
    ("name", "reason", "words"),
    [
        ("greedy", "OutOfMemory", "trainer-0 ran out of memory, and was killed at its limit of 128Mi"),
        ("quitter", "PodFailed", "pserver-0 exited before the trainers began"),
        ("astray", "PodFailed", "the workspace /pfs/nowhere is not a folder"),
        ("overdue", "DeadlineExceeded", "Stopped after running for 2 s, its activeDeadlineSeconds."),
        ("prying", "StartDeadlineExceeded", 'secret "job-secret-registry" not found'),
    ],
)
def test_a_failed_job_says_why_and_holds_nothing(batch, name, reason, words):
    status = batch[name].ends("Failed")
    assert words in status["message"]
    assert (status["reason"], status["trainers"], "current" in status) == (reason, 0, False)
    assert {pod["status"]["phase"] for pod in batch[name].pods().values()} <= {"Succeeded", "Failed"}
    eventually(lambda: reason in batch[name].events())


def test_a_job_goes_when_its_time_to_live_is_over_and_leaves_its_log(batch):
    batch["brief"].vanishes()
    assert batch["brief"].kept() == "brief\n"
    eventually(lambda: not batch["brief"].pods(), cluster_jobs.PATIENCE)


def test_a_pod_sees_its_own_home_and_the_public_folder_and_nothing_else(batch, regular):
    batch["around"].ends("Succeeded")
    seen = f"/pfs/main: home public /pfs/main/home: {regular.name} for all read-only no-token"
    assert batch["around"].log().split() == seen.split()
    assert (home(regular) / "made").read_text() == "mine\n"


def test_a_long_log_is_kept_to_its_end(batch):
    batch["loud"].ends("Succeeded")
    kept = batch["loud"].kept()
    assert kept.endswith("x\nend\n")
    assert 2**20 < len(kept) <= log_archive.MAX_POD_BYTES


@pytest.mark.smoke
def test_a_killed_job_may_save_its_work_and_stays_as_history(batch, regular):
    run = batch["killed"]
    run.begins()
    regular.kubectl("patch", "tj", run.name, "--type=merge", "-p", '{"spec": {"kill": true}}')
    assert run.ends("Killed")["logs"].startswith(f"/pfs/main/home/{regular.name}/logs/killed-")
    assert (run.pods(), run.kept()) == ({}, "begun\n")
    assert (home(regular) / "checkpoint").read_text() == "saved\n"


def test_a_running_job_changes_only_while_it_is_suspended(batch, regular):
    run, change = batch["paused"], {"spec": {"trainer": {"entrypoint": "echo anew"}}}
    run.begins()
    result = regular.kubectl("patch", "tj", run.name, "--type=merge", "-p", json.dumps(change), check=False)
    assert "spec.trainer.entrypoint: cannot change while the job is running" in result.stderr
    run.change(suspend=True, activeDeadlineSeconds=600)
    regular.kubectl("wait", "--for=condition=Suspended", "tj/paused")
    assert run.pods() == {}
    run.change(suspend=False, **change["spec"])
    assert "retries" not in run.ends("Succeeded")
    assert (run.kept(attempt=1), run.kept(attempt=2)) == ("begun\nTerminated\n", "anew\n")
    assert "the job has ended" in refusal(
        regular.request("PATCH", run.path, {"spec": {"port": 2000}}, MERGE), 422
    )


@pytest.mark.smoke
def test_a_lost_pod_restarts_a_job_at_no_cost_unless_it_opted_out(batch, farm):
    for run in (batch["fragile"], batch["tolerant"]):
        run.begins()
        assert farm.cluster.request("DELETE", run.pod_path("trainer-0")).status == 200
    message = "trainer-0 was deleted, and the job is not fault_tolerant."
    assert batch["fragile"].ends("Failed")["message"] == message
    batch["tolerant"].begins(attempt=2)
    batch["tolerant"].go()
    assert "retries" not in batch["tolerant"].ends("Succeeded")


@pytest.mark.parametrize("level", ["baseline", "restricted"])
def test_pods_meet_the_pod_security_standards(batch, farm, level):
    batch["collective"].ends("Succeeded")
    spec, namespace = batch["collective"].pods()["trainer-0"]["spec"], f"only-{level}"
    metadata = {"name": namespace, "labels": {"pod-security.kubernetes.io/enforce": level}}
    assert farm.cluster.request("POST", "/api/v1/namespaces", {"metadata": metadata}).status == 201

    def answer(**more):
        pod = {"metadata": {"name": "p"}, "spec": spec | more}
        return farm.cluster.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)

    eventually(lambda: answer().status == 201)
    assert "violates PodSecurity" in answer(hostPID=True).json["message"]


def test_a_log_folder_that_leads_elsewhere_holds_no_job_and_gets_no_file(user, tmp_path):
    (home(user) / "logs").symlink_to(tmp_path)
    run = submit(user, "linked", "echo out")
    assert "logs" not in run.ends("Succeeded")
    assert "cannot be written" in run.events()["LogsNotKept"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "spec", "shown", "words"),
    [
        ("dotted.name", {}, {"phase": "Failed"}, "metadata.name"),
        ("n" * 253, {}, {"phase": "Failed"}, "metadata.name"),
        ("amount", {"asks": {"cpu": {"a": []}}}, {"phase": "Failed"}, "requests.cpu"),
        ("vast", {"asks": {"cpu": "1e9999"}}, {"phase": "Failed"}, "requests.cpu"),
        ("many", {"trainers": 10000}, {"reason": "OverLimits"}, "limit of 64"),
        ("intrusive", {"tolerations": [{"key": "control-plane"}]}, {"reason": "OverLimits"}, "not allowed"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_bad_job_written_past_the_proxy_gets_a_reason_and_no_pod(farm, regular, name, spec, shown, words):
    audit, path = farm.api_audit(), names.jobs_path(regular.namespace)
    assert farm.cluster.request("POST", path, manifest(name, "true", **spec)).status == 201
    assert words in ClusterJob(regular, name).shows(**shown)["message"]
    assert not [pod for pod in cluster_jobs.pods_made(audit, regular) if pod.startswith(name[:20])]


def test_a_job_written_past_the_proxy_gets_no_privilege_and_no_absurd_status(farm, regular):
    extras = {"host_network": True, "volumes": [{"name": "root", "hostPath": {"path": "/"}}]}
    body = manifest("sly", "true", **extras)
    assert farm.cluster.request("POST", names.jobs_path(regular.namespace), body).status == 201
    run = ClusterJob(regular, "sly")
    run.ends("Succeeded")
    spec = run.pods()["trainer-0"]["spec"]
    assert "hostNetwork" not in spec
    assert [volume["name"] for volume in spec["volumes"]] == ["home", "public", "shm", "start", "library"]
    patch = {"status": {"current": {"trainers": 10**9}}}
    assert farm.cluster.request("PATCH", f"{run.path}/status", patch, MERGE).status == 422


def test_a_job_outside_every_tenant_gets_no_pod(farm):
    path = names.jobs_path("default", "stray")
    assert farm.cluster.request("POST", names.jobs_path("default"), manifest("stray", "true")).status == 201
    assert (
        "belongs to no PaddleCloud user"
        in ClusterJob(farm.cluster, "stray").shows(reason="NeverFits")["message"]
    )
    assert farm.cluster.request("DELETE", path).status == 200
