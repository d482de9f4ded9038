"""A job's pods and its Service. Only what is written here can be in a pod. No I/O."""

import dataclasses
from collections.abc import Mapping
from importlib import resources

from paddle_controller.jobs import pod_env, resize
from paddle_controller.jobs.members import PSERVER, Member, Membership
from paddle_controller.jobs.pod_state import JOINED, PEERS
from paddle_controller.settings import Settings
from paddle_controller.shared_volume import HOME_CLAIM, PUBLIC_CLAIM
from paddle_core import job_secrets, names
from paddle_core.job_spec import EnvVar, JobSpec
from paddle_core.kube.api import Object

CONTAINER = "main"
EXTRA_CLASS = "paddle-extra"
# Kubernetes takes 50 s to call a node unreachable, and by default leaves its pods for 300 s more.
_NODE_FAULTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_NODE_FAULT_SECONDS = 10

_SCRIPT = "\n".join(
    line
    for line in resources.files("paddle_controller.jobs").joinpath("start.sh").read_text().splitlines()
    if line and not line.startswith("#")
)
_SHARDS = resources.files("paddle_shards").joinpath("__init__.py").read_text()


def library(job: JobSpec) -> Object:
    """Made once, so all of a job's pods run the same code, even across an upgrade of the controller."""
    metadata, files = _metadata(job, _library_name(job)), {"paddle_shards.py": _SHARDS}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": True, "data": files}


def _library_name(job: JobSpec) -> str:
    return f"{job.name}-{job.uid[:8]}-library"


def service(job: JobSpec) -> Object:
    """Gives each pod a DNS name, ready or not."""
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {names.JOB_LABEL: job.name}}
    return {"apiVersion": "v1", "kind": "Service", "metadata": _metadata(job, job.name), "spec": spec}


def pod(
    job: JobSpec,
    membership: Membership,
    member: Member,
    attempt: int,
    settings: Settings,
    *,
    joins: bool = False,
    secret_index: Mapping[str, str] | None = None,
) -> Object:
    role = job.pserver if member.role == PSERVER else job.trainer
    name, home = member.pod_name(job.name), names.home_path(settings.datacenter, job.namespace)
    metadata = _metadata(job, name)
    metadata["labels"] |= {
        names.ROLE_LABEL: member.role,
        names.RANK_LABEL: str(member.rank),
        names.ATTEMPT_LABEL: str(attempt),
    }
    if joins:
        metadata["annotations"] = {JOINED: "true"}
    ours = pod_env.build(job, membership, member, attempt, settings.datacenter)
    variables = {key: EnvVar(key, value) for key, value in ours.items()}
    variables |= {one.name: one for one in job.env if one.name != pod_env.DEVICES}
    container = {
        "name": CONTAINER,
        "image": job.image,
        "command": list(
            map(_literal, ("/bin/sh", "-c", _SCRIPT, "sh", job.workspace or home, role.entrypoint))
        ),
        "env": [_variable(one, secret_index or {}) for one in variables.values()],
        "resources": {"requests": role.requests.write(), "limits": role.limits.write()},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [
            {"name": "home", "mountPath": home},
            {"name": "public", "mountPath": names.public_path(settings.datacenter), "readOnly": True},
            {"name": "shm", "mountPath": "/dev/shm"},
            {"name": "start", "mountPath": "/run/paddle", "readOnly": True},
            {"name": "library", "mountPath": "/run/paddle-library", "readOnly": True},
        ],
    }
    if member.role == PSERVER:
        # Tells the controller when the trainers may start. The job's start deadline is its only limit.
        probe = {"tcpSocket": {"port": job.port}, "periodSeconds": 1, "failureThreshold": 2**31 - 1}
        container["startupProbe"] = probe
    peers = {"path": "peers", "fieldRef": {"fieldPath": f"metadata.annotations['{PEERS}']"}}
    spec = {
        "hostname": name,
        "subdomain": job.name,
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": settings.uid,
            "runAsGroup": settings.uid,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "imagePullSecrets": [{"name": secret} for secret in job.pull_secrets],
        "nodeSelector": dict(job.placement.selector),
        "tolerations": _tolerations(job),
        "containers": [container],
        "volumes": [
            {"name": "home", "persistentVolumeClaim": {"claimName": HOME_CLAIM}},
            {"name": "public", "persistentVolumeClaim": {"claimName": PUBLIC_CLAIM, "readOnly": True}},
            # Data loaders pass batches through it. What it holds counts against the pod's memory.
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": role.limits.write()["memory"]}},
            {"name": "start", "downwardAPI": {"items": [peers]}},
            {"name": "library", "configMap": {"name": _library_name(job)}},
        ],
    }
    if resize.is_extra(job, membership, member):
        spec["priorityClassName"] = EXTRA_CLASS
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _tolerations(job: JobSpec) -> list[Object]:
    """The job's own toleration of an unready node, where the admin allows one, replaces ours."""
    own = job.placement.tolerations
    brief = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": _NODE_FAULT_SECONDS}
    keys = [key for key in _NODE_FAULTS if all(one.key != key for one in own)]
    return [*map(dataclasses.asdict, own), *({"key": key, **brief} for key in keys)]


def _metadata(job: JobSpec, name: str) -> Object:
    owner = {"apiVersion": names.API_VERSION, "kind": names.KIND, "name": job.name, "uid": job.uid}
    return {
        "name": name,
        "namespace": job.namespace,
        "labels": {names.JOB_LABEL: job.name},
        "ownerReferences": [owner | {"controller": True}],
    }


def secret_reference(variable: EnvVar, secret_index: Mapping[str, str]) -> tuple[str, str]:
    return job_secrets.secret_for_key(
        secret_index, names.JOB_SECRET_PREFIX + variable.secret, variable.key
    ), variable.key


def _variable(variable: EnvVar, secret_index: Mapping[str, str]) -> Object:
    if variable.secret:
        secret, key = secret_reference(variable, secret_index)
        reference = {"name": secret, "key": key}
        return {"name": variable.name, "valueFrom": {"secretKeyRef": reference}}
    return {"name": variable.name, "value": _literal(variable.value)}


def _literal(text: str) -> str:
    """The kubelet would replace $(NAME), and read $$ as $."""
    return text.replace("$", "$$")
