"""Writes a revision of the policy into a folder, from which it applies unchanged."""

import os
from pathlib import Path

from paddle_core import policy_tests
from paddle_core.problems import InputError
from paddle_core.revisions import FILES, TESTS
from paddlecloud import policy_drafts, text_files
from paddlecloud.admin_records import Policy
from paddlecloud.errors import Error
from paddlecloud.progress import Hint


def write(policy: Policy, folder: Path, *, overwrite: bool) -> list[Path]:
    """Write the files and return their paths. Without `overwrite`, a file that differs stops them all."""
    texts = {folder / path: text for path, text in _unpack(policy).items()}
    try:
        _check_targets(texts, folder, overwrite)
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
    except OSError as error:
        raise Error(f"cannot write {error.filename or folder}: {error.strerror}") from None
    return list(texts)


def _check_targets(texts: dict[Path, str], folder: Path, overwrite: bool) -> None:
    for path in texts:
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
            raise Error(f"nothing was written, because {path} is a link that leaves the folder")
        if os.path.lexists(path) and not path.is_file():
            raise Error(f"nothing was written, because {path} is not a file")
    if not overwrite and (differing := [str(path) for path, text in texts.items() if _differs(path, text)]):
        message = f"nothing was written, because that would replace {', '.join(differing)}"
        raise Error(message, reason=Hint.FILES_DIFFER)


def _unpack(policy: Policy) -> dict[str, str]:
    try:
        texts = policy.files | (policy_tests.unpack(policy.files[TESTS]) if TESTS in policy.files else {})
    except InputError as error:
        raise Error(error.problems[0].describe(TESTS)) from None
    # The server's names become paths, so only those that are known or were checked are used.
    return {
        path: policy_drafts.with_base_line(policy, path, text) if path in FILES else text
        for path, text in texts.items()
        if path in FILES or path not in policy.files
    }


def _differs(path: Path, text: str) -> bool:
    if not path.exists():
        return False
    old, new = map(policy_drafts.without_base_line, (text_files.read(path).text, text))
    return old.splitlines() != new.removeprefix("\ufeff").splitlines()
