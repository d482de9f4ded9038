"""Reads the job files that the cases of a tests.yaml name, since they are stored as part of it."""

import os
from collections.abc import Iterator
from pathlib import Path

from paddle_core import documents, manifests, policy_tests
from paddle_core.problems import InputError, Problem, quote
from paddlecloud import text_files
from paddlecloud.errors import Error, Invalid
from paddlecloud.text_files import TextFile


def attach(file: TextFile, folder: Path | None) -> TextFile:
    """Return tests.yaml as the proxy stores it. `folder` holds it, and is None for standard input."""
    try:
        cases, attached = policy_tests.split(file.text)
        named = list(_find_paths(cases))
    except InputError:
        # The proxy reports what is wrong with the file, together with the faults of the other files.
        return file
    found, faults = dict(attached), []
    for path, place in named:
        if folder is None or (path in found and path not in attached):
            continue
        if path in attached and not os.path.lexists(folder / path):
            continue
        try:
            if path not in found and len(found) == policy_tests.MAX_JOB_FILES:
                raise Error(f"the cases can name at most {policy_tests.MAX_JOB_FILES} job files")
            text = _read(folder, path)
            if found.setdefault(path, text).rstrip("\n") != text.rstrip("\n"):
                raise Error(f"{quote(path)} differs from its section in this file; remove one of the two")
        except Error as error:
            faults.append(file.problem(error.message, "job", place.line, place.column))
    if faults:
        raise Invalid(f"the job files of {file.name} cannot be read", faults)
    return file if found == attached else TextFile(file.name, policy_tests.join(cases, found))


def list_paths(cases: str) -> list[str]:
    """List the job files that the cases name, or raise InputError if the cases are not YAML."""
    return [path for path, _ in _find_paths(cases)]


def _find_paths(cases: str) -> Iterator[tuple[str, Problem]]:
    """Yield each valid path that a case names, and its place. The proxy reports the others."""
    for document in documents.read_yaml(cases.encode()):
        for index, case in enumerate(document.value if isinstance(document.value, list) else ()):
            if isinstance(case, dict) and isinstance(case.get("job"), str):
                path = policy_tests.normalize_path(case["job"])
                if not policy_tests.path_fault(path):
                    yield path, document.locate(Problem((index, "job"), ""))


def _read(folder: Path, path: str) -> str:
    # Whoever can commit to the folder must not get a CI machine's file, such as .git/config, into the policy.
    target, root = Path(os.path.realpath(folder / path)), os.path.realpath(folder)
    if not target.is_relative_to(root):
        raise Error(f"{quote(path)} is a link that leaves the folder")
    if fault := policy_tests.path_fault(target.relative_to(root).as_posix()):
        raise Error(f"{quote(path)} is a link, and its target {fault}")
    if not (folder / path).is_file():
        raise Error(f"there is no file {folder / path}")
    text = text_files.read(folder / path).text
    if policy_tests.has_header(text):
        raise Error(f'{quote(path)} has a line that starts with "{policy_tests.HEADER}"; reword that comment')
    try:
        manifests.read(text.encode())
    except InputError as error:
        # The proxy would give a line of the stored text, which the user has never seen.
        raise Error("; ".join(problem.describe(str(folder / path)) for problem in error.problems)) from None
    return text
