"""Prepares a pod's volumes as folders on the host, and builds bubblewrap's arguments to mount them."""

import base64
from pathlib import Path

from kubernetes.utils.quantity import parse_quantity

from paddle_core.kube.api import Api, Object
from paddle_sandbox.nodes.pod_spec import (
    MissingDependencyError,
    StartError,
    downward_api_field,
    is_service_account_token,
)

_WAITING = "ContainerCreating"


def write_atomically(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Replaces a file so that a reader sees either the old content or the new."""
    if path.exists() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name("..new")  # Kubernetes reserves names that begin with two dots.
    temporary.write_bytes(content)
    # Unlike on a real node, the pod's user owns the file, so the owner needs permission to read it.
    temporary.chmod(mode | 0o400)
    temporary.replace(path)


def write_downward_api(pod: Object, folder: Path) -> None:
    """Brings the downwardAPI volumes up to date."""
    for volume in pod["spec"].get("volumes", []):
        source = volume.get("downwardAPI", {})
        for item in source.get("items", []):
            text = downward_api_field(pod, "", item["fieldRef"]["fieldPath"]) or ""
            mode = item.get("mode", source["defaultMode"])
            write_atomically(folder / volume["name"] / item["path"], text.encode(), mode)


async def mounts(api: Api, pod: Object, folder: Path) -> list[str]:
    volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", [])}
    wanted = pod["spec"]["containers"][0].get("volumeMounts", [])
    namespace = f"/api/v1/namespaces/{pod['metadata']['namespace']}"
    arguments: list[str] = []
    # Outer mounts come first, or they would hide the mounts inside them.
    for mount in sorted(wanted, key=lambda mount: Path("/", mount["mountPath"])):
        volume, target = volumes[mount["name"]], str(Path("/", mount["mountPath"]))
        if is_service_account_token(volume):
            continue
        if volume.get("emptyDir", {}).get("medium") == "Memory":
            if size := int(parse_quantity(volume["emptyDir"].get("sizeLimit", 0))):
                arguments += ["--size", str(size)]
            arguments += ["--perms", "1777", "--tmpfs", target]
            continue
        source, writable = folder / volume["name"], "emptyDir" in volume
        source.mkdir(parents=True, exist_ok=True)
        if claim := volume.get("persistentVolumeClaim"):
            source, writable = (
                await _claim_host_path(api, namespace, claim["claimName"]),
                not claim.get("readOnly"),
            )
        elif "configMap" in volume:
            await _write_config_map(api, namespace, volume["configMap"], source)
        option = "--bind" if writable and not mount.get("readOnly") else "--ro-bind"
        arguments += [option, str(_resolve_sub_path(source, mount.get("subPath", ""))), target]
    return arguments


def _resolve_sub_path(volume: Path, sub_path: str) -> Path:
    path = (volume / sub_path).resolve()
    if not path.is_relative_to(volume.resolve()):
        raise StartError(f"the subPath {sub_path} leads out of its volume")
    if not path.exists():
        path.mkdir(parents=True)
    return path


async def _claim_host_path(api: Api, namespace: str, name: str) -> Path:
    claim = await api.find(f"{namespace}/persistentvolumeclaims/{name}")
    bound = claim and claim["status"].get("phase") == "Bound" and claim["spec"]["volumeName"]
    volume = bound and await api.find(f"/api/v1/persistentvolumes/{bound}")
    if not volume:
        raise MissingDependencyError(_WAITING, f'persistentvolumeclaim "{name}" is not bound')
    if not (host_path := volume["spec"].get("hostPath")):
        raise StartError(f"the sandbox's nodes mount only hostPath volumes, and {bound} is not one")
    path = Path(host_path["path"])
    if host_path.get("type", "") in ("", "DirectoryOrCreate") and not path.exists():
        path.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        raise MissingDependencyError(_WAITING, f"hostPath type check failed: {path} does not exist")
    return path


async def _write_config_map(api: Api, namespace: str, source: Object, folder: Path) -> None:
    config = await api.find(f"{namespace}/configmaps/{source['name']}")
    if config is None:
        if source.get("optional"):
            return
        raise MissingDependencyError(_WAITING, f'configmap "{source["name"]}" not found')
    files = {key: text.encode() for key, text in config.get("data", {}).items()}
    files |= {key: base64.b64decode(text) for key, text in config.get("binaryData", {}).items()}
    for item in source.get("items") or [{"key": key, "path": key} for key in files]:
        if item["key"] in files:
            write_atomically(
                folder / item["path"], files[item["key"]], item.get("mode", source["defaultMode"])
            )
        elif not source.get("optional"):
            raise MissingDependencyError(_WAITING, f'configmap "{source["name"]}" has no key {item["key"]}')
