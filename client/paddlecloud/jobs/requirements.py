"""Finds a job's requirements file in its package, before anything is uploaded."""

import os
from pathlib import Path

from paddle_core.problems import quote, suggest
from paddlecloud import text_files
from paddlecloud.errors import Error, Invalid
from paddlecloud.jobs import packages
from paddlecloud.jobs.drafts import NOTHING_SUBMITTED, Draft
from paddlecloud.jobs.packages import Package

_FIELD = ("spec", "requirements")


def locate(draft: Draft, package: Package) -> Draft:
    """Spell the file's path as the job will see it, or refuse a file that the job would not have.

    The path may lead from the package, or from the current folder, as a shell completes it.
    """
    written = draft.get(*_FIELD)
    if not (written and isinstance(written, str)) or written.startswith("/pfs/"):
        return draft
    top = package.folder.resolve()
    # Unlike pathlib's is_file, this answers a name that is too long with False.
    files = [path for path in (top / written, Path(written)) if os.path.isfile(path)]  # noqa: PTH113
    # The file itself may be a link, which the upload follows.
    files = [path.parent.resolve() / path.name for path in files]
    if inside := [path.relative_to(top).as_posix() for path in files if path.is_relative_to(top)]:
        if not (
            fault := packages.script_fault(package, inside[0]) or _text_fault(package.folder / inside[0])
        ):
            return draft.set(_FIELD, inside[0])
    elif files:
        fault = f"{quote(written)} is outside {package.folder}, so the job would not have it; copy it there"
    else:
        others = [file.name for file in top.glob("*.txt")]
        fault = f"{package.folder} holds no file {quote(written)}{suggest(Path(written).name, others)}"
    raise Invalid(NOTHING_SUBMITTED, [draft.problem(".".join(_FIELD), fault)])


def _text_fault(file: Path) -> str:
    if file.suffix.lower() in (".toml", ".yml", ".yaml"):
        return f"{file} is not in pip's format, which has one package on each line, as requirements.txt does"
    try:
        text_files.read(file)
    except Error as error:
        return error.message
    return ""
