"""An admin's local copy of a policy file. Its last line says which text it started from.

With that line the proxy can refuse a copy that would undo another admin's later change.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from paddle_core.revisions import FILES, LIMITS, POLICY
from paddlectl import local_files, terminal
from paddlectl.errors import Failure
from paddlectl.local_files import Source

_MARK = re.compile(r'^"?# Copied from (revision \d+ \(([0-9a-f]{12})\))[^\n]*', re.MULTILINE)


@dataclass(frozen=True)
class Copy:
    """`name` is policy.csv or limits.yaml, whatever the local file is called."""

    name: str
    source: Source
    path: Path | None = None

    @property
    def base(self) -> str | None:
        found = _MARK.search(self.source.text)
        return found[2] if found else None

    @property
    def text(self) -> str:
        """Without the mark."""
        found = _MARK.search(self.source.text)
        if found and not self.source.text[found.end() :].strip():
            return self.source.text[: found.start()]
        # A blank line keeps the server's line numbers the same as the file's.
        return _MARK.sub("", self.source.text)


def marked(text: str, revision: int, digest: str) -> str:
    ending = "" if text.endswith("\n") or not text else "\n"
    mark = f"# Copied from revision {revision} ({digest}). Keep this line: it guards other admins' edits."
    return f"{text}{ending}{mark}\n"


def read(paths: tuple[Path, ...], stdin_name: str) -> list[Copy]:
    copies = []
    for path in paths:
        if path.is_dir():
            inside = [
                Copy(name, local_files.read(path / name), path / name)
                for name in FILES
                if (path / name).exists()
            ]
            if not inside:
                raise Failure(f"{path} holds neither {POLICY} nor {LIMITS}")
            copies += inside
        elif str(path) == "-":
            copies.append(Copy(stdin_name, local_files.read(path)))
        else:
            name = LIMITS if path.suffix.lower() in (".yaml", ".yml") else stdin_name
            copies.append(Copy(name, local_files.read(path), path))
    if len({copy.name for copy in copies}) < len(copies):
        raise Failure("give at most one policy and one limits file")
    return copies


def advance(copy: Copy, revision: int, digest: str) -> None:
    """After an apply, the copy is the live text. Its mark says so, or the next apply would be refused."""
    mark = _MARK.search(copy.source.text)
    if not (mark and mark[2] != digest and copy.path and copy.path.is_file()):
        return
    try:
        data = copy.path.read_bytes()
        for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
            if (old := mark[1].encode(encoding)) in data:
                copy.path.write_bytes(data.replace(old, f"revision {revision} ({digest})".encode(encoding)))
                return
    except OSError as error:
        terminal.warn(f"cannot update the revision in {copy.path} ({error.strerror}); take a new copy")
