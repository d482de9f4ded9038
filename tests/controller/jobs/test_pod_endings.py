"""Why a pod ended, on the real API server. `test_termination.py` has the other cases, in process."""

import re

import pytest

from tests.controller.jobs import kubelet_statuses as kubelet
from tests.controller.jobs.cluster_jobs import PATIENCE, home, submit
from tests.controller.jobs.kubelet_statuses import RUNNING, SIDECAR, crashed, exited, status
from tests.controller.jobs.scripted_node import NAME, PLACEMENT, scripted_node
from tests.support import console_clients, policies
from tests.support.waiting import eventually

T0, T1 = "trainer-0", "trainer-1"
LOG = "the log of main\n"


@pytest.fixture(scope="module")
def node(farm, regular):
    with scripted_node(farm, regular) as scripted:
        yield scripted


def start(node, user, name, trainers=1):
    run = submit(user, name, "true", trainers, **PLACEMENT)
    for rank in range(trainers):
        node.write(run, f"trainer-{rank}", status(RUNNING, sidecar=RUNNING))
    run.shows(phase="Running", trainers=trainers)
    eventually(
        lambda: all(
            "paddlepaddle.org/peers" in pod["metadata"]["annotations"] for pod in run.pods().values()
        ),
        PATIENCE,
    )
    return run


@pytest.mark.parametrize(("state", "phase"), [(exited(0), "Succeeded"), (crashed("oops"), "Failed")])
def test_a_job_ends_and_keeps_its_log_while_a_sidecar_runs_on(node, regular, state, phase):
    run = start(node, regular, phase.lower())
    node.write(run, T0, status(state, sidecar=RUNNING))
    node.finish_deletion(run, T0)
    assert "current" not in run.ends(phase)
    assert (run.pods(), run.kept()) == ({}, LOG)


def test_the_clients_mean_our_container_and_never_the_sidecar(node, regular, farm):
    run = start(node, regular, "meshed")
    assert [one["name"] for one in run.pods()[T0]["spec"]["containers"]] == [SIDECAR, "main"]
    assert regular.kubectl("logs", f"meshed-{T0}").stdout == LOG
    assert LOG in regular.paddlectl("logs", "meshed").stdout
    console = console_clients.signed_in(farm.admin, regular.name)
    assert console.get(f"pods/{regular.namespace}/meshed-{T0}/log?whole=1").source == LOG
    with policies.added(farm.admin, f"p, {regular.name}, {regular.namespace}, pods/exec, create, allow"):
        refused = regular.kubectl("exec", f"meshed-{T0}", "-c", SIDECAR, "--", "true", check=False)
    assert "not one of the job's own containers" in refused.stderr


def test_a_job_that_a_node_refuses_waits_and_is_not_blamed(node, regular):
    run = submit(regular, "refused", "true", **PLACEMENT)
    node.write(run, T0, kubelet.DISK_PRESSURE)
    cause = f"trainer-0 was refused by the node {NAME} (Evicted: Pod was rejected: The node had condition"
    assert cause in eventually(lambda: run.events().get("PodLost"), PATIENCE)
    assert (run.status["phase"], run.status.keys() & {"retries", "lastFailure"}) == ("Pending", set())


def test_an_eviction_restarts_a_default_job(node, regular, farm):
    run = start(node, regular, "evicted")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": f"evicted-{T0}"}}
    assert farm.cluster.request("POST", f"{run.pod_path(T0)}/eviction", eviction).status == 201
    assert "EvictionByEvictionAPI" in run.shows(phase="Restarting")["message"]
    node.finish_deletion(run, T0)
    assert "retries" not in run.shows(attempt=2)


def test_a_shutdown_whose_exit_code_comes_before_its_reason_restarts_a_default_job(node, regular):
    run = start(node, regular, "spot")
    node.write(run, T0, status(exited(143), sidecar=RUNNING))
    eventually(lambda: "failTime" in run.status["current"], PATIENCE)
    node.write(run, T0, kubelet.SHUT_DOWN)
    assert not run.shows(attempt=2).keys() & {"retries", "lastFailure"}
    assert "imminent node shutdown" in run.events()["PodLost"]


def test_a_peer_that_crashed_before_the_shutdown_was_known_is_not_blamed(node, regular):
    run = start(node, regular, "ring", 2)
    node.write(run, T0, status(crashed(), "Failed", sidecar=exited(0)))
    assert run.shows(reason="Stopping")["lastFailure"]["pod"] == f"ring-{T0}"
    eventually(lambda: "deletionTimestamp" in run.pods()[T1]["metadata"], PATIENCE)
    node.write(run, T1, kubelet.SHUT_DOWN)
    node.finish_deletion(run, T1)
    assert not run.shows(attempt=2).keys() & {"retries", "lastFailure"}


def test_a_job_whose_lookups_hang_fails_within_its_start_deadline_and_names_dns(user):
    # This sleep cuts the start script's timer short. The message says how long it would have run.
    programs = {"getent": "exec /bin/sleep 600", "sleep": "exec /bin/sleep 0.5"}
    for name, line in programs.items():
        (home(user) / name).write_text(f"#!/bin/sh\n{line}\n")
        (home(user) / name).chmod(0o755)
    path = [{"name": "PATH", "value": f"/pfs/main/home/{user.namespace}:/usr/bin:/bin"}]
    run = submit(user, "blind", "touch begun", 2, env=path, backoffLimit=3, startDeadlineSeconds=100)
    result = run.ends("Failed")
    assert (result["reason"], result["attempt"], result["trainers"]) == ("DnsFailed", 1, 0)
    cause = re.search(r"DNS: blind-trainer-0.blind did not resolve to \S+ within (\d+) s", result["message"])
    assert 0 < int(cause[1]) <= 90
    assert not (home(user) / "begun").exists()
