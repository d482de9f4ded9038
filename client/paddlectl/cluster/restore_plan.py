"""Putting a backup into a cluster, whose servers may be running: first a plan, then its writes."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from paddle_core import accounts, names, revisions
from paddlectl.cluster.backup_format import is_kept, key_of, portable
from paddlectl.cluster.findings import some
from paddlectl.cluster.kubectl import Cluster
from paddlectl.errors import Failure
from paddlectl.http_client import Object

Mode = Literal["careful", "keep-existing", "overwrite"]

_LIVE = f"configmap/{revisions.LIVE}"


@dataclass(frozen=True)
class Plan:
    create: list[Object]
    # With the version that was seen, so that a change made since is not lost.
    replace: list[Object]
    # Revisions, newest first: a proxy numbers its next one after the highest that it sees.
    history: list[Object]
    # They differ from the backup, and stay as they are.
    kept: list[str]


def stored(cluster: Cluster) -> list[Object]:
    if not cluster.find("namespace", names.SYSTEM_NAMESPACE):
        raise Failure(f"PaddleCloud is not installed at {cluster.server}; run `kubectl apply -k k8s/` first")
    return list(filter(is_kept, cluster.items("secrets,configmaps", f"--namespace={names.SYSTEM_NAMESPACE}")))


def plan(backup: Sequence[Object], present: Sequence[Object], mode: Mode) -> Plan:
    there = {key_of(one): one for one in present}
    # A new installation holds only the policy that its proxy started with, which is nobody's work.
    untouched = all(_is_shipped(one) for one in present if _number(one) or key_of(one) == _LIVE)
    records = [one for one in backup if not _number(one)]
    create = [one for one in records if key_of(one) not in there]
    differing = [one for one in records if key_of(one) in there and not _same(one, there[key_of(one)])]
    clashes = [one for one in differing if not (untouched and key_of(one) == _LIVE)]
    in_use = not untouched or any(map(_account_id, present))

    if mode == "careful" and (clashes or (in_use and (create or differing))):
        changes = (("differ", differing), ("are only in the backup", create))
        said = "; ".join(f"these {how}: {some(map(key_of, found))}" for how, found in changes if found)
        raise Failure(
            f"nothing was written, since the cluster is in use and {said}.\n"
            "--keep-existing adds what is missing, and --overwrite also replaces what differs."
            " Either may bring back an account or a token that was removed on purpose; try it with --dry-run"
        )
    namesakes = [one for one in clashes if _account_id(there[key_of(one)]) not in ("", _account_id(one))]
    if mode == "overwrite" and namesakes:
        raise Failure(
            f"nothing was written, since other accounts now have these names: {some(map(key_of, namesakes))}."
            " Remove them first, or leave them with --keep-existing"
        )
    kept = [] if mode == "overwrite" else [key_of(one) for one in clashes]
    replace = [_over(one, there[key_of(one)]) for one in differing if key_of(one) not in kept]
    # A cluster's own history is never rewritten. There, the backup's policy becomes the next revision.
    history = sorted(filter(_number, backup), key=_number, reverse=True) if untouched else []
    return Plan(create, replace, [one for one in history if not _same(one, there.get(key_of(one)))], kept)


def carry_out(cluster: Cluster, chosen: Plan) -> None:
    """The policy goes first, so that no token works before the lines that hold it back."""
    _write(cluster, [one for one in (*chosen.create, *chosen.replace) if key_of(one) == _LIVE])
    _write_history(cluster, chosen.history)
    rest = [one for one in (*chosen.create, *chosen.replace) if key_of(one) != _LIVE]
    _write(cluster, [one for one in rest if "ownerReferences" not in one["metadata"]])
    if owned := [one for one in rest if "ownerReferences" in one["metadata"]]:
        uids = {key_of(one): one["metadata"]["uid"] for one in stored(cluster)}
        _write(cluster, [_adopted(one, uids) for one in owned])


def _write(cluster: Cluster, objects: list[Object]) -> None:
    cluster.write("create", [one for one in objects if "resourceVersion" not in one["metadata"]])
    cluster.write("replace", [one for one in objects if "resourceVersion" in one["metadata"]])


def _write_history(cluster: Cluster, history: list[Object], attempts: int = 3) -> None:
    """Revisions are immutable, and a proxy may be recording the restored policy under a low number."""
    if not history:
        return
    there = {key_of(one): one for one in stored(cluster)}
    wanted = [one for one in history if not _same(one, there.get(key_of(one)))]
    try:
        cluster.write("create", [one for one in wanted if key_of(one) not in there])
        if taken := [one for one in wanted if key_of(one) in there]:
            where = f"--namespace={names.SYSTEM_NAMESPACE}"
            cluster.run("delete", where, "--ignore-not-found", "--wait=false", *map(key_of, taken))
            cluster.write("create", taken)
    except Failure:
        if attempts == 1:
            raise
        _write_history(cluster, history, attempts - 1)


def _adopted(item: Object, uids: dict[str, str]) -> Object:
    """With a UID that it does not know, Kubernetes would delete the object at once."""
    owners = [
        owner | {"uid": uids[key]}
        for owner in item["metadata"]["ownerReferences"]
        if (key := f"{owner['kind'].lower()}/{owner['name']}") in uids
    ]
    return item | {"metadata": item["metadata"] | {"ownerReferences": owners}}


def _over(item: Object, present: Object) -> Object:
    metadata = item["metadata"] | {"resourceVersion": present["metadata"]["resourceVersion"]}
    # Without it, the account's requests would be refused until the controller had looked again.
    if report := accounts.report(present):
        metadata["annotations"] = metadata.get("annotations", {}) | {accounts.REPORT: report}
    return item | {"metadata": metadata}


def _same(item: Object, present: Object | None) -> bool:
    return present is not None and portable(present) == item


def _number(item: Object) -> int:
    return revisions.number_of(item["metadata"]["name"]) if item["kind"] == "ConfigMap" else 0


def _is_shipped(config_map: Object) -> bool:
    change = revisions.change_of(config_map)
    return change is not None and change.author == revisions.SHIPPED


def _account_id(item: Object) -> str:
    with contextlib.suppress(ValueError):
        return accounts.from_secret(item).id
    return ""
