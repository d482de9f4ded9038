"""Builds a job's pods with their environment, its Service and its library ConfigMap. No I/O.

A pod can hold only what this module writes, since users supply no pod template.
"""

import dataclasses
import json
import math
from collections.abc import Mapping
from importlib import resources
from typing import Any

from paddle_controller.base.settings import Settings
from paddle_controller.jobs import resize
from paddle_controller.jobs.observed import Membership
from paddle_controller.jobs.pod_state import JOINED_ANNOTATION, PEERS_ANNOTATION, PSERVER, TRAINER, Member
from paddle_core import job_folders, job_secrets, launchers, names
from paddle_core.job_spec import EnvVar, JobSpec

Object = dict[str, Any]
Environment = dict[str, object]

EXTRA_PRIORITY_CLASS = "paddle-extra"
_CONTAINER_NAME = "main"
# Kubernetes takes 50 s to call a node unreachable, and by default leaves its pods there for 300 s more.
_NODE_FAULT_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_NODE_FAULT_SECONDS = 10
# NVIDIA's runtime gives a container the GPUs that this names, whatever its quota, so no user may set it.
_VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"
_TORCHRUN_PEER_VARIABLES = ("PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR")

_START_SCRIPT = "\n".join(
    line
    for line in resources.files("paddle_controller.jobs").joinpath("start.sh").read_text().splitlines()
    if line and not line.startswith("#")
)
_SHARDS_SOURCE = resources.files("paddle_shards").joinpath("__init__.py").read_text()


def build_pod(
    spec: JobSpec,
    membership: Membership,
    member: Member,
    attempt: int,
    settings: Settings,
    *,
    joins_late: bool = False,
    secret_index: Mapping[str, str] | None = None,
) -> Object:
    """`joins_late` says that the attempt has started. `secret_index` is the data of `job_secrets.INDEX`."""
    role = spec.pserver if member.role == PSERVER else spec.trainer
    name, home = member.pod_name(spec.name), names.home_path(settings.datacenter, spec.namespace)
    metadata = _build_metadata(spec, name)
    metadata["labels"] |= {
        names.ROLE_LABEL: member.role,
        names.RANK_LABEL: str(member.rank),
        names.ATTEMPT_LABEL: str(attempt),
    }
    if joins_late:
        metadata["annotations"] = {JOINED_ANNOTATION: "true"}
    environment = _build_environment(spec, membership, member, attempt, settings.datacenter)
    variables = {key: EnvVar(key, str(value)) for key, value in environment.items()}
    variables |= {variable.name: variable for variable in spec.env if variable.name != _VISIBLE_DEVICES}
    command = ("/bin/sh", "-c", _START_SCRIPT, "sh", spec.workspace or home, role.entrypoint)
    container = {
        "name": _CONTAINER_NAME,
        "image": spec.image,
        "command": list(map(_escape_dollars, command)),
        "env": [_build_env_var(variable, secret_index or {}) for variable in variables.values()],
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
        # This probe tells the controller when the trainers may start. Only the start deadline limits it.
        probe = {"tcpSocket": {"port": spec.port}, "periodSeconds": 1, "failureThreshold": 2**31 - 1}
        container["startupProbe"] = probe
    peers_file = {"path": "peers", "fieldRef": {"fieldPath": f"metadata.annotations['{PEERS_ANNOTATION}']"}}
    pod_spec = {
        "hostname": name,
        "subdomain": spec.name,
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": settings.uid,
            "runAsGroup": settings.uid,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "imagePullSecrets": [{"name": secret} for secret in spec.pull_secrets],
        "nodeSelector": dict(spec.placement.selector),
        "tolerations": _build_tolerations(spec),
        "containers": [container],
        "volumes": [
            {"name": "home", "persistentVolumeClaim": {"claimName": names.HOME_CLAIM}},
            {"name": "public", "persistentVolumeClaim": {"claimName": names.PUBLIC_CLAIM, "readOnly": True}},
            # Data loaders pass batches through /dev/shm. What it holds counts against the pod's memory.
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": role.limits.write()["memory"]}},
            {"name": "start", "downwardAPI": {"items": [peers_file]}},
            {"name": "library", "configMap": {"name": _library_name(spec)}},
        ],
    }
    if resize.is_extra(spec, membership, member):
        pod_spec["priorityClassName"] = EXTRA_PRIORITY_CLASS
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec}


def build_service(spec: JobSpec) -> Object:
    """Build the headless Service that gives each pod a DNS name, whether or not the pod is ready."""
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": _build_metadata(spec, spec.name),
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": {names.JOB_LABEL: spec.name},
        },
    }


def build_library(spec: JobSpec) -> Object:
    """Build the ConfigMap that holds paddle_shards.

    It is created once, so that all of a job's pods run the same code even if the controller is upgraded.
    """
    metadata, files = _build_metadata(spec, _library_name(spec)), {"paddle_shards.py": _SHARDS_SOURCE}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": True, "data": files}


def secret_reference(variable: EnvVar, secret_index: Mapping[str, str]) -> tuple[str, str]:
    """The name of the Kubernetes Secret and the key that a variable takes its value from."""
    secret = job_secrets.secret_for_key(secret_index, names.JOB_SECRET_PREFIX + variable.secret, variable.key)
    return secret, variable.key


def _library_name(spec: JobSpec) -> str:
    return f"{spec.name}-{spec.uid[:8]}-library"


def _build_metadata(spec: JobSpec, name: str) -> Object:
    owner = {"apiVersion": names.API_VERSION, "kind": names.KIND, "name": spec.name, "uid": spec.uid}
    return {
        "name": name,
        "namespace": spec.namespace,
        "labels": {names.JOB_LABEL: spec.name},
        "ownerReferences": [owner | {"controller": True}],
    }


def _build_tolerations(spec: JobSpec) -> list[Object]:
    """Add a short toleration of each node fault, unless the admin has let the job bring its own."""
    own = spec.placement.tolerations
    brief = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": _NODE_FAULT_SECONDS}
    keys = [key for key in _NODE_FAULT_TAINTS if all(toleration.key != key for toleration in own)]
    return [*map(dataclasses.asdict, own), *({"key": key, **brief} for key in keys)]


def _build_env_var(variable: EnvVar, secret_index: Mapping[str, str]) -> Object:
    if variable.secret:
        secret, key = secret_reference(variable, secret_index)
        return {"name": variable.name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}
    return {"name": variable.name, "value": _escape_dollars(variable.value)}


def _escape_dollars(text: str) -> str:
    """Keep the kubelet from replacing $(NAME), and from reading $$ as $."""
    return text.replace("$", "$$")


# The variables that tell a process who it is and where its peers are.


def _build_environment(
    spec: JobSpec, membership: Membership, member: Member, attempt: int, datacenter: str
) -> Environment:
    role = spec.trainer if member.role == TRAINER else spec.pserver
    home, cores = names.home_path(datacenter, spec.namespace), math.ceil(role.requests.millicores / 1000)
    variables: Environment = {
        # These two are needed because the pods' UID has no entry in the image's passwd file.
        "HOME": home,
        "USER": spec.namespace,
        "PYTHONUNBUFFERED": 1,
        # Libraries would otherwise start a thread for each of the node's cores.
        "OMP_NUM_THREADS": cores,
        "PADDLE_CLOUD_JOB_ID": spec.uid,
        "PADDLE_CLOUD_ROLE": member.role,
        "PADDLE_CLOUD_RANK": member.rank,
        "PADDLE_CLOUD_ATTEMPT": attempt,
        job_folders.CHECKPOINT_VARIABLE: job_folders.default_checkpoint_folder(home, spec.name, spec.uid),
        # PaddleCloud set the rest in 2017, and code from then still reads them.
        "PADDLE_JOB_NAME": spec.name,
        "NAMESPACE": spec.namespace,
        "PADDLE_CLOUD_USERNAME": spec.namespace,
        "PADDLE_CLOUD_CURRENT_DATACENTER": datacenter,
        "TRAINERS": membership.world_size,
        "PSERVERS": membership.pservers,
        "ENTRY": role.entrypoint,
        "TOPOLOGY": "",
        "TRAINER_PACKAGE": spec.workspace or home,
        "PADDLE_INIT_PORT": spec.port,
        "PADDLE_INIT_PORTS_NUM": spec.dense_ports,
        "PADDLE_INIT_PORTS_NUM_FOR_SPARSE": spec.sparse_ports,
        "PADDLE_INIT_NUM_PASSES": spec.passes,
        "PADDLE_INIT_USE_GPU": int(role.requests.gpus > 0),
        "PADDLE_INIT_TRAINER_COUNT": role.requests.gpus or cores,
        "PADDLE_INIT_NUM_GRADIENT_SERVERS": membership.world_size,
        "PADDLE_INIT_TRAINER_ID": member.rank,
        "PADDLE_INIT_PSERVERS": ",".join(map(membership.host, membership.with_role(PSERVER))),
    }
    if not role.requests.gpus:
        # CUDA images set this to "all", which would hand the node's GPUs to a pod that asked for none.
        variables[_VISIBLE_DEVICES] = "void"
    variables |= _FRAMEWORK_VARIABLES[spec.framework](spec, membership, member)
    # A launcher needs its own framework's variables, whatever the job's `framework` says.
    if member.role == TRAINER and (launcher := launchers.find(role.entrypoint)):
        if launcher.is_single_node:
            # With these, torchrun would wait for peers at a rendezvous that only it can reach.
            variables = {
                name: value for name, value in variables.items() if name not in _TORCHRUN_PEER_VARIABLES
            }
        else:
            variables |= _FRAMEWORK_VARIABLES[launcher.framework](spec, membership, member)
    return variables


def _paddle_variables(spec: JobSpec, membership: Membership, member: Member) -> Environment:
    common: Environment = {
        "TRAINING_ROLE": member.role.upper(),
        "PADDLE_TRAINER_ID": member.rank,
        "PADDLE_TRAINERS_NUM": membership.world_size,
        # A pserver finds itself in the list by this value, so it must be the name and not the address.
        "POD_IP": membership.host(member),
        "PADDLE_PORT": spec.port,
    }
    if membership.pservers:
        return common | {
            "PADDLE_PSERVERS_IP_PORT_LIST": ",".join(membership.endpoints(PSERVER, spec.port)),
            # Paddle 3's parameter servers work only with the older program format.
            "FLAGS_enable_pir_api": 0,
        }
    return common | {
        "PADDLE_CURRENT_ENDPOINT": f"{membership.host(member)}:{spec.port}",
        "PADDLE_TRAINER_ENDPOINTS": ",".join(membership.endpoints(TRAINER, spec.port)),
        **({} if spec.trainer.requests.gpus else {"PADDLE_DISTRI_BACKEND": "gloo"}),
    }


def _pytorch_variables(spec: JobSpec, membership: Membership, member: Member) -> Environment:
    master = membership.host(Member(TRAINER, 0))
    return {
        "MASTER_ADDR": master,
        "MASTER_PORT": spec.port,
        "RANK": member.rank,
        "LOCAL_RANK": 0,
        "WORLD_SIZE": membership.world_size,
        # torchrun reads these, and sets the five above again for each process that it starts.
        "PET_MASTER_ADDR": master,
        "PET_MASTER_PORT": spec.port,
        "PET_NNODES": membership.world_size,
        "PET_NODE_RANK": member.rank,
        "PET_NPROC_PER_NODE": spec.trainer.requests.gpus or 1,
    }


def _tensorflow_variables(spec: JobSpec, membership: Membership, member: Member) -> Environment:
    types = {TRAINER: "worker", PSERVER: "ps"}
    cluster = {
        name: membership.endpoints(role, spec.port)
        for role, name in types.items()
        if membership.with_role(role)
    }
    task = {"type": types[member.role], "index": member.rank}
    return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": task}, separators=(",", ":"))}


_FRAMEWORK_VARIABLES = {
    "paddle": _paddle_variables,
    "pytorch": _pytorch_variables,
    "tensorflow": _tensorflow_variables,
}
