"""Revisions of the policy, the limits and the tests, and how each is kept in a ConfigMap.

The proxy records a revision only of files that it has checked, so the newest is the last good one.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

from paddle_core import names
from paddle_core.accounts import LAST_TIME

FORMAT = 1
PATH = f"/api/v1/namespaces/{names.SYSTEM_NAMESPACE}/configmaps"
LIVE = "paddle-policy"
POLICY = "policy.csv"
LIMITS = "limits.yaml"
TESTS = "tests.yaml"
FILES = (POLICY, LIMITS, TESTS)
# The author of the policy that a new installation starts with.
SHIPPED = "(shipped)"
KEPT = 20
KEPT_NOTE = (
    f"The last {KEPT} revisions are kept, and beside them the last {KEPT} that are not just a change of"
    " members or quota. Older ones are deleted."
)

T = TypeVar("T")

_PREFIX = f"{LIVE}-"
_CHANGE = f"{names.GROUP}/change"
# The digest of the tests. A release that knows no tests drops them when it writes, but keeps this annotation.
_TESTS_DIGEST = f"{names.GROUP}/tests"


@dataclass(frozen=True)
class Change:
    """Who wrote the files, when and why. `removed` names an account whose lines the change dropped.

    `minor` marks a change of members or quota from a form.
    """

    author: str
    time: int
    note: str = ""
    removed: str = ""
    minor: bool = False


@dataclass(frozen=True)
class Revision:
    number: int
    files: Mapping[str, str]
    change: Change

    @property
    def name(self) -> str:
        return f"{_PREFIX}{self.number}"


def digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12]


def files_of(config_map: dict[str, Any], earlier: Sequence[Revision] = ()) -> dict[str, str]:
    """Read the files. If a write left out the key of the tests, take them from the `earlier` revisions."""
    data = config_map.get("data", {})
    files = {name: data.get(name, "") for name in FILES}
    annotations = config_map["metadata"].get("annotations", {})
    if TESTS not in data and earlier and _CHANGE not in annotations:
        # `kubectl replace` with the other two files drops the annotations too.
        files[TESTS] = earlier[-1].files[TESTS]
    elif TESTS not in data and (wanted := annotations.get(_TESTS_DIGEST)):
        texts = (revision.files[TESTS] for revision in reversed(earlier))
        files[TESTS] = next((text for text in texts if digest(text) == wanted), "")
    return files


def to_config_map(metadata: dict[str, Any], files: Mapping[str, str], change: Change) -> dict[str, Any]:
    record = _record_change(files, change)
    annotations = metadata.get("annotations", {}) | {_CHANGE: json.dumps(record)}
    annotations.pop(_TESTS_DIGEST, None)
    if "tests" in record:
        annotations[_TESTS_DIGEST] = record["tests"]
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata | {"annotations": annotations},
        "data": {name: text for name, text in files.items() if text or name != TESTS},
    }


def with_change(config_map: dict[str, Any], change: Change) -> dict[str, Any]:
    """Return the ConfigMap with the same files, and another record of who wrote them."""
    metadata, record = config_map["metadata"], _record_change(files_of(config_map), change)
    annotations = metadata.get("annotations", {}) | {_CHANGE: json.dumps(record)}
    return config_map | {"metadata": metadata | {"annotations": annotations}}


def _record_change(files: Mapping[str, str], change: Change) -> dict[str, Any]:
    return {"format": FORMAT, **_record_digests(files), **asdict(change)}


def _record_digests(files: Mapping[str, str]) -> dict[str, str]:
    """The tests have a digest of their own, so that a release that knows no tests accepts the revision."""
    tests = {"tests": digest(files[TESTS])} if files.get(TESTS) else {}
    return {"digest": digest(files[POLICY], files[LIMITS]), **tests}


def change_of(config_map: dict[str, Any]) -> Change | None:
    """Read the recorded change. Return None if it is damaged, or if the files were edited after it."""
    try:
        record = json.loads(config_map["metadata"]["annotations"][_CHANGE])
        digests = {key: record[key] for key in ("digest", "tests") if key in record}
        if record["format"] != FORMAT or digests != _record_digests(files_of(config_map)):
            return None
        change = Change(
            record["author"], record["time"], record["note"], record["removed"], record.get("minor") is True
        )
    except (KeyError, TypeError, ValueError, RecursionError):
        return None
    texts = (change.author, change.note, change.removed)
    readable = all(isinstance(text, str) and text.isprintable() for text in texts)
    return change if readable and type(change.time) is int and 0 <= change.time < LAST_TIME else None


def history(config_maps: Iterable[dict[str, Any]]) -> list[Revision]:
    """List the revisions among these ConfigMaps, oldest first."""
    found = [
        Revision(number, files_of(config_map), change)
        for config_map in config_maps
        if (number := number_of(config_map["metadata"]["name"])) and (change := change_of(config_map))
    ]
    return sorted(found, key=lambda revision: revision.number)


def load_newest_usable(revisions: Sequence[Revision], load: Callable[[Revision], T | None]) -> T | None:
    """Choose the revision in force, and return what `load` makes of it.

    That is the newest revision for which `load` does not return None. Every revision was valid when it was
    recorded, but a later release may have recorded it, and then an older one stays in force. If none is
    usable the result is None, and the caller keeps what it has.
    """
    return next((loaded for revision in reversed(revisions) if (loaded := load(revision)) is not None), None)


def surplus(revisions: Sequence[Revision]) -> list[Revision]:
    """List the revisions to delete. Minor changes push out only other minor changes.

    A removal is never minor, so it is kept for as long as any revision from before it, as a rollback needs.
    """
    major = [revision for revision in revisions if not revision.change.minor]
    kept = {revision.number for revision in (*revisions[-KEPT:], *major[-KEPT:])}
    return [revision for revision in revisions if revision.number not in kept]


def number_of(name: str) -> int:
    """The revision number in a ConfigMap's name, or 0 if the name is not a revision's."""
    match = re.fullmatch(f"{_PREFIX}([1-9][0-9]*)", name)
    return int(match[1]) if match else 0
