"""Builds a job's pods, its Service and its library ConfigMap. No I/O.

A pod can hold only what this module writes, since users supply no pod template.
"""

import base64
from collections.abc import Mapping
from typing import Any

from paddle_controller.base import mounts
from paddle_controller.base.pod_settings import NO_EVICTION_ANNOTATIONS
from paddle_controller.base.settings import Settings
from paddle_controller.jobs import (
    parameter_substitution,
    pod_environment,
    pod_placement,
    requirements,
    resize,
    runtime_library,
    start_script,
    torchrun,
)
from paddle_controller.jobs.observed import Membership
from paddle_controller.jobs.pod_state import JOINED_ANNOTATION, PEERS_ANNOTATION, PSERVER, Member
from paddle_core import job_pods, job_secrets, names, pod_samples
from paddle_core.job_spec import EnvVar, JobSpec

Object = dict[str, Any]

EXTRA_PRIORITY_CLASS = "paddle-extra"

_LIBRARY_FILES, _ZOO_LIBRARY_FILES = (
    {runtime_library.FILE_NAME: base64.b64encode(runtime_library.build_zip(with_zoo=with_zoo)).decode()}
    for with_zoo in (False, True)
)
_PLUGIN_FILES = {torchrun.PLUGIN_FILE_NAME: base64.b64encode(torchrun.build_plugin_zip()).decode()}


def build_pod(
    spec: JobSpec,
    membership: Membership,
    member: Member,
    attempt: int,
    settings: Settings,
    *,
    joins_late: bool = False,
    secret_index: Mapping[str, str] | None = None,
    planned_node: str = "",
) -> Object:
    """`joins_late` says that the attempt has started. `secret_index` is the data of `job_secrets.INDEX`."""
    spec = parameter_substitution.apply(spec)
    role = spec.pserver if member.role == PSERVER else spec.trainer
    name, home = member.pod_name(spec.name), names.home_path(settings.datacenter, spec.namespace)
    metadata = _build_metadata(spec, name)
    metadata["labels"] = {
        **settings.pods.labels,
        **metadata["labels"],
        names.ROLE_LABEL: member.role,
        names.RANK_LABEL: str(member.rank),
        names.ATTEMPT_LABEL: str(attempt),
    }
    metadata["annotations"] = {
        **settings.pods.annotations,
        **({} if spec.fault_tolerant else NO_EVICTION_ANNOTATIONS),
        job_pods.DEFAULT_CONTAINER_ANNOTATION: job_pods.CONTAINER,
    }
    if joins_late:
        metadata["annotations"][JOINED_ANNOTATION] = "true"
    variables = pod_environment.build(spec, membership, member, attempt, settings.datacenter)
    samples = f"{home}/{pod_samples.folder(spec.name, spec.uid)}"
    script = start_script.for_pod(samples, str(member), attempt, role.limits.memory, spec.stall_seconds)
    command = ("/bin/sh", "-c", script, "sh", spec.workspace or home, role.entrypoint)
    storage = mounts.plan(mounts.list_mounts(settings, spec.namespace, spec.mounts))
    container = {
        "name": job_pods.CONTAINER,
        "image": spec.image,
        "command": list(map(_escape_dollars, command)),
        "env": [_build_env_var(variable, secret_index or {}) for variable in variables],
        "resources": {"requests": role.requests.write(), "limits": role.limits.write()},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [
            *storage.volume_mounts,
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
        "terminationGracePeriodSeconds": spec.grace_seconds,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": settings.uid,
            "runAsGroup": settings.uid,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "imagePullSecrets": [{"name": secret} for secret in spec.pull_secrets],
        "nodeSelector": dict(role.placement.selector),
        "tolerations": pod_placement.build_tolerations(role),
        "containers": [container],
        "volumes": [
            *storage.volumes,
            # Data loaders pass batches through /dev/shm. What it holds counts against the pod's memory.
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": role.limits.write()["memory"]}},
            {"name": "start", "downwardAPI": {"items": [peers_file]}},
            {"name": "library", "configMap": {"name": _library_name(spec)}},
        ],
    }
    if runtime_class := settings.pods.runtime_class_for(role.requests.write()):
        pod_spec["runtimeClassName"] = runtime_class
    if planned_node:
        pod_spec |= pod_placement.prefer_node(planned_node)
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
            # A program that speaks only IPv4 then finds its peers on an IPv6-first cluster too.
            "ipFamilyPolicy": "PreferDualStack",
            "publishNotReadyAddresses": True,
            "selector": {names.JOB_LABEL: spec.name},
        },
    }


def build_library(spec: JobSpec, settings: Settings) -> Object:
    """Build the ConfigMap that holds paddle_job and paddle_shards.

    It is created once, so that all of a job's pods run the same code even if the controller is upgraded.
    """
    library = _ZOO_LIBRARY_FILES if runtime_library.ZOO_PACKAGE in spec.trainer.entrypoint else _LIBRARY_FILES
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": _build_metadata(spec, _library_name(spec)),
        "immutable": True,
        "binaryData": library | (_PLUGIN_FILES if spec.regroups else {}),
        "data": requirements.build_library_files(spec, settings),
    }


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


def _build_env_var(variable: EnvVar, secret_index: Mapping[str, str]) -> Object:
    if variable.secret:
        secret, key = secret_reference(variable, secret_index)
        return {"name": variable.name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}
    return {"name": variable.name, "value": _escape_dollars(variable.value)}


def _escape_dollars(text: str) -> str:
    """Keep the kubelet from replacing $(NAME), and from reading $$ as $."""
    return text.replace("$", "$$")
