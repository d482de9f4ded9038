"""Which pods these nodes can run. One that asks for more fails, rather than run without it."""

from collections.abc import Iterator

from paddle_core.kube.api import Object
from paddle_sandbox.nodes.container_env import field_of

_POD_FIELDS = ("initContainers", "hostNetwork", "hostPID", "hostIPC", "hostAliases", "readinessGates")
_CONTAINER_FIELDS = ("envFrom", "livenessProbe", "readinessProbe", "lifecycle", "volumeDevices", "tty")
_VOLUMES = {"name", "persistentVolumeClaim", "emptyDir", "downwardAPI", "configMap"}


def is_token(volume: Object) -> bool:
    """The API server adds this volume unasked. It is left out, as no pod can reach the API server."""
    return "projected" in volume and volume["name"].startswith("kube-api-access-")


def refusal(pod: Object) -> str | None:
    if found := list(_unsupported(pod)):
        return "The sandbox's nodes do not support " + "; ".join(found) + "."
    return None


def _unsupported(pod: Object) -> Iterator[str]:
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
        if not is_token(volume):
            yield from (f"{kind} volumes" for kind in volume.keys() - _VOLUMES)
        sources += volume.get("downwardAPI", {}).get("items", [])
    for source in sources:
        yield from source.keys() - {"fieldRef", "secretKeyRef", "configMapKeyRef", "path", "mode"}
        if "fieldRef" in source and field_of(pod, "", source["fieldRef"]["fieldPath"]) is None:
            yield f"the fieldRef {source['fieldRef']['fieldPath']}"
