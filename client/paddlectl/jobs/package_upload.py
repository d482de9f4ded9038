"""A job's code: the folder on the user's machine, and the copy of it that the job runs in."""

import os
import secrets
from collections.abc import Sequence
from pathlib import PurePath

from paddle_core import names
from paddle_core.problems import quote, suggest
from paddlectl import terminal
from paddlectl.errors import Failure, Refused
from paddlectl.http_client import Connection, Object
from paddlectl.jobs import drafts, handles, packages
from paddlectl.jobs.drafts import Draft
from paddlectl.jobs.handles import Handle
from paddlectl.jobs.ignore_rules import IGNORE_FILE
from paddlectl.jobs.packages import Package
from paddlectl.storage import home_files as storage
from paddlectl.storage import sides

WORKSPACE = ("spec", "trainer", "workspace")
# Kubernetes' own for generated names: with no vowels, they spell no words.
_LETTERS = "bcdfghjklmnpqrstvwxz2456789"


def script_fault(package: Package, script: str) -> str:
    """Why the job would not find the script in its copy; empty if it would."""
    folder, path = package.folder, PurePath(script)
    # Unlike pathlib's, this answers a name that is too long with False.
    if path.is_absolute() or ".." in path.parts or not os.path.isfile(folder / path):  # noqa: PTH113
        beside = [one.name for one in folder.glob("*.py")]
        return f"{folder} holds no script {quote(script)}{suggest(path.name, beside)}"
    if sides.is_ignored(path.parts, package.rules):
        by = f"{IGNORE_FILE} or .gitignore" if package.rules.uses_gitignore else IGNORE_FILE
        return f"{by} leaves out {quote(script)}"
    return ""


def _place(connection: Connection, draft: Draft, namespace: str) -> tuple[Draft, str]:
    """Names the job, if the user did not, and gives it a folder that no other submit has."""
    suffix = "".join(secrets.choice(_LETTERS) for _ in range(5))
    name, start = draft.at("metadata", "name"), draft.at("metadata", "generateName")
    if not name and isinstance(start, str):
        draft, folder = draft.set(("metadata", "name"), start + suffix), f"jobs/{start}{suffix}"
    else:
        folder = f"jobs/{name if isinstance(name, str) and names.is_dns_label(name) else 'job'}-{suffix}"
    home = names.home_path(connection.me["datacenter"], draft.namespace(namespace))
    if draft.at(*WORKSPACE):
        draft.show(".".join(WORKSPACE), "is replaced by the uploaded package", warning=True)
    return draft.set(WORKSPACE, f"{home}/{folder}"), folder


def submit(connection: Connection, given: Sequence[Draft], namespace: str, package: Package) -> list[Object]:
    """Each job gets a copy of its own, since it writes its results there."""
    placed = [_place(connection, draft, namespace) for draft in given]
    ready = [draft for draft, _ in placed]
    drafts.send(connection, ready, namespace, dry_run=True)
    packages.report(package)
    converted = list(packages.scripts_with_crlf(package))
    for item, _ in converted:
        terminal.note(
            f"{item.entry.name} was saved for Windows; the job's copy has the line endings of Linux."
        )
    begun = []
    try:
        for draft, folder in placed:
            terminal.note(f"Uploading {package.folder} to {draft.at(*WORKSPACE)}")
            begun.append((draft, folder))
            storage.upload(
                connection, draft.namespace(namespace), package.side, package.items, folder, converted
            )
        return drafts.send(connection, ready, namespace, dry_run=False, warn=False)
    except BaseException:
        for draft, folder in begun:
            _withdraw(Handle(connection, draft.namespace(namespace), draft.at("metadata", "name")), folder)
        raise


def _withdraw(handle: Handle, folder: str) -> None:
    """A request whose answer was lost may still have made the job, and then the copy is in use."""
    try:
        if (job := handle.find()) and handles.workspace(job).endswith(f"/{folder}"):
            terminal.note(f"{handle.name} was submitted, and keeps running.")
            return
        storage.remove(handle.connection, handle.namespace, folder)
    except Failure as failure:
        if not (isinstance(failure, Refused) and failure.code == 404):
            terminal.warn(f"{folder} may be left in the home of {handle.namespace}: {failure.message}")
