"""What a job's pod is doing, read from its object. No I/O."""

import re
from dataclasses import dataclass

from paddle_controller import node_informer
from paddle_controller.jobs.members import Member
from paddle_controller.scheduler.model import Resources
from paddle_core import job_status, names
from paddle_core.kube.api import Object

# The annotation that start.sh waits for.
PEERS = f"{names.GROUP}/peers"
# Marks a pod that was made after its attempt had begun.
JOINED = f"{names.GROUP}/joined"
EVICTED = "Evicted"

_LAST_LINES = 20
# Not always the last line: stdout and stderr reach the log through separate pipes.
_STAMP = re.compile(r"\[paddlecloud\] exit code \d+ at ?(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9})?.*")
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass(frozen=True)
class Exit:
    code: int
    # The container runtime's word: Completed, Error, OOMKilled, StartError.
    reason: str = ""
    # To the nanosecond where the pod's own last line says so.
    time: str = ""
    last_lines: str = ""


@dataclass(frozen=True)
class Pod:
    name: str
    member: Member
    uid: str = ""
    job_uid: str = ""
    attempt: int = 0
    created: int = 0
    room: Resources = Resources()
    node: str = ""
    address: str = ""
    running: bool = False
    # When its container started.
    started: int = 0
    # It has passed its startup probe, if it has one.
    listening: bool = False
    peers: str = ""
    # When its grace period ends, once it is being deleted.
    deadline: int = 0
    # It holds nothing any more.
    ended: bool = False
    exit: Exit | None = None
    # How the cluster took it away, if it did. That is no fault of the user's code.
    lost: str = ""
    # What keeps it from running.
    obstacle: str = ""
    # While it waits for a Secret or a key: the Secret and key of each of its variables that has one.
    awaited_secrets: frozenset[tuple[str, str]] = frozenset()
    # The node on which kube-scheduler is preempting for it, and whether it has found no such node.
    nominated: str = ""
    stuck: bool = False
    preempted: bool = False
    # It was evicted from a node that has stopped reporting, so nobody will say when it has stopped.
    stranded: bool = False
    joined: bool = False

    @property
    def succeeded(self) -> bool:
        return self.exit is not None and self.exit.code == 0

    @property
    def failed(self) -> bool:
        return self.exit is not None and self.exit.code != 0


def read(item: Object) -> Pod:
    metadata, status = item["metadata"], item.get("status", {})
    labels = metadata["labels"]
    container: Object = next(iter(status.get("containerStatuses", ())), {})
    state = container.get("state", {})
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    ending = _exit(state["terminated"]) if "terminated" in state else None
    lost = "" if ending and ending.code == 0 else _loss(item, conditions, ending)
    if lost and status.get("reason") == EVICTED and "DisruptionTarget" not in conditions:
        # It outgrew a storage limit of its own, and would do so again in every free restart.
        lost, ending = "", Exit(137, EVICTED, ending.time if ending else "", _said(status))
    disruption = conditions.get("DisruptionTarget", {}).get("reason") if lost else ""
    # With no readiness probe, only the node controller calls a started container unready.
    silent = (
        "running" in state
        and container.get("started")
        and conditions.get("Ready", {}).get("status") == "False"
    )
    return Pod(
        name=metadata["name"],
        member=Member(labels.get(names.ROLE_LABEL, ""), _number(labels.get(names.RANK_LABEL, ""))),
        uid=metadata["uid"],
        job_uid=next((owner["uid"] for owner in metadata.get("ownerReferences", ())), ""),
        attempt=_number(labels.get(names.ATTEMPT_LABEL, "")),
        created=job_status.parse_time(metadata["creationTimestamp"]),
        room=node_informer.requests_of(item["spec"]),
        node=item["spec"].get("nodeName", ""),
        address=status.get("podIP", ""),
        running="running" in state,
        started=job_status.parse_time((state.get("running") or state.get("terminated", {})).get("startedAt")),
        listening=bool(container.get("started")),
        peers=metadata.get("annotations", {}).get(PEERS, ""),
        deadline=job_status.parse_time(metadata.get("deletionTimestamp")),
        ended=status.get("phase") in ("Succeeded", "Failed"),
        exit=ending,
        lost=lost,
        obstacle=_obstacle(state.get("waiting", {}), conditions.get("PodScheduled", {})),
        awaited_secrets=_secrets(item["spec"])
        if state.get("waiting", {}).get("reason") == "CreateContainerConfigError"
        else frozenset(),
        nominated=status.get("nominatedNodeName", ""),
        stuck=node_informer.is_stuck(item),
        preempted=disruption == "PreemptionByScheduler",
        stranded=disruption == "DeletionByTaintManager" and bool(silent),
        joined=JOINED in metadata.get("annotations", {}),
    )


def _secrets(spec: Object) -> frozenset[tuple[str, str]]:
    references = (
        one.get("valueFrom", {}).get("secretKeyRef") for one in spec["containers"][0].get("env", ())
    )
    return frozenset((one["name"], one["key"]) for one in references if one)


def _number(text: str) -> int:
    return int(text) if text.isdigit() else -1


def _exit(terminated: Object) -> Exit:
    text, time = terminated.get("message", ""), terminated.get("finishedAt") or ""
    if stamps := _STAMP.findall(text):
        text, time = _STAMP.sub("", text), stamps[-1] or time
    # A progress bar rewrites its line, and only the last state of it was ever seen.
    lines = (line.rstrip().rpartition("\r")[2].expandtabs() for line in _ESCAPE.sub("", text).split("\n"))
    kept = ["".join(filter(str.isprintable, line)) for line in lines if line.strip()][-_LAST_LINES:]
    return Exit(terminated["exitCode"], terminated.get("reason", ""), time.removesuffix("Z"), "\n".join(kept))


def _loss(item: Object, conditions: dict[str, Object], ending: Exit | None) -> str:
    status, disruption = item.get("status", {}), conditions.get("DisruptionTarget", {})
    deleted = "deletionTimestamp" in item["metadata"]
    if status.get("phase") == "Failed" and (status.get("reason") or not ending):
        return f"was stopped by its node ({_said(status)})"
    if disruption.get("status") == "True" and (deleted or status.get("phase") == "Failed"):
        return f"was evicted ({_said(disruption)})"
    if ending and ending.reason in ("ContainerStatusUnknown", "Unknown"):
        return "was lost by its node"
    return "was deleted" if deleted else ""


def _obstacle(waiting: Object, scheduled: Object) -> str:
    if scheduled.get("status") == "False":
        return f"has no node ({_said(scheduled)})"
    if "Image" in waiting.get("reason", ""):
        return f"cannot get its image ({_said(waiting)})"
    if waiting.get("reason", "ContainerCreating") != "ContainerCreating":
        return f"cannot start ({_said(waiting)})"
    return ""


def _said(fields: Object) -> str:
    text = ": ".join(filter(None, (fields.get("reason"), fields.get("message")))) or "no reason was given"
    return " ".join(text.split())[:400].rstrip(".")
