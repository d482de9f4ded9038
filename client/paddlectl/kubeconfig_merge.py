"""Adding our context to a kubeconfig that holds others. No I/O."""

import itertools
from typing import Any

from paddlectl import settings

Object = dict[str, Any]


def merge(config: Object, ours: Object, taken: frozenset[tuple[str, str]], *, use: bool) -> str:
    """Changes `config`, and returns our context's name in it.

    An entry is overwritten only if nothing but our own earlier context leans on it. `taken` holds the kinds
    and names in the other files of $KUBECONFIG, which ours must neither hide nor be hidden by.
    """
    lists = {kind: config.get(f"{kind}s") or [] for kind in ("cluster", "user", "context")}
    wanted = {kind: ours[f"{kind}s"][0] for kind in lists}
    earlier = next((one for one in lists["context"] if _is_same_account(one, lists, wanted)), None)
    if earlier is None:
        name = _free("context", wanted["context"]["name"], lists, taken)
        lists["context"].append(earlier := wanted["context"] | {"name": name})
        earlier["context"] = earlier["context"] | {"cluster": None, "user": None}
    context = earlier["context"]
    for kind in ("cluster", "user"):
        shared = any(
            one is not earlier and one["context"].get(kind) == context[kind] for one in lists["context"]
        )
        own = _named(lists[kind], context[kind])
        twin = _named(lists[kind], wanted[kind]["name"])
        if own and wanted[kind][kind].items() <= own[kind].items():
            continue
        if own and not shared:
            # The user's own additions stay, such as a proxy-url.
            stale = ("certificate-authority", "certificate-authority-data", "tokenFile")
            own[kind] = {key: value for key, value in own[kind].items() if key not in stale} | wanted[kind][
                kind
            ]
        elif twin == wanted[kind] and (kind, wanted[kind]["name"]) not in taken:
            context[kind] = wanted[kind]["name"]
        else:
            context[kind] = _free(kind, wanted[kind]["name"], lists, taken)
            lists[kind].append(wanted[kind] | {"name": context[kind]})
    config |= {"apiVersion": "v1", "kind": "Config"} | {f"{kind}s": found for kind, found in lists.items()}
    if use:
        config["current-context"] = earlier["name"]
    return str(earlier["name"])


def remove(config: Object, token: str) -> list[str]:
    """Takes out our contexts that hold this token, and what only they use. Returns the contexts' names."""
    holders = [
        one["name"] for one in config.get("users") or () if (one.get("user") or {}).get("token") == token
    ]
    contexts = config.get("contexts") or []
    ours = [
        one for one in contexts if settings.is_ours(one["context"]) and one["context"].get("user") in holders
    ]
    if not ours:
        return []
    config["contexts"] = [one for one in contexts if one not in ours]
    for kind in ("cluster", "user"):
        unused = {one["context"].get(kind) for one in ours} - {
            one["context"].get(kind) for one in config["contexts"]
        }
        config[f"{kind}s"] = [one for one in config.get(f"{kind}s") or () if one["name"] not in unused]
    names = [str(one["name"]) for one in ours]
    if config.get("current-context") in names:
        config["current-context"] = ""
    return names


def names_in(config: Object) -> set[tuple[str, str]]:
    """What it defines, and what its contexts refer to."""
    kinds = ("cluster", "user", "context")
    defined = {(kind, one["name"]) for kind in kinds for one in config.get(f"{kind}s") or ()}
    contexts = [one["context"] for one in config.get("contexts") or ()]
    return defined | {(kind, one[kind]) for kind in kinds for one in contexts if one.get(kind)}


def _is_same_account(entry: Object, lists: dict[str, list[Object]], wanted: Object) -> bool:
    """By its server and its token's owner, since the user may have renamed it."""
    context = entry["context"]
    cluster, user = (_named(lists[kind], context.get(kind)) for kind in ("cluster", "user"))
    return bool(
        settings.is_ours(context)
        and cluster
        and user
        and cluster["cluster"].get("server") == wanted["cluster"]["cluster"]["server"]
        and _owner(user) == _owner(wanted["user"])
    )


def _owner(user: Object) -> str:
    return str((user["user"] or {}).get("token", "")).rpartition(".")[0]


def _named(entries: list[Object], name: str | None) -> Object | None:
    return next((one for one in entries if one["name"] == name), None)


def _free(kind: str, base: str, lists: dict[str, list[Object]], taken: frozenset[tuple[str, str]]) -> str:
    used = taken | names_in({f"{one}s": found for one, found in lists.items()})
    candidates = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
    return next(name for name in candidates if (kind, name) not in used)
