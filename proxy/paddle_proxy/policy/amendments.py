"""Small changes to the policy's files that a form asks for. Comments and layout stay. No I/O."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

from paddle_core import documents, yaml_writer
from paddle_core.problems import InputError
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


def own_quota(text: str, namespace: str) -> dict[str, Any]:
    """The values that replace the default in this namespace, as they are written."""
    entry = (_value(text).get("namespaces") or {}).get(namespace) or {}
    return {key: value for key, value in (entry.get("quota") or {}).items() if value is not None}


def with_quota(text: str, namespace: str, quota: Mapping[str, Any]) -> str:
    """The namespace's entry is written anew, so comments inside that one entry are lost."""
    text = documents.decode(text.encode())
    value = _value(text)
    others = dict(value.get("namespaces") or {})
    entry = {key: part for key, part in (others.pop(namespace, None) or {}).items() if key != "quota"}
    entry |= {"quota": dict(quota)} if quota else {}
    wanted = value | {"namespaces": ({namespace: entry} if entry else {}) | others}
    rest = policy_files.without_namespace(text, namespace)
    if not entry:
        return rest
    if not (heading := re.search(r"^namespaces:[ \t]*(#.*)?$", rest, re.MULTILINE)):
        rest = rest.rstrip("\n") + "\n\nnamespaces:"
    at = heading.end() if heading else len(rest)
    sibling = re.search(r"^( +)[^ #\n]", rest[at:], re.MULTILINE) if others else None
    lines = yaml_writer.dump({namespace: entry}).splitlines()
    block = "".join(f"\n{sibling[1] if sibling else '  '}{line}" for line in lines)
    with contextlib.suppress(InputError):
        if _value(candidate := rest[:at] + block + (rest[at:] or "\n")) == wanted:
            return candidate
    # In a file of another style, its meaning matters more than its comments.
    return yaml_writer.dump(wanted)


def _value(text: str) -> dict[str, Any]:
    return dict(documents.read_yaml(text.encode())[0].value)
