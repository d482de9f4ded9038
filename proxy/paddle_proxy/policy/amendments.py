"""Small changes to the text of the policy's files, which keep the comments. Nothing here does I/O."""

from collections.abc import Mapping
from typing import Any

from paddle_core import documents, schemas, yaml_editor
from paddle_proxy.policy import policy_files, rules
from paddle_proxy.policy.rules import Link


def has_link(text: str, subject: str, role: str, namespace: str) -> bool:
    return (subject, role, namespace) in (
        entry.fields for entry in rules.parse(documents.decode(text.encode()))
    )


def with_link(text: str, subject: str, role: str, namespace: str) -> str:
    text = documents.decode(text.encode())
    if has_link(text, subject, role, namespace):
        return text
    return text.rstrip("\r\n") + f"\ng, {subject}, {role}, {namespace}\n"


def without_link(text: str, subject: str, role: str, namespace: str) -> str:
    text = documents.decode(text.encode())
    links = (entry for entry in rules.parse(text) if isinstance(entry, Link))
    return policy_files.without_lines(
        text, {link.line for link in links if link.fields == (subject, role, namespace)}
    )


def own_limits(text: str, namespace: str) -> dict[str, dict[str, Any]]:
    """Return the namespace's own "quota" and "share", which replace the defaults, as they are written."""
    entry = (_read_value(text).get("namespaces") or {}).get(namespace) or {}
    return {part: dict(schemas.without_nulls(entry.get(part) or {})) for part in ("quota", "share")}


def with_quota(text: str, namespace: str, quota: Mapping[str, Any], part: str = "quota") -> str:
    """Return limits.yaml with `quota` as the namespace's own values of `part`. An empty entry goes."""
    value = _read_value(text)
    namespaces = dict(value.get("namespaces") or {})
    entry = {key: values for key, values in (namespaces.pop(namespace, None) or {}).items() if key != part}
    if quota:
        entry[part] = dict(quota)
    if entry:
        namespaces[namespace] = entry
    if namespaces or value.get("namespaces"):
        value["namespaces"] = namespaces or None
    return yaml_editor.rewrite(text, value)


def _read_value(text: str) -> dict[str, Any]:
    return dict(documents.read_yaml(text.encode())[0].value)
