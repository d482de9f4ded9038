"""Puts a backup into a cluster whose servers may be running. It makes a plan first, and then writes."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from paddle_core import accounts, names, revisions
from paddlecloud.connection import Object
from paddlecloud.errors import Error
from paddlectl.cluster.backup_format import is_kept, key_of, portable
from paddlectl.cluster.findings import join_first
from paddlectl.cluster.kubectl import Cluster

Mode = Literal["careful", "keep-existing", "overwrite"]

_LIVE = f"configmap/{revisions.LIVE}"
_AUTHOR = "(restore)"


@dataclass(frozen=True)
class Plan:
    create: list[Object]
    # These carry the version that was seen, so that a change made since is not lost.
    replace: list[Object]
    # These are revisions, newest first, since a proxy numbers its next item after the highest that it sees.
    history: list[Object]
    # These differ from the backup, and stay as they are.
    kept: list[str]


def read_stored(cluster: Cluster) -> list[Object]:
    if not cluster.find("namespace", names.SYSTEM_NAMESPACE):
        raise Error(f"PaddleCloud is not installed at {cluster.server}; run `kubectl apply -k k8s/` first")
    return list(filter(is_kept, cluster.items("secrets,configmaps", f"--namespace={names.SYSTEM_NAMESPACE}")))


def plan(backup: Sequence[Object], present: Sequence[Object], mode: Mode) -> Plan:
    by_key = {key_of(item): item for item in present}
    # A new installation holds only the policy that its proxy started with, which is nobody's work.
    untouched = all(_is_shipped(item) for item in present if _revision_number(item) or key_of(item) == _LIVE)
    records = [item for item in backup if not _revision_number(item)]
    if not untouched:
        # A cluster's own history is never rewritten. There, the backup's policy becomes the next revision.
        records = [
            _as_next_revision(item, by_key.get(_LIVE)) if key_of(item) == _LIVE else item for item in records
        ]
    create = [item for item in records if key_of(item) not in by_key]
    differing = [
        item for item in records if key_of(item) in by_key and not _is_same(item, by_key[key_of(item)])
    ]
    clashes = [item for item in differing if not (untouched and key_of(item) == _LIVE)]
    in_use = not untouched or any(map(_account_id, present))

    if mode == "careful" and (clashes or (in_use and (create or differing))):
        changes = (("differ", differing), ("are only in the backup", create))
        summary = "; ".join(
            f"these {how}: {join_first(map(key_of, found))}" for how, found in changes if found
        )
        raise Error(
            f"nothing was written, since the cluster is in use and {summary}.\n"
            "--keep-existing adds what is missing, and --overwrite also replaces what differs."
            " Either may bring back an account or a token that was removed on purpose; try it with --dry-run"
        )
    namesakes = [item for item in clashes if _account_id(by_key[key_of(item)]) not in ("", _account_id(item))]
    if mode == "overwrite" and namesakes:
        raise Error(
            f"nothing was written, since other accounts now have these names:"
            f" {join_first(map(key_of, namesakes))}. Remove them first, or leave them with --keep-existing"
        )
    kept = [] if mode == "overwrite" else [key_of(item) for item in clashes]
    replace = [_as_replacement(item, by_key[key_of(item)]) for item in differing if key_of(item) not in kept]
    history = (
        sorted(filter(_revision_number, backup), key=_revision_number, reverse=True) if untouched else []
    )
    return Plan(
        create, replace, [item for item in history if not _is_same(item, by_key.get(key_of(item)))], kept
    )


def execute(cluster: Cluster, planned: Plan) -> None:
    """Write the plan. The policy goes first, so that no token works before the lines that restrict it."""
    _write(cluster, [item for item in (*planned.create, *planned.replace) if key_of(item) == _LIVE])
    _write_history(cluster, planned.history)
    rest = [item for item in (*planned.create, *planned.replace) if key_of(item) != _LIVE]
    _write(cluster, [item for item in rest if "ownerReferences" not in item["metadata"]])
    if owned := [item for item in rest if "ownerReferences" in item["metadata"]]:
        uids = {key_of(item): item["metadata"]["uid"] for item in read_stored(cluster)}
        _write(cluster, [_with_owner_uids(item, uids) for item in owned])


def _write(cluster: Cluster, objects: list[Object]) -> None:
    cluster.write("create", [item for item in objects if "resourceVersion" not in item["metadata"]])
    cluster.write("replace", [item for item in objects if "resourceVersion" in item["metadata"]])


def _write_history(cluster: Cluster, history: list[Object], attempts: int = 3) -> None:
    """Write the revisions, deleting any of the same number, since revisions are immutable.

    This tries again, because a proxy may be recording the restored policy under a low number meanwhile.
    """
    if not history:
        return
    by_key = {key_of(item): item for item in read_stored(cluster)}
    wanted = [item for item in history if not _is_same(item, by_key.get(key_of(item)))]
    try:
        cluster.write("create", [item for item in wanted if key_of(item) not in by_key])
        if taken := [item for item in wanted if key_of(item) in by_key]:
            where = f"--namespace={names.SYSTEM_NAMESPACE}"
            cluster.run("delete", where, "--ignore-not-found", "--wait=false", *map(key_of, taken))
            cluster.write("create", taken)
    except Error:
        if attempts == 1:
            raise
        _write_history(cluster, history, attempts - 1)


def _with_owner_uids(item: Object, uids: dict[str, str]) -> Object:
    """Give each owner its UID in this cluster, or Kubernetes would delete the object at once."""
    owners = [
        owner | {"uid": uids[key]}
        for owner in item["metadata"]["ownerReferences"]
        if (key := f"{owner['kind'].lower()}/{owner['name']}") in uids
    ]
    return item | {"metadata": item["metadata"] | {"ownerReferences": owners}}


def _as_next_revision(saved: Object, live: Object | None) -> Object:
    """Credit the backup's policy to this restore, and not to whoever last changed it before the backup."""
    if live and live.get("data") == saved.get("data"):
        return portable(live)
    if revisions.change_of(saved) is None:
        # This was edited in the cluster. Without a recorded change, a proxy runs the policy's tests on it.
        return saved
    change = revisions.Change(_AUTHOR, int(time.time()), "restore a backup")
    return revisions.with_change(saved, change)


def _as_replacement(item: Object, present: Object) -> Object:
    metadata = item["metadata"] | {"resourceVersion": present["metadata"]["resourceVersion"]}
    # Without the report, the account's requests would be refused until the controller had looked again.
    if report := accounts.report(present):
        metadata["annotations"] = metadata.get("annotations", {}) | {accounts.REPORT: report}
    return item | {"metadata": metadata}


def _is_same(item: Object, present: Object | None) -> bool:
    return present is not None and portable(present) == item


def _revision_number(item: Object) -> int:
    return revisions.number_of(item["metadata"]["name"]) if item["kind"] == "ConfigMap" else 0


def _is_shipped(config_map: Object) -> bool:
    change = revisions.change_of(config_map)
    return change is not None and change.author == revisions.SHIPPED


def _account_id(item: Object) -> str:
    with contextlib.suppress(ValueError):
        return accounts.from_secret(item).id
    return ""
