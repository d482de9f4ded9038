"""Slips that would otherwise show only after the upload and the queue, or as a job that never starts."""

import contextlib
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from paddle_core.problems import quote, suggest
from paddlectl import terminal
from paddlectl.errors import Failure
from paddlectl.http_client import Connection, Object, path
from paddlectl.jobs import drafts, package_upload
from paddlectl.jobs.drafts import Draft
from paddlectl.jobs.packages import Package

_ENTRY = ("spec", "trainer", "entrypoint")
# Only the start of a line, and only a plain relative path: nothing there can make the script or move away.
_SCRIPT = re.compile(r"\s*(?P<python>python3? +(?:-u +)?)?(?P<script>(?:\./)?\w[\w./-]*\.py)(?:\s|$)")


def _start(draft: Draft) -> re.Match[str] | None:
    found = _SCRIPT.match(str(draft.at(*_ENTRY)))
    return found if found and ".." not in found["script"].split("/") else None


def require_entry(draft: Draft, package: Package) -> None:
    if not (found := _start(draft)):
        return
    script = found["script"]
    if found["python"]:
        fault = package_upload.script_fault(package, script)
    else:
        bare = "/" not in script and not package_upload.script_fault(package, script)
        fault = f'{quote(script)} is not a command; did you mean "python {script}"?' if bare else ""
    if fault:
        draft.show(".".join(_ENTRY), fault)
        raise Failure(drafts.NOTHING)


def warn_if_left_behind(draft: Draft) -> None:
    """For a job with no package, whose script lies beside its job file or in the current folder."""
    if draft.at(*package_upload.WORKSPACE) or not (found := _start(draft)):
        return
    folder = Path(draft.source.name).parent
    with contextlib.suppress(OSError):
        if (folder / found["script"]).is_file():
            terminal.warn(
                f"nothing is uploaded, so {found['script']} must be in your home in storage. To run the one"
                f" on this machine, name its folder: `paddlectl submit {shlex.quote(str(folder))} ...`"
            )


def warn_of_missing_secrets(connection: Connection, jobs: Sequence[Object]) -> None:
    """No refusal, since the job starts by itself once the value is stored."""
    wanted: dict[str, set[tuple[str, str]]] = {}
    for job in jobs:
        for variable in job["spec"].get("env", ()):
            if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
                pair = reference["name"], reference["key"]
                wanted.setdefault(job["metadata"]["namespace"], set()).add(pair)
    for namespace, pairs in wanted.items():
        try:
            listed = connection.call("GET", path("namespaces", namespace, "job-secrets"))["items"]
        except Failure:
            continue  # A role may submit jobs, and yet not list secrets.
        stored = {one["name"]: one["keys"] for one in listed}
        for name, key in sorted(pairs):
            command = "paddlectl secret"
            if name not in stored:
                fault = f"there is no secret {quote(name)}{suggest(name, stored)}"
            elif key not in stored[name]:
                command += " --add"
                fault = f"the secret {quote(name)} has no key {quote(key)}{suggest(key, stored[name])}"
            else:
                continue
            terminal.warn(f"the job cannot start until `{command}` stores its value: {fault}")
