"""New texts for the policy's files, and the guard that keeps them from undoing somebody else's change."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from paddle_core import revisions
from paddle_core.revisions import Revision
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy import bases, conflicts
from paddle_proxy.policy.bases import Ancestry, Applied, Version
from paddle_proxy.policy.policy_store import PolicyStore

MAX_COMMITTED = 1000

Files = Mapping[str, str]


@dataclass(frozen=True)
class PolicyUpdate:
    # The new text of some of the files. The others stay as they are.
    files: Files
    # The digest of the text that the author started from. With it, any later change of the file conflicts.
    bases: Mapping[str, object]
    note: str = ""
    # Overwrite a change that the author may not have seen.
    force: bool = False
    # The history keeps fewer revisions of this kind.
    minor: bool = False
    # Where each file that has no entry in `bases` came from.
    ancestry: Mapping[str, Ancestry] = field(default_factory=dict)


def read_ancestry(given: Mapping[str, Any]) -> dict[str, Ancestry]:
    """Read the field `ancestry` of a request."""
    if not all(name in revisions.FILES and _is_ancestry(value) for name, value in given.items()):
        raise Refusal(
            400,
            'ancestry must hold, by the name of a file, "copied" with a revision and a digest,'
            f' and "committed" with at most {MAX_COMMITTED} digests',
        )
    return {
        name: Ancestry(Version(**value["copied"]) if "copied" in value else None, value.get("committed", ()))
        for name, value in given.items()
    }


def _is_ancestry(value: object) -> bool:
    if not isinstance(value, dict) or value.keys() - {"copied", "committed"}:
        return False
    copied, committed = value.get("copied", {"revision": 0, "digest": ""}), value.get("committed", [])
    return (
        isinstance(copied, dict)
        and {key: type(part) for key, part in copied.items()} == {"revision": int, "digest": str}
        and isinstance(committed, list)
        and len(committed) <= MAX_COMMITTED
        and all(isinstance(digest, str) for digest in committed)
    )


class UpdateGuard:
    """Follows one update from the check for conflicts to the record that it was applied."""

    def __init__(self, store: PolicyStore, update: PolicyUpdate, user: str) -> None:
        self._store = store
        self._update = update
        self._user = user
        self._checked: Revision | None = None

    def merge(self) -> Files:
        """Return all the files as the update would leave them."""
        files = dict(self._store.current.files)
        for name, text in self._update.files.items():
            # Reading a file may change its line endings, and that must not make a revision.
            is_exact = self._update.force or self._has_base(name)
            if is_exact or conflicts.split_text(text) != conflicts.split_text(files[name]):
                files[name] = text
        return files

    async def require_no_conflict(self) -> None:
        """Refuse the update if it would undo a change. A second call is free unless the policy changed."""
        history = self._store.history
        if self._update.force or not history or self._checked == history[-1]:
            return
        await asyncio.to_thread(self._check, history, self._store.current.files, self._read_applied())
        self._checked = history[-1]

    def annotate(self, files: Files) -> dict[str, str]:
        """Return the annotations by which the proxy remembers that the sent files were applied."""
        newest = self._store.history[-1] if self._store.history else None
        number = newest.number + (files != newest.files) if newest else 1
        now = {
            self._key(name): Version(number, revisions.digest(files[name]))
            for name in self._update.files
            # An edit of the live text says nothing about what the author's own files have taken in.
            if not self._has_base(name)
        }
        return bases.to_annotations(self._read_applied(), now)

    def _check(self, history: Sequence[Revision], live: Files, applied: Applied) -> None:
        found: list[conflicts.Conflict] = []
        for name, text in self._update.files.items():
            if text == live[name]:
                continue
            if not self._has_base(name):
                ancestry = self._ancestry(name)
                base = bases.find_base(history, name, ancestry, applied.get(self._key(name)))
                is_copy = ancestry.copied is not None
                found += conflicts.find_undone(
                    history, name, text, base=base, user=self._user, is_copy=is_copy
                )
            elif self._update.bases[name] != revisions.digest(live[name]):
                found += conflicts.find_since(history, name, self._update.bases[name])
        if found:
            has_base = any(self._has_base(conflict.name) for conflict in found)
            remedy = "Start again from `policy get`" if has_base else "Make the same changes in your files"
            raise conflicts.to_refusal(found, f"{remedy}, or overwrite them with --force.")

    def _has_base(self, name: str) -> bool:
        return self._update.bases.get(name) is not None

    def _ancestry(self, name: str) -> Ancestry:
        return self._update.ancestry.get(name, Ancestry())

    def _key(self, name: str) -> str:
        return bases.key_of(self._user, name, self._ancestry(name))

    def _read_applied(self) -> Applied:
        return bases.read_applied(self._store.annotations, self._store.history)
