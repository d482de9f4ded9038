"""A pod's volumes, as folders on the host and bubblewrap's arguments for them."""

import base64
from pathlib import Path

from kubernetes.utils.quantity import parse_quantity

from paddle_core.kube.api import Api, Object
from paddle_sandbox.nodes.container_env import field_of
from paddle_sandbox.nodes.pod_admission import is_token
from paddle_sandbox.nodes.start_errors import NotYetError, StartError

_WAITING = "ContainerCreating"


def publish(path: Path, content: bytes, mode: int = 0o644) -> None:
    """A reader sees the old content or the new, never a part."""
    if path.exists() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name("..new")  # Kubernetes keeps names that begin with two dots for itself.
    draft.write_bytes(content)
    draft.chmod(mode | 0o400)  # The pod's user is the owner here, and on a real node it is not.
    draft.replace(path)


def write_fields(pod: Object, folder: Path) -> None:
    """Brings the downwardAPI volumes up to date."""
    for volume in pod["spec"].get("volumes", []):
        source = volume.get("downwardAPI", {})
        for item in source.get("items", []):
            text = field_of(pod, "", item["fieldRef"]["fieldPath"]) or ""
            mode = item.get("mode", source["defaultMode"])
            publish(folder / volume["name"] / item["path"], text.encode(), mode)


async def mounts(api: Api, pod: Object, folder: Path) -> list[str]:
    volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", [])}
    wanted = pod["spec"]["containers"][0].get("volumeMounts", [])
    namespace = f"/api/v1/namespaces/{pod['metadata']['namespace']}"
    arguments: list[str] = []
    # Outer ones first, or they would cover those inside them.
    for mount in sorted(wanted, key=lambda mount: Path("/", mount["mountPath"])):
        volume, target = volumes[mount["name"]], str(Path("/", mount["mountPath"]))
        if is_token(volume):
            continue
        if volume.get("emptyDir", {}).get("medium") == "Memory":
            if size := int(parse_quantity(volume["emptyDir"].get("sizeLimit", 0))):
                arguments += ["--size", str(size)]
            arguments += ["--perms", "1777", "--tmpfs", target]
            continue
        source, writable = folder / volume["name"], "emptyDir" in volume
        source.mkdir(parents=True, exist_ok=True)
        if claim := volume.get("persistentVolumeClaim"):
            source, writable = await _claimed(api, namespace, claim["claimName"]), not claim.get("readOnly")
        elif "configMap" in volume:
            await _write_config(api, namespace, volume["configMap"], source)
        option = "--bind" if writable and not mount.get("readOnly") else "--ro-bind"
        arguments += [option, str(_inside(source, mount.get("subPath", ""))), target]
    return arguments


def _inside(volume: Path, sub_path: str) -> Path:
    path = (volume / sub_path).resolve()
    if not path.is_relative_to(volume.resolve()):
        raise StartError(f"the subPath {sub_path} leads out of its volume")
    if not path.exists():
        path.mkdir(parents=True)
    return path


async def _claimed(api: Api, namespace: str, name: str) -> Path:
    claim = await api.find(f"{namespace}/persistentvolumeclaims/{name}")
    bound = claim and claim["status"].get("phase") == "Bound" and claim["spec"]["volumeName"]
    volume = bound and await api.find(f"/api/v1/persistentvolumes/{bound}")
    if not volume:
        raise NotYetError(_WAITING, f'persistentvolumeclaim "{name}" is not bound')
    if not (host_path := volume["spec"].get("hostPath")):
        raise StartError(f"the sandbox's nodes mount only hostPath volumes, and {bound} is not one")
    path = Path(host_path["path"])
    if host_path.get("type", "") in ("", "DirectoryOrCreate") and not path.exists():
        path.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        raise NotYetError(_WAITING, f"hostPath type check failed: {path} does not exist")
    return path


async def _write_config(api: Api, namespace: str, source: Object, folder: Path) -> None:
    config = await api.find(f"{namespace}/configmaps/{source['name']}")
    if config is None:
        if source.get("optional"):
            return
        raise NotYetError(_WAITING, f'configmap "{source["name"]}" not found')
    files = {key: text.encode() for key, text in config.get("data", {}).items()}
    files |= {key: base64.b64decode(text) for key, text in config.get("binaryData", {}).items()}
    for item in source.get("items") or [{"key": key, "path": key} for key in files]:
        if item["key"] in files:
            publish(folder / item["path"], files[item["key"]], item.get("mode", source["defaultMode"]))
        elif not source.get("optional"):
            raise NotYetError(_WAITING, f'configmap "{source["name"]}" has no key {item["key"]}')
