"""Slips that would otherwise show only after the upload and the queue, or as a job that never starts."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from paddle_core.problems import quote, suggest
from paddlectl import printing
from paddlectl.connecting import Connection, Object, path
from paddlectl.errors import Failure
from paddlectl.jobs import drafts, packing
from paddlectl.jobs.drafts import Draft
from paddlectl.jobs.packing import Ignore

_ENTRY = ("spec", "trainer", "entrypoint")
# Only the start of a line, and only a plain relative path: nothing there can make the script or move away.
_SCRIPT = re.compile(r"\s*(?P<python>python3? +(?:-u +)?)?(?P<script>(?:\./)?\w[\w./-]*\.py)(?:\s|$)")
# Code that can act as a parameter server has to learn its role or its port, or ask a framework to.
_SERVING = re.compile(
    rb"pserver|parameter.?server|TRAINING_ROLE|PADDLE_CLOUD_ROLE|PADDLE_PORT|PADDLE_INIT|TF_CONFIG|TFConfig"
    rb"|(?:is|init|run)_server|paddle\.v2",
    re.IGNORECASE,
)
# Of a package with more than this, nothing is concluded.
_MAX_FILES = 2000
_MAX_BYTES = 16 * 2**20


def _start(draft: Draft) -> re.Match[str] | None:
    found = _SCRIPT.match(str(draft.at(*_ENTRY)))
    return found if found and ".." not in found["script"].split("/") else None


def require_entry(draft: Draft, package: Path, ignore: Ignore) -> None:
    if not (found := _start(draft)):
        return
    script = found["script"]
    if found["python"]:
        fault = packing.script_fault(package, script, ignore)
    else:
        bare = "/" not in script and not packing.script_fault(package, script, ignore)
        fault = f'{quote(script)} is not a command; did you mean "python {script}"?' if bare else ""
    if fault:
        draft.show(".".join(_ENTRY), fault)
        raise Failure(drafts.NOTHING)


def warn_of_idle_servers(draft: Draft, package: Path, ignore: Ignore) -> None:
    """For parameter servers that nobody asked for. It is a guess: the role may be in the image's code."""
    found = _start(draft)
    if not found or not found["python"] or _may_serve(str(draft.at(*_ENTRY)), package, ignore):
        return
    printing.warn(
        f"no code in {package} seems to act as a parameter server, so the trainers may never begin;"
        " add `-s 0` to run trainers alone"
    )


def _may_serve(line: str, package: Path, ignore: Ignore) -> bool:
    if _SERVING.search(line.encode(errors="replace")):
        return True
    room = _MAX_BYTES
    for number, file in enumerate(_files(package, ignore), 1):
        if number > _MAX_FILES:
            return True
        try:
            if file.suffix not in (".py", ".sh") or not file.is_file():
                continue
            room -= file.stat().st_size
            if room < 0 or _SERVING.search(file.read_bytes()):
                return True
        except OSError:
            return True  # The upload names the file.
    return False


def _files(package: Path, ignore: Ignore) -> Iterator[Path]:
    for top, folders, names in os.walk(package):
        above = Path(top).relative_to(package)
        folders[:] = [name for name in folders if not ignore((above / name).as_posix(), True)]
        yield from (Path(top, name) for name in names if not ignore((above / name).as_posix(), False))


def warn_if_left_behind(draft: Draft) -> None:
    """For a job with no package, whose script lies beside its job file or in the current folder."""
    if draft.at(*packing.WORKSPACE) or not (found := _start(draft)):
        return
    folder = Path(draft.source.name).parent
    with contextlib.suppress(OSError):
        if (folder / found["script"]).is_file():
            printing.warn(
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
            if name not in stored:
                fault = f"there is no secret {quote(name)}{suggest(name, stored)}"
            elif key not in stored[name]:
                fault = f"the secret {quote(name)} has no key {quote(key)}{suggest(key, stored[name])}"
            else:
                continue
            printing.warn(f"the job cannot start until `paddlectl secret` stores its value: {fault}")
