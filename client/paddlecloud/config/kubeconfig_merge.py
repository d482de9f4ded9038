"""Adds our context to a kubeconfig that holds others, and removes it again. This module does no I/O."""

import itertools
from typing import Any

from paddle_core import kubeconfigs
from paddlecloud.config import settings

Object = dict[str, Any]


def merge(config: Object, ours: Object, taken: frozenset[tuple[str, str]], *, use: bool) -> str:
    """Add our context to `config`, and return its name there.

    An entry is overwritten only if nothing but our own earlier context refers to it. `taken` holds the kinds
    and names in the other files of $KUBECONFIG, which ours must neither hide nor be hidden by.
    """
    lists = {kind: config.get(f"{kind}s") or [] for kind in ("cluster", "user", "context")}
    wanted = {kind: ours[f"{kind}s"][0] for kind in lists}
    earlier = next((entry for entry in lists["context"] if _is_same_account(entry, lists, wanted)), None)
    if earlier is None:
        name = _unused_name("context", wanted["context"]["name"], lists, taken)
        lists["context"].append(earlier := wanted["context"] | {"name": name})
        earlier["context"] = earlier["context"] | {"cluster": None, "user": None}
    context = earlier["context"]
    if not context.get("namespace") and (namespace := wanted["context"]["context"].get("namespace")):
        context["namespace"] = namespace
    for kind in ("cluster", "user"):
        shared = any(
            entry is not earlier and entry["context"].get(kind) == context[kind] for entry in lists["context"]
        )
        own = _find_by_name(lists[kind], context[kind])
        same_name = _find_by_name(lists[kind], wanted[kind]["name"])
        if own and wanted[kind][kind].items() <= own[kind].items():
            continue
        if own and not shared:
            # The user's own additions stay, such as a proxy-url.
            stale = ("certificate-authority", "certificate-authority-data", "tokenFile")
            own[kind] = {key: value for key, value in own[kind].items() if key not in stale} | wanted[kind][
                kind
            ]
        elif same_name == wanted[kind] and (kind, wanted[kind]["name"]) not in taken:
            context[kind] = wanted[kind]["name"]
        else:
            context[kind] = _unused_name(kind, wanted[kind]["name"], lists, taken)
            lists[kind].append(wanted[kind] | {"name": context[kind]})
    config |= {"apiVersion": "v1", "kind": "Config"} | {
        f"{kind}s": entries for kind, entries in lists.items()
    }
    if use:
        config["current-context"] = earlier["name"]
    return str(earlier["name"])


def remove(config: Object, credential: str | tuple[str, str]) -> list[str]:
    """Remove our contexts that have this credential, and what only they use. Return the contexts' names.

    The credential is a token, or the server and the user for which a context runs paddlectl.
    """
    users = ((entry["name"], entry.get("user") or {}) for entry in config.get("users") or ())
    holders = [
        name for name, user in users if credential in (user.get("token"), kubeconfigs.plugin_account(user))
    ]
    contexts = config.get("contexts") or []
    ours = [
        entry
        for entry in contexts
        if settings.is_ours(entry["context"]) and entry["context"].get("user") in holders
    ]
    if not ours:
        return []
    config["contexts"] = [entry for entry in contexts if entry not in ours]
    for kind in ("cluster", "user"):
        unused = {entry["context"].get(kind) for entry in ours} - {
            entry["context"].get(kind) for entry in config["contexts"]
        }
        config[f"{kind}s"] = [entry for entry in config.get(f"{kind}s") or () if entry["name"] not in unused]
    names = [str(entry["name"]) for entry in ours]
    if config.get("current-context") in names:
        config["current-context"] = ""
    return names


def names_in(config: Object) -> set[tuple[str, str]]:
    """Return the kinds and names that a kubeconfig defines, and those that its contexts refer to."""
    kinds = ("cluster", "user", "context")
    defined = {(kind, entry["name"]) for kind in kinds for entry in config.get(f"{kind}s") or ()}
    contexts = [entry["context"] for entry in config.get("contexts") or ()]
    return defined | {(kind, entry[kind]) for kind in kinds for entry in contexts if entry.get(kind)}


def _is_same_account(entry: Object, lists: dict[str, list[Object]], wanted: Object) -> bool:
    """Recognize our earlier context by its server and its token's owner, since it may have been renamed."""
    context = entry["context"]
    cluster, user = (_find_by_name(lists[kind], context.get(kind)) for kind in ("cluster", "user"))
    return bool(
        settings.is_ours(context)
        and cluster
        and user
        and cluster["cluster"].get("server") == wanted["cluster"]["cluster"]["server"]
        and _token_owner(user) == _token_owner(wanted["user"])
    )


def _token_owner(user: Object) -> str | tuple[str, str]:
    entry = user["user"] or {}
    return kubeconfigs.plugin_account(entry) or str(entry.get("token", "")).rpartition(".")[0]


def _find_by_name(entries: list[Object], name: str | None) -> Object | None:
    return next((entry for entry in entries if entry["name"] == name), None)


def _unused_name(
    kind: str, base: str, lists: dict[str, list[Object]], taken: frozenset[tuple[str, str]]
) -> str:
    used = taken | names_in({f"{section}s": entries for section, entries in lists.items()})
    candidates = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
    return next(name for name in candidates if (kind, name) not in used)
