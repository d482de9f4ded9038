"""A container's variables, and their expansion in its command."""

import base64
import json
import re
from collections.abc import Mapping

from paddle_core.kube.api import Api, Object
from paddle_sandbox.nodes.start_errors import NotYetError

HOST_IP = "127.0.0.1"


def expand(text: str, variables: Mapping[str, str]) -> str:
    """`$$` is `$`, and `$(NAME)` is that variable. An unknown name stays as it is written."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda match: "$" if match[1] is None else variables.get(match[1], match[0]),
        text,
    )


def field_of(pod: Object, address: str, path: str) -> str | None:
    """What the downward API gives for `path`, or None for a path that these nodes do not know."""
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


async def resolve(api: Api, pod: Object, address: str) -> dict[str, str]:
    variables: dict[str, str] = {}
    for variable in pod["spec"]["containers"][0].get("env", []):
        source = variable.get("valueFrom")
        value: str | None
        if not source:
            value = expand(variable.get("value", ""), variables)
        elif "fieldRef" in source:
            value = field_of(pod, address, source["fieldRef"]["fieldPath"])
        elif "secretKeyRef" in source:
            value = await _key(api, pod, "secret", source["secretKeyRef"])
            value = value and base64.b64decode(value).decode(errors="surrogateescape")
        else:
            value = await _key(api, pod, "configmap", source["configMapKeyRef"])
        if value is not None:
            variables[variable["name"]] = value
    return variables


async def _key(api: Api, pod: Object, kind: str, reference: Object) -> str | None:
    namespace, name, key = pod["metadata"]["namespace"], reference["name"], reference["key"]
    found = await api.find(f"/api/v1/namespaces/{namespace}/{kind}s/{name}")
    value: str | None = (found or {}).get("data", {}).get(key)
    if value is None and not reference.get("optional"):
        missing = f"couldn't find key {key} in {found['kind']} {namespace}/{name}" if found else None
        raise NotYetError("CreateContainerConfigError", missing or f'{kind} "{name}" not found')
    return value
