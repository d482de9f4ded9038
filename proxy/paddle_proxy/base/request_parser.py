"""Reads a request as the API server would, and refuses whatever the two could read differently."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from paddle_core import names
from paddle_core.problems import quote, suggest
from paddle_proxy.base.calls import DEBUGGING, Call, Needs, Resource, needs_of
from paddle_proxy.base.refusals import Refusal

_SEGMENT = re.compile(r"[A-Za-z0-9_][-A-Za-z0-9_.:@]{0,252}")
_WORD = re.compile(r"[a-z][a-z0-9]{0,62}")
_GROUP = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")
_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_MAX_PARAMETERS = 32
# Each word of an exec's command is one parameter.
_MAX_EXEC_PARAMETERS = 512

_ANY = {"pretty", "timeout", "includeObject"}
_LIST = _ANY | {
    "allowWatchBookmarks", "continue", "fieldSelector", "labelSelector", "limit", "resourceVersion",
    "resourceVersionMatch", "sendInitialEvents", "timeoutSeconds", "watch",
}  # fmt: skip
_WRITE = _ANY | {"dryRun", "fieldManager", "fieldValidation"}
_DELETE = _ANY | {"dryRun", "gracePeriodSeconds", "orphanDependents", "propagationPolicy"}
_PARAMETERS = {
    # kubectl reuses a list's options when it reads one object.
    "get": _LIST,
    "list": _LIST,
    "watch": _LIST,
    "create": _WRITE,
    "update": _WRITE,
    "patch": _WRITE | {"force"},
    "delete": _DELETE,
    "deletecollection": _DELETE | _LIST,
}
_LOG_PARAMETERS = _ANY | {
    "container", "follow", "limitBytes", "previous", "sinceSeconds", "sinceTime", "stream", "tailLines",
    "timestamps",
}  # fmt: skip
_TUNNEL_PARAMETERS = {
    "exec": {"command", "container", "stdin", "stdout", "stderr", "tty", "timeout"},
    "portforward": {"ports", "timeout"},
}
_REPEATED = ("command", "ports")
_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}

NOTHING_HERE = "there is nothing at this path; `kubectl api-resources` lists what is served"

# Subresources that turn the connection into a tunnel, or reach a pod's or a node's own server.
TUNNELS = ("exec", "attach", "portforward", "proxy")


@dataclass(frozen=True)
class Target:
    segments: tuple[str, ...]
    query: Mapping[str, str]
    pairs: Sequence[tuple[str, str]] = ()


def split(target: str) -> Target:
    """Split a target into its segments and query. A repeated parameter's first value counts, as upstream."""
    path, _, query = target.partition("?")
    if not path.startswith("/") or not target.isascii() or "#" in target or _BAD_ESCAPE.search(target):
        raise Refusal(400, "the request's target is not a plain, well-encoded path")
    # The official Python client ends its discovery paths with a slash.
    segments = tuple(unquote(segment) for segment in path.removesuffix("/").split("/")[1:])
    for segment in segments:
        check_segment(segment)
    if ";" in query:
        raise Refusal(400, "a ';' in the query must be written %3B")
    most = _MAX_EXEC_PARAMETERS if path.endswith("/exec") else _MAX_PARAMETERS
    try:
        pairs = parse_qsl(query, keep_blank_values=True, errors="strict", max_num_fields=most)
    except ValueError:
        raise Refusal(400, f"the query must be UTF-8, with at most {most} parameters") from None
    return Target(segments, dict(reversed(pairs)), pairs)


def resource_call(method: str, target: Target) -> Call:
    match target.segments:
        case ["api", version, *rest] if rest:
            group = ""
        case ["apis", group, version, *rest] if rest and _GROUP.fullmatch(group):
            pass
        case _:
            raise Refusal(404, NOTHING_HERE)
    if rest[0] in ("watch", "proxy"):
        raise Refusal(400, f'the path prefix "{rest[0]}" is not served; to watch, add ?watch=true to a list')
    namespace = rest[1] if rest[0] == "namespaces" and len(rest) > 1 else ""
    if namespace and len(rest) > 2 and rest[2] not in ("status", "finalize"):
        rest = rest[2:]
        if rest[0] == "namespaces":
            raise Refusal(400, "a namespace holds no namespaces")
    plural, name, subresource, *extra = (*rest, *[""] * (3 - len(rest)))
    if extra and subresource not in TUNNELS:
        raise Refusal(400, f"the path goes on after the subresource {quote(subresource)}")
    if not all(_WORD.fullmatch(word) for word in (version, plural, subresource or "none")):
        raise Refusal(404, "there is no such resource; `kubectl api-resources` lists what is served")
    if namespace and not names.is_dns_label(namespace):
        raise Refusal(400, f"{quote(namespace)} is not a valid name for a namespace")
    verb = _verb(method, name, target.query)
    resource = Resource(group, plural, subresource)
    if subresource not in TUNNELS:
        reads_log = (verb, subresource) == ("get", "log")
        check_parameters(target.query, _LOG_PARAMETERS if reads_log else _PARAMETERS[verb])
    elif resource in DEBUGGING and verb in ("get", "create"):
        if extra:
            raise Refusal(400, f"the path goes on after the subresource {quote(subresource)}")
        check_parameters(target.query, _TUNNEL_PARAMETERS[subresource])
        single = {key: value for key, value in target.query.items() if key not in _REPEATED}
        repeated = tuple(pair for pair in target.pairs if pair[0] in _REPEATED)
        return Call("create", resource, namespace, name, Needs.RULE, version, single, repeated=repeated)
    # Only a watch goes upstream with this parameter, so the API server cannot read it differently.
    query = {key: value for key, value in target.query.items() if key != "watch"}
    query |= {"watch": "true"} if verb == "watch" else {}
    return Call(verb, resource, namespace, name, needs_of(verb, namespace), version, query)


def check_parameters(query: Iterable[str], known: set[str]) -> None:
    for key in query:
        if key not in known:
            raise Refusal(400, f"the query parameter {quote(key)} is not known here{suggest(key, known)}")


def check_headers(names_sent: Iterable[str], call: Call, *, in_browser: bool = False) -> None:
    """Refuse the headers that would change a request's meaning. Other unknown headers are dropped."""
    may_upgrade = call.verb == "watch" if in_browser else call.resource in DEBUGGING
    for name in map(str.lower, names_sent):
        if name.startswith("impersonate-"):
            raise Refusal(
                403, "impersonation (--as) is not allowed; an admin can use `paddlectl admin policy check`"
            )
        if name == "upgrade" and not may_upgrade:
            raise Refusal(
                403, "connection upgrades are not allowed here; watches and logs stream over plain HTTPS"
            )


def check_segment(segment: str) -> None:
    if not _SEGMENT.fullmatch(segment):
        raise Refusal(400, f"{quote(segment)} cannot be part of a path: it is empty, dots or not a name")


def is_true(value: str | None) -> bool:
    """Read a flag in a query as Kubernetes does: every value but 0 and false is true, even an empty one."""
    return value is not None and value.casefold() not in ("0", "false")


def _verb(method: str, name: str, query: Mapping[str, str]) -> str:
    verb = _VERBS.get(method)
    if verb is None or (verb in ("update", "patch") and not name):
        raise Refusal(405, f"the method {quote(method)} is not served at this path")
    if name:
        return verb
    if verb == "get":
        return "watch" if is_true(query.get("watch")) else "list"
    return "deletecollection" if verb == "delete" else verb
