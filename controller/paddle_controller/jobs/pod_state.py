"""What a job's pod is doing, read from its object. No I/O."""

import re
from dataclasses import dataclass
from typing import Any

from paddle_controller.scheduler import cluster_objects
from paddle_controller.scheduler.model import Resources
from paddle_core import job_pods, names
from paddle_core.job_status import parse_time

Object = dict[str, Any]

TRAINER = "trainer"
PSERVER = "pserver"

# start.sh waits for this annotation before it runs the user's command. Setting it *releases* the pod.
# Its first line lists the peers, and its second says for how many seconds the pod may look them up.
# In an Elastic job, a third line holds the state that the torchrun plugin reads.
PEERS_ANNOTATION = f"{names.GROUP}/peers"
# This annotation marks a pod that was created after its attempt had started.
JOINED_ANNOTATION = f"{names.GROUP}/joined"
# Values of `Exit.reason`.
EVICTED = "Evicted"
OOM_KILLED = "OOMKilled"

_LAST_LINES = 20
_MAX_DETAIL_LENGTH = 400
# The record of the exit time that start.sh prints. It is not always the log's last line, because stdout and
# stderr reach the log through separate pipes.
_EXIT_RECORD = re.compile(r"\[paddlecloud\] exit code \d+ at ?(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9})?.*")
# start.sh prints this record when it gives up on a peer's name, before the user's command has run.
_DNS_RECORD = re.compile(r"\[paddlecloud\] DNS failure: (\S{1,253} did not resolve to \S{1,64} within \d+ s)")
_START_SCRIPT_FAILED = 125
# The reasons of a container that the kubelet or the runtime cannot find.
_UNKNOWN_EXITS = ("ContainerStatusUnknown", "Unknown")
# The reasons of a waiting container that nothing is wrong with.
_USUAL_WAITS = (None, "ContainerCreating", "PodInitializing")
# A container that is told to stop ends with the code of SIGTERM, or of SIGKILL if it takes too long.
_STOP_CODES = (143, 137)
# A kubelet gives the reason Evicted to a pod that it refuses, one that it evicts to relieve the node, and one
# that has outgrown its own limit. Only the message always tells the last from the others. These words are
# from pkg/kubelet/eviction/helpers.go.
_OWN_STORAGE_LIMIT = re.compile(
    rf"exceeds the (total )?limit|Container {job_pods.CONTAINER} exceeded its local ephemeral storage limit"
)
_TERMINAL_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass(frozen=True, order=True)
class Member:
    """A role and a rank in a job, such as trainer-0. Several pods may be that member, one after another."""

    role: str
    rank: int

    def __str__(self) -> str:
        return f"{self.role}-{self.rank}"

    def pod_name(self, job_name: str) -> str:
        """The name is the same in every attempt, so the API server itself refuses a second copy."""
        return f"{job_name}-{self}"


@dataclass(frozen=True)
class Exit:
    """How a pod's container ended."""

    code: int
    # The container runtime's reason, such as Completed, Error, OOMKilled or StartError.
    reason: str = ""
    # An ISO time without a zone. It has nanoseconds if start.sh recorded it.
    time: str = ""
    last_lines: str = ""
    # Which peer's name did not resolve, if that is why the container ended.
    dns_failure: str = ""
    # A signal from outside stopped the container. The user's command did not end by itself.
    signalled: bool = False


@dataclass(frozen=True)
class PodState:
    """Times are in seconds since the epoch, and 0 means that a time is not set."""

    name: str
    member: Member
    uid: str = ""
    job_uid: str = ""
    attempt: int = 0
    created: int = 0
    requests: Resources = Resources()
    node: str = ""
    ip: str = ""
    running: bool = False
    # When the container started.
    start_time: int = 0
    # The pod has passed its startup probe, if it has one.
    listening: bool = False
    # The peers in the peers annotation; empty until the pod is released.
    peers: str = ""
    # The third line of that annotation.
    job_state: str = ""
    # When the grace period ends, if the pod is being deleted.
    deletion_time: int = 0
    grace_seconds: int = 0
    # The pod's phase is Succeeded or Failed, so it holds no resources.
    ended: bool = False
    exit: Exit | None = None
    # How the cluster took the pod away, such as "was deleted". A loss is not the fault of the user's code.
    loss: str = ""
    # The cluster has stopped the pod or lost touch with it. Deleting a pod, as the controller does, never
    # sets this.
    disruption: str = ""
    # Another container was injected into the pod, and may outlive ours.
    has_sidecar: bool = False
    # What keeps the pod from running, such as "has no node".
    obstacle: str = ""
    # While the pod waits for a Secret or a key, this holds each Secret and key that its variables name.
    awaited_secrets: frozenset[tuple[str, str]] = frozenset()
    # The node on which kube-scheduler is preempting for the pod.
    nominated_node: str = ""
    # kube-scheduler has found no node for the pod, even by preempting.
    unschedulable: bool = False
    preempted: bool = False
    # The pod was evicted from a node that has stopped reporting, so nothing will confirm that it has stopped.
    node_unreachable: bool = False
    # The pod was created after its attempt had started.
    joined: bool = False

    @property
    def succeeded(self) -> bool:
        return self.exit is not None and self.exit.code == 0

    @property
    def failed(self) -> bool:
        return self.exit is not None and self.exit.code != 0

    @property
    def was_refused(self) -> bool:
        """Whether the pod's node ended it before it was released."""
        return self.ended and bool(self.disruption) and not self.peers and not self.deletion_time

    @property
    def lingers(self) -> bool:
        """Whether a sidecar keeps the pod, with all its resources, on its node after our container's end."""
        return self.exit is not None and self.has_sidecar and not self.ended

    @property
    def awaits_reason(self) -> bool:
        """Whether the kubelet may yet say that it stopped the pod. It says so only with the final phase."""
        return self.exit is not None and self.exit.signalled and not self.ended and not self.loss


def read(pod: Object) -> PodState:
    metadata, status = pod["metadata"], pod.get("status", {})
    labels, annotations = metadata["labels"], metadata.get("annotations", {})
    container = job_pods.container_status(pod)
    state = container.get("state", {})
    waiting = state.get("waiting", {})
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    exit_ = _read_exit(state["terminated"]) if "terminated" in state else None
    loss = "" if exit_ and exit_.code == 0 else _describe_loss(pod, conditions, exit_)
    if loss and status.get("reason") == EVICTED and _OWN_STORAGE_LIMIT.search(status.get("message", "")):
        # The pod outgrew its own storage limit. That counts as a crash: a loss is restarted for free, and
        # the pod would be evicted again each time.
        loss, exit_ = "", Exit(137, EVICTED, exit_.time if exit_ else "", _format_detail(status))
    target = conditions.get("DisruptionTarget", {})
    disruption = target.get("reason") if loss and target.get("status") == "True" else ""
    # Only the node controller marks a pod as not ready while its containers are.
    node_is_silent = (
        "running" in state
        and bool(container.get("started"))
        and conditions.get("Ready", {}).get("status") == "False"
        and conditions.get("ContainersReady", {}).get("status") != "False"
        and not pod["spec"].get("readinessGates")
    )
    is_disrupted = bool(loss and (status.get("reason") or disruption))
    awaits_secret = waiting.get("reason") == "CreateContainerConfigError"
    return PodState(
        name=metadata["name"],
        member=Member(labels.get(names.ROLE_LABEL, ""), _parse_number(labels.get(names.RANK_LABEL, ""))),
        uid=metadata["uid"],
        job_uid=next((owner["uid"] for owner in metadata.get("ownerReferences", ())), ""),
        attempt=_parse_number(labels.get(names.ATTEMPT_LABEL, "")),
        created=parse_time(metadata["creationTimestamp"]),
        requests=cluster_objects.pod_requests(pod["spec"]),
        node=pod["spec"].get("nodeName", ""),
        ip=status.get("podIP", ""),
        running="running" in state,
        start_time=parse_time((state.get("running") or state.get("terminated", {})).get("startedAt")),
        listening=bool(container.get("started")),
        peers=annotations.get(PEERS_ANNOTATION, "").partition("\n")[0],
        job_state="".join(annotations.get(PEERS_ANNOTATION, "").split("\n")[2:]),
        deletion_time=parse_time(metadata.get("deletionTimestamp")),
        grace_seconds=pod["spec"].get("terminationGracePeriodSeconds", 0),
        ended=status.get("phase") in ("Succeeded", "Failed"),
        exit=exit_,
        loss=loss,
        disruption=loss if is_disrupted else "is on a node that stopped reporting" if node_is_silent else "",
        has_sidecar=any(other is not container for other in status.get("containerStatuses", ())),
        obstacle=_describe_obstacle(waiting, conditions.get("PodScheduled", {})) or _describe_init(status),
        awaited_secrets=_read_secret_references(pod) if awaits_secret else frozenset(),
        nominated_node=status.get("nominatedNodeName", ""),
        unschedulable=cluster_objects.is_unschedulable(pod),
        preempted=disruption == "PreemptionByScheduler",
        node_unreachable=disruption == "DeletionByTaintManager" and node_is_silent,
        joined=JOINED_ANNOTATION in annotations,
    )


def format_release(peers: str, lookup_seconds: int, job_state: str = "") -> str:
    """Build the value of the peers annotation."""
    return f"{peers}\n{lookup_seconds}" + (f"\n{job_state}" if job_state else "")


def _read_secret_references(pod: Object) -> frozenset[tuple[str, str]]:
    variables = job_pods.container_spec(pod).get("env", ())
    references = (variable.get("valueFrom", {}).get("secretKeyRef") for variable in variables)
    return frozenset((reference["name"], reference["key"]) for reference in references if reference)


def _parse_number(label: str) -> int:
    return int(label) if label.isdigit() else -1


def _read_exit(terminated: Object) -> Exit:
    text, time = terminated.get("message", ""), terminated.get("finishedAt") or ""
    if recorded_times := _EXIT_RECORD.findall(text):
        text, time = _EXIT_RECORD.sub("", text), recorded_times[-1] or time
    # A progress bar rewrites its line after each carriage return, so only the last version is kept.
    text = _TERMINAL_ESCAPE.sub("", text)
    lines = (line.rstrip().rpartition("\r")[2].expandtabs() for line in text.split("\n"))
    printable = ["".join(filter(str.isprintable, line)) for line in lines if line.strip()]
    last_lines = "\n".join(printable[-_LAST_LINES:])
    code, reason = terminated["exitCode"], terminated.get("reason", "")
    dns_record = _DNS_RECORD.search(text) if code == _START_SCRIPT_FAILED else None
    return Exit(
        code,
        reason,
        time.removesuffix("Z"),
        last_lines,
        dns_failure=dns_record[1] if dns_record else "",
        # start.sh records an exit only if it was not told to stop.
        signalled=code in _STOP_CODES and reason != OOM_KILLED and not recorded_times,
    )


def _describe_loss(pod: Object, conditions: dict[str, Object], exit_: Exit | None) -> str:
    status, disruption = pod.get("status", {}), conditions.get("DisruptionTarget", {})
    is_deleted = "deletionTimestamp" in pod["metadata"]
    if status.get("phase") == "Failed" and (status.get("reason") or not exit_):
        if not status.get("reason") and not is_deleted and (init_fault := _describe_init(status)):
            return init_fault
        was_started = PEERS_ANNOTATION in pod["metadata"].get("annotations", {}) or disruption
        action = "stopped" if was_started or (exit_ and exit_.reason not in _UNKNOWN_EXITS) else "refused"
        node = f"the node {pod['spec']['nodeName']}" if pod["spec"].get("nodeName") else "its node"
        return f"was {action} by {node} ({_format_detail(status)})"
    if disruption.get("status") == "True" and (is_deleted or status.get("phase") == "Failed"):
        return f"was evicted ({_format_detail(disruption)})"
    if exit_ and exit_.reason in _UNKNOWN_EXITS:
        return "was lost by its node"
    return "was deleted" if is_deleted else ""


def _describe_obstacle(waiting: Object, scheduled: Object) -> str:
    if scheduled.get("status") == "False":
        return f"has no node ({_format_detail(scheduled)})"
    if "Image" in waiting.get("reason", ""):
        return f"cannot get its image ({_format_detail(waiting)})"
    if waiting.get("reason") not in _USUAL_WAITS:
        return f"cannot start ({_format_detail(waiting)})"
    return ""


def _describe_init(status: Object) -> str:
    """Name an init container that has failed or cannot start. Only the cluster can have added it."""
    for container in status.get("initContainerStatuses", ()):
        state = container.get("state", {})
        waiting, terminated = state.get("waiting", {}), state.get("terminated", {})
        if terminated.get("exitCode") or waiting.get("reason") not in _USUAL_WAITS:
            detail = _format_detail(terminated or waiting)
            return f"is held up by {container['name']}, a container that the cluster added ({detail})"
    return ""


def _format_detail(fields: Object) -> str:
    """Put the `reason` and the `message` that Kubernetes gave on one line."""
    text = ": ".join(filter(None, (fields.get("reason"), fields.get("message")))) or "no reason was given"
    return " ".join(text.split())[:_MAX_DETAIL_LENGTH].rstrip(".")
