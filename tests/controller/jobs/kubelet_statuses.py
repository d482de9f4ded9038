"""Pod statuses in the forms that a kubelet writes, after pkg/kubelet in Kubernetes."""

WHEN = "2027-01-15T08:00:00Z"
RUNNING = {"running": {"startedAt": WHEN}}
SIDECAR = "istio-proxy"
SHUTDOWN = "Pod was terminated in response to imminent node shutdown."
LOW_ON_MEMORY = (
    "The node was low on resource: memory. Threshold quantity: 100Mi, available: 9Mi."
    " Container main was using 2Gi, request is 1Gi, has larger consumption of memory. "
)


def exited(code, message="", reason=None):
    reason = reason or ("Error" if code else "Completed")
    return {"terminated": {"exitCode": code, "reason": reason, "message": message, "finishedAt": WHEN}}


def crashed(text="Connection reset by peer", code=1):
    """start.sh adds its record when the user's command has ended by itself."""
    return exited(code, f"{text}\n[paddlecloud] exit code {code} at 2027-01-15T08:00:00.000000001\n")


def status(state, phase="Running", sidecar=None, **fields):
    """Container statuses are sorted by name, which puts the sidecar first."""
    states = ({SIDECAR: sidecar} if sidecar else {}) | {"main": state}
    containers = [
        {"name": name, "image": "i", "state": one, "started": "running" in one, "ready": "running" in one}
        for name, one in states.items()
    ]
    return {"phase": phase, "podIP": "10.9.0.1", "containerStatuses": containers, **fields}


def disruption(reason, message=""):
    return [{"type": "DisruptionTarget", "status": "True", "reason": reason, "message": message}]


def refused(reason, message):
    return {"phase": "Failed", "reason": reason, "message": f"Pod was rejected: {message}"}


def stopped_by_kubelet(reason, message):
    conditions = disruption("TerminationByKubelet", message)
    return status(exited(143), "Failed", reason=reason, message=message, conditions=conditions)


DISK_PRESSURE = refused("Evicted", "The node had condition: [DiskPressure]. ")
SHUT_DOWN = stopped_by_kubelet("Terminated", SHUTDOWN)
# The node controller changes only this one condition.
SILENT = status(
    RUNNING, conditions=[{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": "True"}]
)
