"""Reads a folder or single files into a draft of the policy. Nothing here writes to them."""

import contextlib
import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from paddle_core.revisions import FILES, LIMITS, POLICY, TESTS
from paddlecloud import policy_job_files, text_files
from paddlecloud.admin_records import Policy
from paddlecloud.errors import Error, Invalid, RefusedWithCauses
from paddlecloud.text_files import TextFile

_BASE_LINE = re.compile(r'^"?# Copied from revision (\d{1,18}) \(([0-9a-f]{12})\)[^\n]*', re.MULTILINE)
# This is what an empty limits.yaml in a folder means: every value is the shipped one.
_NO_LIMITS = "format: 1\n"
_YAML = (".yaml", ".yml")
# One wrong, missing or swapped letter in a name such as "limits" leaves it at least this similar.
_SIMILAR = 0.8


@dataclass(frozen=True)
class Origin:
    """The revision that a file was copied from, and the digest of the text that it had there."""

    revision: int
    digest: str


class Draft(Mapping[str, str]):
    """The texts of some of the policy's files, by their names in a revision, and where each came from."""

    def __init__(self) -> None:
        # These have the user's own names for the files, by which faults are placed.
        self.sources: dict[str, TextFile] = {}
        self.paths: dict[str, Path] = {}
        self.origins: dict[str, Origin] = {}

    def __getitem__(self, name: str) -> str:
        return self.sources[name].text

    def __iter__(self) -> Iterator[str]:
        return iter(self.sources)

    def __len__(self) -> int:
        return len(self.sources)


def read(paths: Sequence[Path], default_name: str = POLICY) -> Draft:
    """Read folders, files and `-`. `default_name` is for a file whose own name does not say what it is."""
    draft = Draft()
    for given in paths:
        found = _list_folder(given) if given.is_dir() else {_name_in_revision(given, default_name): given}
        for name, path in found.items():
            if name in draft:
                raise Error(f"both {draft.sources[name].name} and {path} would be {name}; give only one")
            file = text_files.read(path)
            if match := _BASE_LINE.search(file.text):
                draft.origins[name] = Origin(int(match[1]), match[2])
            if str(path) != "-":
                draft.paths[name] = path
            text = without_base_line(file.text)
            if name == LIMITS and given.is_dir() and not text.strip():
                text = _NO_LIMITS
            draft.sources[name] = TextFile(file.name, text)
    if TESTS in draft:
        folder = draft.paths[TESTS].parent if TESTS in draft.paths else None
        draft.sources[TESTS] = policy_job_files.attach(draft.sources[TESTS], folder)
    return draft


def sources_of(files: Mapping[str, str]) -> Mapping[str, TextFile]:
    """Give each text the name by which messages refer to it."""
    if isinstance(files, Draft):
        return files.sources
    return {name: TextFile(name, text) for name, text in files.items()}


@contextlib.contextmanager
def locate_faults(files: Mapping[str, str]) -> Iterator[None]:
    """Turn the proxy's refusal of these texts into faults that are placed in the user's own files."""
    try:
        yield
    except RefusedWithCauses as refusal:
        sources = sources_of(files)
        problems = (text_files.locate_cause(cause, sources) for cause in refusal.causes)
        raise Invalid(refusal.summary, problems) from None


def with_base_line(policy: Policy, name: str, text: str | None = None) -> str:
    """Return one of the policy's files, or the part `text` of it, with a comment that names its revision."""
    text = policy.files[name] if text is None else text
    origin = f"revision {policy.revision} ({policy.digests[name]})"
    ending = "" if text.endswith("\n") or not text else "\n"
    return f"{text}{ending}# Copied from {origin}. Keep this line: it guards other admins' edits.\n"


def without_base_line(text: str) -> str:
    match = _BASE_LINE.search(text)
    if match and not text[match.end() :].strip():
        return text[: match.start()]
    # A blank line keeps the server's line numbers the same as the file's.
    return _BASE_LINE.sub("", text)


def _name_in_revision(path: Path, default_name: str) -> str:
    if default_name != POLICY or path.suffix.lower() not in _YAML:
        return default_name
    return TESTS if path.stem.lower() == Path(TESTS).stem else LIMITS


def _list_folder(folder: Path) -> dict[str, Path]:
    try:
        entries = sorted(entry.name for entry in folder.iterdir())
    except OSError as error:
        raise Error(f"cannot read {folder}: {error.strerror}") from None
    for entry in entries:
        if meant := _find_intended_name(entry, entries):
            advice = f"merge it into {meant}" if meant in entries else f"rename it to {meant}"
            raise Error(f"{folder / entry} would be ignored; {advice}, or move it out of the folder")
    if not (found := {name: folder / name for name in FILES if name in entries}):
        raise Error(f"{folder} holds none of {POLICY}, {LIMITS} and {TESTS}")
    return found


def _find_intended_name(entry: str, entries: Sequence[str]) -> str | None:
    """Return the name that a file was probably meant to have, if its own is a misspelling."""
    if entry in FILES:
        return None
    spelling = entry.lower().replace(".yml", ".yaml")
    if spelling in FILES:
        return spelling
    stem, _, suffix = spelling.partition(".")
    if suffix not in ("csv", "yaml", "csv.txt", "yaml.txt", "csv.csv", "yaml.yaml"):
        return None
    # A name that is only similar may be a job file, so it counts only if the real one is absent.
    absent = {Path(name).stem: name for name in FILES if name not in entries}
    close = difflib.get_close_matches(stem.replace("policies", "policy"), absent, 1, _SIMILAR)
    return absent[close[0]] if close else None
