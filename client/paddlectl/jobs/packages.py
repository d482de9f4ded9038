"""What a package on the user's machine holds, and what its user should know before it is uploaded."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from paddle_core import file_paths, formatting
from paddlectl import terminal
from paddlectl.errors import Failure
from paddlectl.jobs.ignore_rules import GITIGNORE_LINE, IGNORE_FILE, Rules
from paddlectl.storage import copier
from paddlectl.storage.copy_report import CopyReport
from paddlectl.storage.entries import Item
from paddlectl.storage.local_side import Local

_SHOWN = 5
_ENV_FILE = re.compile(r"\.env(\.(?!example|sample|template|dist).+)?")
_SHELL_SUFFIXES = (".sh", ".bash")


@dataclass(frozen=True)
class Package:
    folder: Path
    rules: Rules
    side: Local
    items: list[Item]
    # A sentence for each link or special file that cannot be carried.
    left_out: list[str]

    @property
    def files(self) -> list[Item]:
        return [item for item in self.items if item.entry.kind == "file"]


def read(folder: Path, *, gitignore: bool = False) -> Package:
    rules, side, report = Rules(folder, gitignore=gitignore), Local(folder, file_links=True), CopyReport()
    if (top := side.find(())) is None:
        raise Failure(f"there is no folder {folder}")
    items = copier.plan(side, (), top, side, (), report, rules)
    if report.failed:
        raise Failure("\n".join(report.failed))
    return Package(folder, rules, side, items, report.left_out)


def report(package: Package) -> None:
    files, rules = package.files, package.rules
    terminal.note(
        f"{package.folder} holds {_amount(files)}" + (f". Largest: {_largest(files)}" if files else "")
    )
    if rules.environments:
        terminal.note(f"Python environments are left out: {_some(sorted(rules.environments))}")
    for sentence in package.left_out:
        terminal.warn(sentence)
    unasked = [item for item in files if not rules.is_taken_back(item.entry.name)]
    if secret := [item.entry.name for item in unasked if _ENV_FILE.fullmatch(item.source[-1])]:
        terminal.warn(
            f"the upload includes {_some(secret)}, which anyone who can read the home can then read;"
            f" list it in {IGNORE_FILE}, and store its values with `paddlectl secret NAME --from-env-file`"
        )
    if ignored := [item for item in unasked if rules.git_ignores(item.entry.name, False)]:
        terminal.warn(
            f"the upload includes {_amount(ignored)} that git ignores: {_largest(ignored)};"
            f" --gitignore leaves those out, and so does the line {GITIGNORE_LINE} in {IGNORE_FILE}"
        )


def scripts_with_crlf(package: Package) -> Iterator[tuple[Item, bytes]]:
    """Each script that a shell or the kernel would misread, with its text as Linux needs it."""
    for item in package.files:
        is_shell = item.entry.name.endswith(_SHELL_SUFFIXES)
        if (is_shell or item.entry.executable) and item.entry.size <= copier.SMALL:
            data = b"".join(package.side.read(item.source))
            text = data.removeprefix(b"\xef\xbb\xbf")
            if (is_shell or text.startswith(b"#!")) and b"\0" not in text:
                text = text.replace(b"\r\n", b"\n") if text.partition(b"\n")[0].endswith(b"\r") else text
                if text != data:
                    yield item, text


def _amount(files: list[Item]) -> str:
    size = file_paths.show_size(sum(item.entry.size for item in files))
    return f"{formatting.format_count(len(files), 'file')} ({size})"


def _largest(files: Iterable[Item]) -> str:
    sizes = Counter[str]()
    for item in files:
        sizes[item.source[0] + "/" * (len(item.source) > 1)] += item.entry.size
    return ", ".join(f"{name} {file_paths.show_size(size)}" for name, size in sizes.most_common(_SHOWN))


def _some(names: list[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else "")
