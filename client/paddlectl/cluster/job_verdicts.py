"""Turns what the pods of `doctor --job` reported into findings. No I/O."""

from collections.abc import Sequence

from paddle_core.job_status import Reason
from paddle_core.problems import RULE_REASON
from paddlecloud.errors import Error, NotSignedIn, Refused, RefusedWithCauses
from paddlectl.cluster.findings import SETTINGS, Finding, fail, not_checked, ok
from paddlectl.cluster.probe_jobs import NoReport, Report, Reports

JOB, DNS, VOLUME, GPU_CHECK, ISOLATION = "job", "job-dns", "job-volume", "job-gpu", "isolation"

_DNS_FIX = (
    "see the dns check; give the nameserver in a pod's /etc/resolv.conf as PADDLE_DNS, or its pods as"
    f" PADDLE_DNS_NAMESPACE and PADDLE_DNS_PORT, in {SETTINGS}"
)
_SAME_VOLUME = "every node must mount the same shared volume at STORAGE_PATH, writable by UID 10000"
_TOOLS = "give --image an image with python3, perl or busybox"


def describe_refusal(error: Error) -> Finding:
    """Report that a team or a job could not be made. The admin asked for the job, so that is a failure."""
    fix = "see the other checks"
    if isinstance(error, NotSignedIn) or (isinstance(error, Refused) and error.code == 403):
        fix = "give an admin's kubeconfig with --kubeconfig; the policy must let them add teams and run jobs"
    elif isinstance(error, RefusedWithCauses) and any(c.get("reason") == RULE_REASON for c in error.causes):
        fix = "meet the rule with --label or --image, or exempt the doctor's teams as docs/job-rules.md shows"
    elif isinstance(error, Refused) and error.code == 422:
        fix = "the default limits must allow the job, with its --image and each --label"
    return fail(f"not checked: {error.message}", fix)


def judge_stopped_job(error: NoReport) -> dict[str, Finding]:
    if error.status.reason == Reason.DNS_FAILED:
        return {
            JOB: fail("the job could not start, because of DNS", "see the job-dns check"),
            DNS: fail("a pod's name did not resolve to its address", _DNS_FIX),
        }
    if _never_admitted(error):
        return {JOB: fail(error.message, "see the nodes and controller checks, or give a longer --timeout")}
    fix = "check that the nodes can pull --image and mount the shared volume, or give a longer --timeout"
    return {JOB: fail(error.message, fix)}


def judge_stopped_gpu_job(error: NoReport) -> Finding:
    if _never_admitted(error):
        return not_checked(error.message, "try again when a GPU is free and the default quota allows one")
    return fail(error.message, "see the devices and runtime checks, or give a longer --timeout")


def _never_admitted(error: NoReport) -> bool:
    return not error.status.current and not error.status.is_finished


def _find(pods: Sequence[Reports], step: str, answer: str) -> tuple[int, Report] | None:
    """Find the first pod that gave this answer in this step, and return its rank and its report."""
    return next(((rank, pod[step]) for rank, pod in enumerate(pods) if pod[step].answer == answer), None)


def judge_peers(pods: Sequence[Reports]) -> Finding:
    if unable := _find(pods, "peer", "unable"):
        return not_checked(unable[1].detail, _TOOLS)
    if failed := _find(pods, "peer", "no"):
        return fail(
            f"pod {failed[0]} cannot reach the other by its name: {failed[1].detail or 'no answer'}",
            f"the network must carry traffic between pods on any two nodes; for a failed lookup, {_DNS_FIX}",
        )
    return ok("each pod found the other by its name, and connected to it")


def judge_isolation(pods: Sequence[Reports], listener: Reports) -> Finding:
    """Judge the calls to the other tenant's listener, given what that last reported after them.

    An unanswered call counts only if the same pods could call each other, and the listener was still there.
    """
    if reached := _find(pods, "stranger", "yes"):
        return fail(
            f"a pod reached another tenant's pod at {reached[1].detail}",
            "use a network plugin that enforces NetworkPolicy, or turn that on, as with enableNetworkPolicy"
            " in Amazon's VPC CNI; check that no other policy opens tenants' namespaces",
        )
    if unable := _find(pods, "stranger", "unable"):
        return not_checked(unable[1].detail, _TOOLS)
    if _find(pods, "peer", "no"):
        return not_checked("the pods cannot reach even each other", "see the job-dns check")
    if "listener" not in listener or listener["listener"].answer != "yes":
        return not_checked(
            "the other tenant's listener did not answer its own pod", f"try again, or {_TOOLS}"
        )
    return ok("the pods reach each other, and not a live listener in another tenant's pod")


def describe_upload_error(error: Error) -> Finding:
    return fail(f"the proxy cannot write in a new home: {error.message}", "see the storage check")


def judge_volume(pods: Sequence[Reports], unseen: Sequence[int], node_count: int) -> Finding:
    """`unseen` has the ranks of the pods whose files the proxy did not find."""
    faults = {
        "write": "cannot write in its home",
        "read-peer": "does not see the other pod's file",
        "read-proxy": "does not see the file that the proxy wrote",
    }
    for step, fault in faults.items():
        if failed := _find(pods, step, "no"):
            return fail(f"pod {failed[0]} {fault}: {failed[1].detail}", _SAME_VOLUME)
    if unseen:
        return fail(f"the proxy does not see the file of pod {unseen[0]}", _SAME_VOLUME)
    caveat = "" if node_count > 1 else "; both pods ran on one node"
    return ok(f"the two pods and the proxy see each other's files{caveat}")


def judge_gpu(pods: Sequence[Reports], device: str) -> Finding:
    if not (failed := _find(pods, "gpu", "no")):
        return ok(f"a pod got one {device}, and {pods[0]['gpu'].detail}")
    fix = "check the node's driver and device plugin, and that UID 10000 may open the device"
    if device.startswith("nvidia.com/"):
        fix = (
            f"set PADDLE_RUNTIME_CLASS={device}=nvidia in {SETTINGS} if the cluster has that"
            " RuntimeClass; otherwise check the node's driver and NVIDIA's container toolkit"
        )
    return fail(f"a pod was charged one {device} and cannot use it: {failed[1].detail}", fix)
