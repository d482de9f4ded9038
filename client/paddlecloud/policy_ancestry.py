"""Says where a draft's files came from, so that the proxy knows which changes they have taken in."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path

from paddle_core import documents, policy_tests, revisions
from paddle_core.problems import InputError
from paddlecloud import git_history, policy_drafts, policy_job_files
from paddlecloud.connection import Object


def describe(files: Mapping[str, str]) -> Object:
    """Build the field `ancestry` of a request that applies these files."""
    if not isinstance(files, policy_drafts.Draft):
        return {}
    ancestry: Object = {name: {} for name in files}
    for name, origin in files.origins.items():
        ancestry[name]["copied"] = dataclasses.asdict(origin)
    for name, path in files.paths.items():
        if digests := [revisions.digest(text) for text in _read_committed(name, path, files[name])]:
            ancestry[name]["committed"] = list(dict.fromkeys(digests))
    return {name: known for name, known in ancestry.items() if known}


def _read_committed(name: str, path: Path, text: str) -> Iterator[str]:
    """Yield the text that applying the file would have stored at each recent commit, newest first."""
    folder, job_paths = path.parent, _list_job_paths(text) if name == revisions.TESTS else []
    commits = git_history.list_commits([path, *(folder / job_path for job_path in job_paths)])
    jobs: dict[str, dict[str, bytes]] = {}
    for commit, data in git_history.read_file(path, commits, folder).items():
        # A commit whose files cannot be read was never applied.
        with contextlib.suppress(InputError, KeyError):
            old = policy_drafts.without_base_line(documents.decode(data))
            if name == revisions.TESTS:
                cases, attached = policy_tests.split(old)
                for job_path in policy_job_files.list_paths(cases):
                    if job_path not in jobs:
                        jobs[job_path] = git_history.read_file(folder / job_path, commits, folder)
                    if job_path not in attached:
                        attached[job_path] = documents.decode(jobs[job_path][commit])
                old = policy_tests.join(cases, attached)
            yield old


def _list_job_paths(text: str) -> list[str]:
    try:
        return list(policy_tests.split(text)[1])
    except InputError:
        return []
