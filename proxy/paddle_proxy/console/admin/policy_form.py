"""The policy editor's form: which of the files hold an edit, and from what. This module does no I/O."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from paddle_core import revisions
from paddle_proxy.console import editor
from paddle_proxy.services.policies import PolicyRevision


@dataclass(frozen=True)
class EditedFile:
    """One file's editor. A file that was not edited always shows the text in force."""

    name: str
    text: str
    # The revision that the editor was filled from, and the digest of this file in it.
    base_revision: str
    base_digest: str
    # The names of the fields that hold the text and the base.
    text_field: str
    base_field: str
    is_edited: bool
    # It was edited, and the file in force has changed too.
    has_conflict: bool


def read(form: Mapping[str, str], live: PolicyRevision, chosen: str) -> list[EditedFile]:
    """Read every file's editor. `chosen` is the file that the page's address names."""
    return [_read_file(form, live, name, "" if name == chosen else f"-{name}") for name in revisions.FILES]


def draft_of(files: list[EditedFile]) -> dict[str, str]:
    return {file.name: file.text for file in files if file.is_edited}


def change_digest(draft: Mapping[str, str], live: PolicyRevision) -> str:
    """Identify a change by the texts before and after it, so that only one that was shown can be saved."""
    return revisions.digest(*(part for name in draft for part in (name, live.files[name], draft[name])))


def _read_file(form: Mapping[str, str], live: PolicyRevision, name: str, suffix: str) -> EditedFile:
    fields = text_field, base_field = f"text{suffix}", f"opened{suffix}"
    live_digest = editor.digest(live.files[name])
    base = re.fullmatch(r"([0-9]{1,9}) (\w{1,64})", form.get(base_field, ""))
    revision, digest = base.groups() if base else (str(live.revision), live_digest)
    text = form.get(text_field)
    if text is None or editor.digest(text) in (digest, live_digest):
        return EditedFile(name, live.files[name], str(live.revision), live_digest, *fields, False, False)
    return EditedFile(name, text, revision, digest, *fields, True, digest != live_digest)
