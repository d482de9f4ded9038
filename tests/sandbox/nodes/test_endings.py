"""How pods end, and what their status then says."""

import pytest

from tests.support.sandbox_processes import processes_in
from tests.support.waiting import eventually

PATIENT = "echo up; while :; do sleep 0.05; done"


def test_a_failure_is_reported_with_its_code_and_last_lines(pods):
    pods.start("a", "seq 200; exit 3", terminationMessagePolicy="FallbackToLogsOnError")
    pods.start("b", "echo noise; printf why >/dev/termination-log; exit 1")
    end = pods.reaches("a", "terminated")
    assert (end["exitCode"], end["reason"], pods.status("a")["phase"]) == (3, "Error", "Failed")
    assert end["message"].split() == [str(number) for number in range(121, 201)]
    assert end["startedAt"] <= end["finishedAt"]
    assert pods.reaches("b", "terminated")["message"] == "why"


def test_a_crash_gives_128_plus_its_signal_and_a_missing_command_is_a_start_error(pods):
    pods.start("a", "", command=["python", "-c", "import ctypes; ctypes.string_at(0)"])
    pods.start("b", "", command=["no-such-program"])
    assert pods.reaches("a", "terminated")["exitCode"] == 139
    end = pods.reaches("b", "terminated")
    assert (end["exitCode"], end["reason"]) == (128, "StartError")
    assert "no-such-program" in end["message"]


@pytest.mark.parametrize(
    ("spec", "container", "words"),
    [
        ({"restartPolicy": "Always"}, {}, "restartPolicy Always"),
        ({}, {"command": None}, "without a command"),
        ({"volumes": [{"name": "v", "secret": {"secretName": "s"}}]}, {}, "secret volumes"),
    ],
)
def test_a_pod_that_asks_for_too_much_fails_and_says_what(pods, spec, container, words):
    pods.start("a", "true", spec, **container)
    assert words in pods.reaches("a", "terminated")["message"]
    assert (pods.status("a")["phase"], pods.status("a")["reason"]) == ("Failed", "Unsupported")


def test_a_pod_over_its_memory_limit_is_killed_and_its_neighbour_is_not(pods):
    script = "python -c 'import time; x = bytes([1]) * ({} << 20); time.sleep({})'; true"
    limits = {"limits": {"memory": "64Mi"}}
    pods.start("big", script.format(100, 60), resources=limits)
    pods.start("small", script.format(20, 0.5), resources=limits)
    end = pods.reaches("big", "terminated")
    assert (end["exitCode"], end["reason"]) == (137, "OOMKilled")
    assert pods.reaches("small", "terminated")["reason"] == "Completed"


def test_deletion_asks_first_and_kills_after_the_grace_period(pods, farm):
    pods.start("polite", f"trap 'echo bye; exit 0' TERM; {PATIENT}")
    pods.start("stubborn", PATIENT)
    for name, grace in (("polite", 60), ("stubborn", 1)):
        pods.says(name, "up")
        pods.patch(name, finalizers=["example.com/hold"])
        pods.delete(name, grace)
    assert pods.output("polite") == ["up", "bye"]
    assert pods.reaches("stubborn", "terminated")["exitCode"] == 137
    uid = farm.cluster.request("GET", pods.path("polite")).json["metadata"]["uid"]
    for name in ("polite", "stubborn"):
        pods.patch(name, finalizers=None)
    eventually(lambda: not pods.exists("polite") and not pods.exists("stubborn"))
    eventually(lambda: not (farm.sandbox.folder.pods / uid).exists())


def test_forced_deletion_kills_at_once_and_frees_the_name(pods, tmp_path):
    pods.start("a", PATIENT, args=[f"{tmp_path}/"])
    pods.says("a", "up")
    assert processes_in(tmp_path)
    pods.delete("a", 0)
    pods.start("a", "echo second")
    eventually(lambda: not processes_in(tmp_path))
    assert pods.output("a") == ["second"]


@pytest.mark.heavy
def test_a_deadline_or_a_probe_that_never_passes_stops_a_pod(pods):
    script = f"trap 'exit 7' TERM; {PATIENT}"
    pods.start("late", script, {"activeDeadlineSeconds": 1})
    pods.start(
        "deaf", script, startupProbe={"tcpSocket": {"port": 1}, "failureThreshold": 1, "periodSeconds": 1}
    )
    assert pods.reaches("deaf", "terminated")["exitCode"] == 7
    pods.reaches("late", "terminated")
    assert pods.status("late")["reason"] == "DeadlineExceeded"


def test_pods_die_with_their_node_and_never_run_twice(pods, farm, tmp_path):
    pods.start("done", "echo kept")
    pods.start("a", f"setsid sh -c 'sleep 60; :' $0 & {PATIENT}", args=[f"{tmp_path}/"])
    pods.output("done")
    pods.says("a", "up")
    try:
        farm.sandbox.stop("nodes", kill=True)
        eventually(lambda: not processes_in(tmp_path))
    finally:
        farm.sandbox.start("nodes")
    assert pods.reaches("a", "terminated")["exitCode"] == 137
    assert (pods.status("a")["phase"], pods.status("a")["reason"]) == ("Failed", "NodeRestarted")
    assert (pods.log("a"), pods.output("done")) == ("up\n", ["kept"])


def test_a_signal_to_the_process_group_reaches_only_the_pod_itself(pods):
    pods.start("bystander", PATIENT)
    pods.says("bystander", "up")
    pods.start("a", "sleep 60 & sleep 0.1; kill 0; wait $!; echo $?")
    assert pods.output("a")[-1] == "143"
    assert pods.status("bystander")["phase"] == "Running"
