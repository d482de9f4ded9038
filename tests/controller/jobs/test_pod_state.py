"""Reading what a kubelet says of a pod."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_controller.jobs import pod_state
from paddle_core import names

WHEN = "2027-01-15T08:00:00"
STAMP = "[paddlecloud] exit code 1 at 2027-01-15T07:59:59.123456789Z\n"
DISRUPTED = [{"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}]


def read(state=None, deleted=False, **status):
    labels = {names.ROLE_LABEL: "trainer", names.RANK_LABEL: "0"}
    metadata = {"name": "p", "uid": "1", "labels": labels, "creationTimestamp": f"{WHEN}Z"}
    metadata |= {"deletionTimestamp": f"{WHEN}Z"} if deleted else {}
    status |= {"containerStatuses": [{"name": "main", "state": state}]} if state else {}
    return pod_state.read(
        {"metadata": metadata, "spec": {"containers": [{"name": "main"}]}, "status": status}
    )


def ended(code, message="", reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason, "message": message, "finishedAt": f"{WHEN}Z"}}


@pytest.mark.parametrize(
    ("message", "lines", "time"),
    [
        ("a\n\nb\n", "a\nb", WHEN),
        (f"a\n{STAMP}", "a", "2027-01-15T07:59:59.123456789"),
        (f"no newline{STAMP}", "no newline", "2027-01-15T07:59:59.123456789"),
        (f"{STAMP}late stdout\n", "late stdout", "2027-01-15T07:59:59.123456789"),
        ("a\n[paddlecloud] exit code 1 at 2027-01-15T07:59:59.%NZ\n", "a", WHEN),
        ("a\n[paddlecloud] exit code 1 at \n", "a", WHEN),
        ("10%\r100%\r\n\x1b[31mred\x1b[0m\x07\n", "100%\nred", WHEN),
    ],
)
def test_last_lines_are_what_the_user_would_have_seen(message, lines, time):
    ending = read(ended(1, message)).exit
    assert (ending.last_lines, ending.time) == (lines, time)


@given(st.text(), st.integers(1, 30))
def test_last_lines_are_few_and_printable(text, times):
    lines = read(ended(1, f"{text}\n" * times)).exit.last_lines.split("\n")
    assert len(lines) <= 20
    assert all(line.isprintable() for line in lines)


@pytest.mark.parametrize(
    ("pod", "lost", "failed"),
    [
        (read(ended(1), phase="Failed"), "", True),
        (read(ended(0), deleted=True, phase="Succeeded"), "", False),
        (read(ended(143), deleted=True, phase="Failed"), "was deleted", True),
        (read(ended(143), phase="Failed", conditions=DISRUPTED), "was evicted (TerminationByKubelet)", True),
        (read({"running": {}}, phase="Running", conditions=DISRUPTED), "", False),
        (read(phase="Failed", reason="OutOfcpu"), "was refused by its node (OutOfcpu)", False),
        (read(ended(137, reason="ContainerStatusUnknown"), phase="Failed"), "was lost by its node", True),
        (
            read(phase="Failed", reason="Evicted", conditions=DISRUPTED),
            "was stopped by its node (Evicted)",
            False,
        ),
        (read(phase="Failed", reason="Evicted", message='"shm" exceeds the limit'), "", True),
    ],
)
def test_the_clusters_doing_is_told_from_the_jobs_own(pod, lost, failed):
    assert (pod.loss, pod.failed) == (lost, failed)


@pytest.mark.parametrize(
    ("reason", "obstacle"),
    [
        ("ContainerCreating", ""),
        ("ImagePullBackOff", "cannot get its image (ImagePullBackOff)"),
        ("CreateContainerConfigError", "cannot start (CreateContainerConfigError)"),
    ],
)
def test_a_waiting_pod_says_what_is_in_its_way(reason, obstacle):
    assert read({"waiting": {"reason": reason}}).obstacle == obstacle
