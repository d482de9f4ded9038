"""An admin's local copy of a policy file, whose last line names the text that it started from.

With that line the proxy can refuse a copy that would undo another admin's later change.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from paddle_core.revisions import FILES, LIMITS, POLICY
from paddlecloud import admin, text_files
from paddlecloud.admin_records import Policy, PolicyChange
from paddlecloud.connection import Connection
from paddlecloud.errors import Error
from paddlecloud.progress import Reporter
from paddlecloud.text_files import TextFile

_BASE_LINE = re.compile(r'^"?# Copied from (revision \d+ \(([0-9a-f]{12})\))[^\n]*', re.MULTILINE)


@dataclass(frozen=True)
class PolicyCopy:
    """`name` is policy.csv or limits.yaml, whatever the local file is called."""

    name: str
    file: TextFile
    path: Path | None = None

    @property
    def base(self) -> str | None:
        """The digest of the text that the copy started from, if it still has its base line."""
        match = _BASE_LINE.search(self.file.text)
        return match[2] if match else None

    @property
    def text(self) -> str:
        """The text without the base line."""
        match = _BASE_LINE.search(self.file.text)
        if match and not self.file.text[match.end() :].strip():
            return self.file.text[: match.start()]
        # A blank line keeps the server's line numbers the same as the file's.
        return _BASE_LINE.sub("", self.file.text)


def with_base_line(policy: Policy, name: str) -> str:
    """Return one of the policy's files as the text of a new copy."""
    text, origin = policy.files[name], f"revision {policy.revision} ({policy.digests[name]})"
    ending = "" if text.endswith("\n") or not text else "\n"
    return f"{text}{ending}# Copied from {origin}. Keep this line: it guards other admins' edits.\n"


def read(paths: Sequence[Path], default_name: str) -> list[PolicyCopy]:
    """Read files, folders and `-`. A file is the limits if it is *.yaml, and otherwise `default_name`."""
    copies = []
    for path in paths:
        if path.is_dir():
            present = [name for name in FILES if (path / name).exists()]
            if not present:
                raise Error(f"{path} holds neither {POLICY} nor {LIMITS}")
            copies += [PolicyCopy(name, text_files.read(path / name), path / name) for name in present]
        elif str(path) == "-":
            copies.append(PolicyCopy(default_name, text_files.read(path)))
        else:
            name = LIMITS if path.suffix.lower() in (".yaml", ".yml") else default_name
            copies.append(PolicyCopy(name, text_files.read(path), path))
    if len({copy.name for copy in copies}) < len(copies):
        raise Error("give at most one policy and one limits file")
    return copies


def apply(
    connection: Connection, copies: Sequence[PolicyCopy], *, note: str, dry_run: bool, force: bool
) -> PolicyChange:
    """Put the copies in force, and update their base lines."""
    files = {copy.name: TextFile(copy.file.name, copy.text) for copy in copies}
    bases = {copy.name: copy.base for copy in copies if copy.base}
    change = admin.apply_policy_files(connection, files, bases, note=note, dry_run=dry_run, force=force)
    for copy in () if dry_run else copies:
        _update_base_line(copy, change.revision, change.digests[copy.name], connection.reporter)
    return change


def _update_base_line(copy: PolicyCopy, revision: int, digest: str, reporter: Reporter) -> None:
    """Record that the copy is the live text, or the next apply of it would be refused."""
    match = _BASE_LINE.search(copy.file.text)
    if not (match and match[2] != digest and copy.path and copy.path.is_file()):
        return
    try:
        data = copy.path.read_bytes()
        for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
            if (old := match[1].encode(encoding)) in data:
                copy.path.write_bytes(data.replace(old, f"revision {revision} ({digest})".encode(encoding)))
                return
    except OSError as error:
        reporter.warn(f"cannot update the revision in {copy.path} ({error.strerror}); take a new copy")
