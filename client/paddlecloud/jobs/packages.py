"""A package is a folder of code on the user's machine.

This module reads one, describes it, and uploads it.
"""

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath

from paddle_core import file_paths, formatting, windows_scripts
from paddle_core.file_paths import Steps
from paddle_core.ignore_rules import IGNORE_FILE, IgnoreRules
from paddle_core.problems import quote, suggest
from paddlecloud.errors import Error, NotFound
from paddlecloud.jobs.ignore_rules import LocalIgnoreRules
from paddlecloud.progress import Hint, Reporter
from paddlecloud.storage import copier, sides
from paddlecloud.storage.copier import CopyReport
from paddlecloud.storage.local_side import LocalSide
from paddlecloud.storage.remote_side import RemoteSide
from paddlecloud.storage.sides import CopyItem

_NAMES_SHOWN = 5
_ENV_FILE = re.compile(r"\.env(\.(?!example|sample|template|dist).+)?")


@dataclass(frozen=True)
class Package:
    folder: Path
    rules: IgnoreRules
    side: LocalSide
    items: list[CopyItem]
    # This has a sentence for each link or special file that cannot be uploaded.
    left_out: list[str]

    @property
    def files(self) -> list[CopyItem]:
        return [item for item in self.items if item.entry.kind == "file"]


def read(folder: Path, *, gitignore: bool = False) -> Package:
    rules, side, outcome = (
        LocalIgnoreRules(folder, gitignore=gitignore),
        LocalSide(folder, file_links=True),
        CopyReport(),
    )
    if (top := side.find(())) is None:
        raise NotFound(f"there is no folder {folder}")
    items = copier.plan(side, (), top, side, (), outcome, rules)
    if outcome.failed:
        raise Error("\n".join(outcome.failed))
    return Package(folder, rules, side, items, outcome.left_out)


def script_fault(package: Package, script: str) -> str:
    """Say why the job would not find this script in its copy, or return an empty text if it would."""
    folder, path = package.folder, PurePath(script)
    # Unlike pathlib's is_file, this answers a name that is too long with False.
    if path.is_absolute() or ".." in path.parts or not os.path.isfile(folder / path):  # noqa: PTH113
        scripts = [file.name for file in folder.glob("*.py")]
        return f"{folder} holds no script {quote(script)}{suggest(path.name, scripts)}"
    if sides.is_ignored(path.parts, package.rules):
        rule_files = f"{IGNORE_FILE} or .gitignore" if package.rules.uses_gitignore else IGNORE_FILE
        return f"{rule_files} leaves out {quote(script)}"
    return ""


def report(package: Package, reporter: Reporter) -> None:
    """Tell the user what the upload holds and leaves out, and warn of files that may not belong in it."""
    files, rules = package.files, package.rules
    reporter.note(
        f"{package.folder} holds {_describe_total(files)}"
        + (f". Largest: {_describe_largest(files)}" if files else "")
    )
    if rules.environments:
        reporter.note(f"Python environments are left out: {_join_first(sorted(rules.environments))}")
    for sentence in package.left_out:
        reporter.warn(sentence)
    by_default = [item for item in files if not rules.is_explicitly_included(item.entry.name)]
    if env_files := [item.entry.name for item in by_default if _ENV_FILE.fullmatch(item.source[-1])]:
        reporter.warn(
            f"the upload includes {_join_first(env_files)}, which anyone who can read the home can then read;"
            f" list it in {IGNORE_FILE}, and store its values with `paddlectl secret NAME --from-env-file`"
        )
    if ignored := [item for item in by_default if rules.git_ignores(item.entry.name, False)]:
        reporter.warn(
            f"the upload includes {_describe_total(ignored)} that git ignores: {_describe_largest(ignored)}",
            Hint.GIT_IGNORED_FILES,
        )


def convert_windows_scripts(package: Package, reporter: Reporter) -> dict[CopyItem, bytes]:
    """Find the scripts that a shell or the kernel would misread, and return them as Linux needs them."""
    converted = {}
    for item in package.files:
        name = item.entry.name
        if windows_scripts.may_be_script(name, item.entry.size, executable=item.entry.executable):
            data = b"".join(package.side.read(item.source))
            if (text := windows_scripts.convert(name, data)) != data:
                converted[item] = text
                reporter.note(f"{name} was saved for Windows; the job's copy has the line endings of Linux.")
    return converted


def upload(package: Package, home: RemoteSide, folder: Steps, substitutes: Mapping[CopyItem, bytes]) -> None:
    """Copy the package into the home, for a proxy with no snapshots. A substitute replaces its file."""

    def in_folder(item: CopyItem) -> CopyItem:
        return dataclasses.replace(item, target=(*folder, *item.target))

    # This reports a server that is down at once. The copier would take it for a lost connection, and retry.
    home.find(())
    items, outcome = [in_folder(item) for item in package.items if item not in substitutes], CopyReport()
    label = f"Uploading {package.folder.resolve().name}"
    copier.run(package.side, home, items, outcome, home.connection.reporter, label)
    if outcome.failed:
        raise Error("\n".join(outcome.failed))
    for batch in copier.batches(substitutes):
        home.write_small([(in_folder(item), substitutes[item]) for item in batch])


def _describe_total(files: list[CopyItem]) -> str:
    size = file_paths.show_size(sum(item.entry.size for item in files))
    return f"{formatting.format_count(len(files), 'file')} ({size})"


def _describe_largest(files: Iterable[CopyItem]) -> str:
    sizes = Counter[str]()
    for item in files:
        sizes[item.source[0] + "/" * (len(item.source) > 1)] += item.entry.size
    return ", ".join(f"{name} {file_paths.show_size(size)}" for name, size in sizes.most_common(_NAMES_SHOWN))


def _join_first(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
