"""The stored form of tests.yaml: the admin's cases, followed by a section for each job file that they name.

Later changes must pass the cases about jobs too, so the job files are part of the text that a revision keeps.
"""

import re
from collections.abc import Mapping

from paddle_core.problems import InputError, Problem, quote

NAME = "tests.yaml"
MAX_JOB_FILES = 100
MAX_PATH = 200
# To YAML this starts a new document, so the stored text is still a YAML file.
HEADER = "--- # file: "

_HEADER_LINE = re.compile(rf"^{HEADER}(.*)\n?", re.MULTILINE)
_SUFFIXES = (".yaml", ".yml", ".json")


def normalize_path(path: str) -> str:
    return path.removeprefix("./")


def path_fault(path: str) -> str | None:
    """Say why a job file cannot have this path. Clients read and write these paths, on any system."""
    steps = path.split("/")
    if len(path) > MAX_PATH:
        fault = f"is longer than {MAX_PATH} characters"
    elif path.startswith("/") or ".." in steps or ":" in path:
        fault = f"must be a path inside the folder that holds {NAME}"
    elif "\\" in path:
        fault = "must have / between its folders"
    elif not path.isprintable() or any(not step or step[0] == "." or step != step.strip() for step in steps):
        fault = "must be a plain path with no hidden file or folder, such as jobs/gpu.yaml"
    elif not path.lower().endswith(_SUFFIXES):
        fault = "must end in .yaml, .yml or .json"
    elif steps[0].lower() in (NAME, "limits.yaml", "policy.csv"):
        fault = "is one of the policy's own files"
    else:
        return None
    return f"{quote(path)} {fault}"


def split(text: str) -> tuple[str, dict[str, str]]:
    """Return the text of the cases, and that of each job file by its path."""
    headers = list(_HEADER_LINE.finditer(text))
    starts = [*(header.start() for header in headers), len(text)]
    job_files: dict[str, str] = {}
    for header, end in zip(headers, starts[1:], strict=True):
        path = header[1].strip()
        fault = path_fault(path)
        if path.lower() in map(str.lower, job_files):
            fault = f"{quote(path)} has a section already"
        elif len(job_files) == MAX_JOB_FILES:
            fault = f"the cases can name at most {MAX_JOB_FILES} job files"
        if fault:
            raise InputError(Problem((), fault, text.count("\n", 0, header.start()) + 1, len(HEADER) + 1))
        job_files[path] = text[header.end() : end]
    return text[: starts[0]], job_files


def join(cases: str, job_files: Mapping[str, str]) -> str:
    """Build the stored text. The same files always give the same text."""
    if not job_files:
        return cases
    sections = (f"{HEADER}{path}\n{_end_line(job_files[path])}" for path in sorted(job_files))
    return _end_line(cases) + "".join(sections)


def unpack(text: str) -> dict[str, str]:
    """Return the files to write into a folder, by path. Reading that folder gives `text` again.

    A text that was typed with its sections in another order stays in one piece.
    """
    cases, job_files = split(text)
    return {NAME: cases, **job_files} if join(cases, job_files) == text else {NAME: text}


def find_section(text: str, path: str) -> int:
    """Return the offset of the line that starts the section of a job file."""
    return next(header.start() for header in _HEADER_LINE.finditer(text) if header[1].strip() == path)


def has_header(text: str) -> bool:
    return _HEADER_LINE.search(text) is not None


def _end_line(text: str) -> str:
    return text if text.endswith("\n") else text + "\n"
