"""Reads a pod's spec: whether the nodes support it, and the values of its environment variables."""

import base64
import json
import re
from collections.abc import Iterator, Mapping

from paddle_core.kube.api import Api, Object


class MissingDependencyError(Exception):
    """An object that the pod refers to does not exist yet. The pod waits for it."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class StartError(Exception):
    """The pod's command can never be run."""


HOST_IP = "127.0.0.1"


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Replaces `$$` with `$`, and `$(NAME)` with that variable. An unknown name is left as it is."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda match: "$" if match[1] is None else variables.get(match[1], match[0]),
        text,
    )


def downward_api_field(pod: Object, address: str, path: str) -> str | None:
    """Returns the downward API's value for `path`, or None if these nodes do not support the path."""
    metadata, spec = pod["metadata"], pod["spec"]
    if match := re.fullmatch(r"metadata\.(labels|annotations)(?:\['(.*)'\])?", path):
        values: dict[str, str] = metadata.get(match[1], {})
        if match[2]:
            return values.get(match[2], "")
        return "\n".join(f"{key}={json.dumps(values[key], ensure_ascii=False)}" for key in sorted(values))
    fields: dict[str, str] = {
        **{f"metadata.{name}": metadata[name] for name in ("name", "namespace", "uid")},
        **{f"spec.{name}": spec.get(name, "") for name in ("nodeName", "serviceAccountName")},
        **dict.fromkeys(("status.podIP", "status.podIPs"), address),
        **dict.fromkeys(("status.hostIP", "status.hostIPs"), HOST_IP),
    }
    return fields.get(path)


async def resolve_env(api: Api, pod: Object, address: str) -> dict[str, str]:
    variables: dict[str, str] = {}
    for variable in pod["spec"]["containers"][0].get("env", []):
        source = variable.get("valueFrom")
        value: str | None
        if not source:
            value = expand(variable.get("value", ""), variables)
        elif "fieldRef" in source:
            value = downward_api_field(pod, address, source["fieldRef"]["fieldPath"])
        elif "secretKeyRef" in source:
            value = await _read_key(api, pod, "secret", source["secretKeyRef"])
            value = value and base64.b64decode(value).decode(errors="surrogateescape")
        else:
            value = await _read_key(api, pod, "configmap", source["configMapKeyRef"])
        if value is not None:
            variables[variable["name"]] = value
    return variables


async def _read_key(api: Api, pod: Object, kind: str, reference: Object) -> str | None:
    namespace, name, key = pod["metadata"]["namespace"], reference["name"], reference["key"]
    found = await api.find(f"/api/v1/namespaces/{namespace}/{kind}s/{name}")
    value: str | None = (found or {}).get("data", {}).get(key)
    if value is None and not reference.get("optional"):
        missing = f"couldn't find key {key} in {found['kind']} {namespace}/{name}" if found else None
        raise MissingDependencyError("CreateContainerConfigError", missing or f'{kind} "{name}" not found')
    return value


_POD_FIELDS = ("initContainers", "hostNetwork", "hostPID", "hostIPC", "hostAliases", "readinessGates")
_CONTAINER_FIELDS = ("envFrom", "livenessProbe", "readinessProbe", "lifecycle", "volumeDevices", "tty")
_VOLUMES = {"name", "persistentVolumeClaim", "emptyDir", "downwardAPI", "configMap"}


def is_service_account_token(volume: Object) -> bool:
    """The API server adds this volume to pods. The nodes skip it, because no pod can reach the API server."""
    return "projected" in volume and volume["name"].startswith("kube-api-access-")


def unsupported_message(pod: Object) -> str | None:
    """Names the features that the pod needs and the nodes lack. Such a pod fails instead of running."""
    if found := list(_unsupported_features(pod)):
        return "The sandbox's nodes do not support " + "; ".join(found) + "."
    return None


def _unsupported_features(pod: Object) -> Iterator[str]:
    spec = pod["spec"]
    container, *others = spec["containers"]
    if others:
        yield "more than one container"
    if spec["restartPolicy"] != "Never":
        yield f"restartPolicy {spec['restartPolicy']} (use Never)"
    if not container.get("command"):
        yield "a container without a command (they pull no images)"
    yield from (name for name in _POD_FIELDS if spec.get(name))
    yield from (name for name in _CONTAINER_FIELDS if container.get(name))
    if container.get("securityContext", {}).get("privileged"):
        yield "privileged containers"
    if "startupProbe" in container and "tcpSocket" not in container["startupProbe"]:
        yield "a startupProbe other than tcpSocket"
    if any("subPathExpr" in mount for mount in container.get("volumeMounts", [])):
        yield "subPathExpr"
    sources = [variable["valueFrom"] for variable in container.get("env", []) if "valueFrom" in variable]
    for volume in spec.get("volumes", []):
        if not is_service_account_token(volume):
            yield from (f"{kind} volumes" for kind in volume.keys() - _VOLUMES)
        sources += volume.get("downwardAPI", {}).get("items", [])
    for source in sources:
        yield from source.keys() - {"fieldRef", "secretKeyRef", "configMapKeyRef", "path", "mode"}
        if "fieldRef" in source and downward_api_field(pod, "", source["fieldRef"]["fieldPath"]) is None:
            yield f"the fieldRef {source['fieldRef']['fieldPath']}"
