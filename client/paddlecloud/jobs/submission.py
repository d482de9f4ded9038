"""Builds jobs from a package, files and arguments, checks them, uploads their code, and creates them."""

import contextlib
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from paddle_core import frameworks, launchers, names, snapshots
from paddle_core.problems import quote, suggest
from paddle_core.training_job import TrainingJob
from paddlecloud import text_files
from paddlecloud.connection import Connection, route
from paddlecloud.errors import Error, Invalid, NotFound, NotSignedIn, Problem, Unreachable
from paddlecloud.jobs import (
    command_warnings,
    drafts,
    lookup,
    overrides,
    packages,
    parameter_servers,
    requirements,
    snapshot_upload,
)
from paddlecloud.jobs.drafts import NOTHING_SUBMITTED, WORKSPACE, Draft
from paddlecloud.jobs.overrides import Overrides
from paddlecloud.jobs.packages import Package
from paddlecloud.jobs.parameter_servers import Mention
from paddlecloud.jobs.snapshot_upload import LocalSnapshot, SnapshotsNotServed
from paddlecloud.progress import Hint, Reporter
from paddlecloud.storage.locations import Resolver
from paddlecloud.storage.remote_side import RemoteSide

JOB_FILE = "job.yaml"

_ENTRYPOINT = ("spec", "trainer", "entrypoint")
# This matches a script only at the start of the line, and only by a plain relative path. Nothing before it
# can then have made the script or changed the working folder.
_SCRIPT = re.compile(r"\s*(?P<python>python3? +(?:-u +)?)?(?P<script>(?:\./)?\w[\w./-]*\.py)(?:\s|$)")


class NothingToRun(Error):
    """There is neither a command nor a job file."""


class PackageIsFile(Error):
    """A file was given where a package's folder belongs."""


@dataclass(frozen=True)
class Submission:
    """Jobs that are ready to be sent. `package` is the code to upload, if there is any."""

    drafts: list[Draft]
    package: Package | None
    # This is the namespace that the user asked for, if any.
    namespace: str | None


def prepare(
    package: str | None,
    job_files: Sequence[Path] | Draft,
    arguments: Overrides,
    *,
    namespace: str | None,
    gitignore: bool,
    reporter: Reporter,
    connect: Callable[[], Connection],
) -> Submission:
    """Build the jobs, and catch the slips that would otherwise show only after the upload and the queue.

    Only a package in storage makes this call `connect`, so other slips are found with no account.
    """
    stored = package if package and package.startswith(("/pfs/", "pfs:")) else None
    folder = _require_folder(package) if package is not None and not stored else None
    if not isinstance(job_files, Draft):
        job_files = job_files or _find_own_job_file(arguments, folder, reporter)
    code = packages.read(folder, gitignore=gitignore) if folder else None
    if isinstance(job_files, Draft):
        if faults := drafts.find_other_namespaces([job_files], namespace):
            raise Invalid(NOTHING_SUBMITTED, faults)
        written = [job_files]
    elif job_files:
        written = drafts.read(job_files, namespace=namespace)
    else:
        name = folder.resolve().name if folder else posixpath.basename((stored or "").removeprefix("pfs:"))
        with_pservers = _wants_pservers(
            arguments, code, stored, reporter, lambda: Resolver(connect(), namespace)
        )
        written = [overrides.default_draft(arguments, name, with_pservers=with_pservers)]
    jobs = [overrides.apply(arguments, draft) for draft in written]
    if code:
        _require_scripts(jobs, code, arguments.topology)
        jobs = [requirements.locate(draft, code) for draft in jobs]
    elif stored:
        jobs = [_use_stored_package(draft, stored, namespace, connect) for draft in jobs]
    else:
        _warn_if_script_is_local(jobs[0], reporter)
    _warn_of_commands(jobs, code, reporter)
    return Submission(jobs, code, namespace)


def dry_run(submission: Submission, reporter: Reporter, connect: Callable[[], Connection]) -> None:
    """Check the jobs with the server, or with the schema alone if there is no server to ask."""
    try:
        connection = connect()
        namespace = submission.namespace or connection.settings.namespace
        # The admin's rules must see the name and the folder that the job would get.
        jobs = [draft for draft, _ in _place(connection, submission, namespace)]
        drafts.create(
            connection, jobs, namespace, dry_run=True, workspaces="" if submission.package else "require"
        )
    except (NotSignedIn, Unreachable) as error:
        drafts.validate(submission.drafts, NOTHING_SUBMITTED, reporter)
        reporter.warn(f"not checked against your admin's limits: {error.message}")
    if submission.package:
        packages.report(submission.package, reporter)


def submit(
    connection: Connection, submission: Submission, *, require_folder: bool = False
) -> list[TrainingJob]:
    """Store a snapshot of the package, if there is one, and create the jobs.

    Each gets its own copy, since it writes there. So does a job that names a snapshot and no workspace. Any
    other working folder that is missing from storage brings a warning, or with `require_folder` a refusal.
    """
    namespace, package = submission.namespace or connection.settings.namespace, submission.package
    placed = _place(connection, submission, namespace)
    ready = [draft for draft, _ in placed]
    if not any(folder for _, folder in placed):
        workspaces: Literal["require", "warn"] = "require" if require_folder else "warn"
        return drafts.create(connection, ready, namespace, dry_run=False, workspaces=workspaces)
    drafts.create(connection, ready, namespace, dry_run=True)
    if package:
        packages.report(package, connection.reporter)
        local = snapshot_upload.take(package, packages.convert_windows_scripts(package, connection.reporter))
        for draft in ready:
            if not _is_trial(draft):
                connection.reporter.note(f"Uploading {package.folder} to {draft.get(*WORKSPACE)}")
        annotations = _store_snapshot(connection, local, {draft.namespace(namespace) for draft in ready})
        ready = [_set_code_annotations(draft, annotations) for draft in ready]
    started = []
    try:
        for draft, (_, folder) in zip(ready, placed, strict=True):
            owner, snapshot_id = draft.namespace(namespace), snapshots.snapshot_of(draft.manifest)
            if not folder or (snapshot_id and _is_trial(draft)):
                continue
            started.append((draft, folder))
            if snapshot_id:
                snapshot_upload.make_working_folder(connection, owner, snapshot_id, ("jobs", folder))
            else:
                packages.upload(
                    local.package, RemoteSide(connection, owner), ("jobs", folder), local.substitutes
                )
        return drafts.create(connection, ready, namespace, dry_run=False, warn="none")
    except BaseException:
        for draft, folder in started:
            _remove_unused_copy(connection, draft.namespace(namespace), draft.get("metadata", "name"), folder)
        raise


def warn_of_missing_secrets(connection: Connection, jobs: Sequence[TrainingJob]) -> None:
    """Warn of each value that is not stored.

    That is no error, since the job starts once the value is there.
    """
    needed: dict[str, set[tuple[str, str]]] = {}
    for job in jobs:
        for variable in lookup.written_spec(job).get("env", ()):
            if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
                needed.setdefault(job.namespace, set()).add((reference["name"], reference["key"]))
    for namespace, references in needed.items():
        try:
            listed = connection.call("GET", route("namespaces", namespace, "job-secrets"))["items"]
        except Error:
            continue  # A role may submit jobs, and yet not list secrets.
        stored = {secret["name"]: secret["keys"] for secret in listed}
        for name, key in sorted(references):
            command = "paddlectl secret"
            if name not in stored:
                fault = f"there is no secret {quote(name)}{suggest(name, stored)}"
            elif key not in stored[name]:
                command += " --add"
                fault = f"the secret {quote(name)} has no key {quote(key)}{suggest(key, stored[name])}"
            else:
                continue
            connection.reporter.warn(f"the job cannot start until `{command}` stores its value: {fault}")


def _require_folder(package: str) -> Path:
    folder = Path(package)
    try:
        if package and folder.is_dir():
            return folder
        exists = package and folder.exists()
    except OSError as error:
        raise Error(f"cannot read {package}: {error.strerror}") from None
    if exists:
        raise PackageIsFile(f"a package is a folder, and {package} is a file")
    raise NotFound(f"there is no folder {package}")


def _find_own_job_file(arguments: Overrides, folder: Path | None, reporter: Reporter) -> list[Path]:
    """Find the package's job.yaml.

    If the arguments say what to run, another program's file is passed over.
    """
    has_command = arguments.entry is not None or arguments.topology
    if (
        folder
        and (file := folder / JOB_FILE).is_file()
        and (not has_command or names.KIND in text_files.read(file).text)
    ):
        reporter.note(f"Using {file}")
        return [file]
    if not has_command:
        raise NothingToRun(f"say what to run, with entry=, manifest= or a {JOB_FILE} in the package")
    return []


def _wants_pservers(
    arguments: Overrides,
    package: Package | None,
    stored: str | None,
    reporter: Reporter,
    resolver: Callable[[], Resolver],
) -> bool:
    """Decide whether a job with no job file gets parameter servers, and say so if no argument decided it."""
    if any(
        value is not None for value in (arguments.pservers, arguments.pserver_cpu, arguments.pserver_memory)
    ):
        return arguments.framework not in frameworks.BUILT_ON_PYTORCH
    launcher = launchers.find(arguments.entry or "")
    if {arguments.framework, launcher and launcher.framework} & set(frameworks.BUILT_ON_PYTORCH):
        return False
    if arguments.framework == frameworks.TENSORFLOW_PS:
        reporter.note("The job gets a parameter server for each trainer.")
        return True
    words = " ".join(
        filter(None, (arguments.entry, arguments.topology, arguments.image, arguments.framework))
    )
    mention = parameter_servers.search_text(words.encode(errors="replace"))
    if package:
        mention = max(
            mention, parameter_servers.search_code(package.side, (), (item.entry for item in package.files))
        )
    elif stored:
        mention = max(mention, _search_stored_code(stored, resolver))
    if mention is Mention.NOTHING:
        if not (package or stored):
            reporter.note("The job gets no parameter servers.", Hint.NO_PARAMETER_SERVERS)
        return False
    if mention is Mention.FRAMEWORK and package:
        reporter.warn(
            f"no code in {package.folder} seems to act as a parameter server,"
            " so the trainers may never begin",
            Hint.UNUSED_PARAMETER_SERVERS,
        )
    reporter.note("Parameter servers run your command too.", Hint.DEFAULT_PARAMETER_SERVERS)
    return True


def _search_stored_code(package: str, resolver: Callable[[], Resolver]) -> Mention:
    try:
        remote, steps = resolver().parse(package)
        top, _ = remote.resolve(steps) or (steps, None)
        return parameter_servers.search_code(remote, top, remote.walk(top))
    except Error:
        return Mention.ROLE


def _leading_script(draft: Draft) -> re.Match[str] | None:
    match = _SCRIPT.match(str(draft.get(*_ENTRYPOINT)))
    return match if match and ".." not in match["script"].split("/") else None


def _require_scripts(jobs: Sequence[Draft], package: Package, topology: str | None) -> None:
    """Refuse a job whose command starts with a script that it would not find, or could not run."""
    if topology and (fault := packages.script_fault(package, topology)):
        raise Invalid(NOTHING_SUBMITTED, [Problem(fault, argument="topology")])
    for draft in jobs:
        if not (match := _leading_script(draft)):
            continue
        script, fault = match["script"], packages.script_fault(package, match["script"])
        if not match["python"]:
            lacks_python = "/" not in script and not fault
            fault = (
                f'{quote(script)} is not a command; did you mean "python {script}"?' if lacks_python else ""
            )
        if fault:
            raise Invalid(NOTHING_SUBMITTED, [draft.problem(".".join(_ENTRYPOINT), fault)])


def _warn_of_commands(jobs: Sequence[Draft], package: Package | None, reporter: Reporter) -> None:
    warnings: list[str] = []
    for draft in jobs:
        warnings += command_warnings.check_paths(draft)
        if package and (match := _leading_script(draft)) and match["python"]:
            # A script that cannot be read is reported by the upload.
            with contextlib.suppress(OSError):
                source = (package.folder / match["script"]).read_bytes()
                warnings += command_warnings.check_process_group(draft, match["script"], source)
    for warning in dict.fromkeys(warnings):
        reporter.warn(warning)


def _warn_if_script_is_local(draft: Draft, reporter: Reporter) -> None:
    """Warn of a job with no package whose script lies beside its job file or in the current folder."""
    if draft.get(*WORKSPACE) or not (match := _leading_script(draft)):
        return
    folder = Path(draft.file.name).parent
    with contextlib.suppress(OSError):
        if (folder / match["script"]).is_file():
            reporter.warn(
                f"nothing is uploaded, so {match['script']} must be in your home in storage. To run the one"
                f" on this machine, name its folder: `paddlectl submit {shlex.quote(str(folder))} ...`"
            )


def _use_stored_package(
    draft: Draft, package: str, namespace: str | None, connect: Callable[[], Connection]
) -> Draft:
    if package.startswith("pfs:"):
        connection = connect()
        owner = draft.namespace(namespace or connection.settings.namespace)
        package = posixpath.join(
            names.home_path(connection.me["datacenter"], owner), package.removeprefix("pfs:")
        )
    return _set_code_annotations(draft, {}).set(WORKSPACE, posixpath.normpath(package), "package")


def _place(connection: Connection, submission: Submission, namespace: str) -> list[tuple[Draft, str]]:
    """Pair each job with the name of its new folder under jobs/, which is empty if it needs none."""
    placed = []
    for draft in submission.drafts:
        if submission.package:
            placed.append(_assign_workspace(connection, _set_code_annotations(draft, {}), namespace))
        elif snapshots.snapshot_of(draft.manifest) and not draft.get(*WORKSPACE):
            placed.append(_assign_workspace(connection, draft, namespace))
        else:
            placed.append((draft, ""))
    return placed


def _is_trial(draft: Draft) -> bool:
    """The controller makes a trial's working folder, when the trial starts."""
    return bool(draft.get("spec", "sweep"))


def _store_snapshot(
    connection: Connection, local: LocalSnapshot, namespaces: Iterable[str]
) -> dict[str, str]:
    """Return the annotations that name the snapshot. There are none if the proxy is too old to store it."""
    try:
        for namespace in sorted(namespaces):
            snapshot_upload.upload(connection, namespace, local)
    except SnapshotsNotServed:
        connection.reporter.warn(
            "the proxy is too old to store snapshots, so the whole package is uploaded;"
            " ask an admin to upgrade it"
        )
        return {}
    return snapshot_upload.build_annotations(local)


def _set_code_annotations(draft: Draft, annotations: Mapping[str, str]) -> Draft:
    """Replace what a manifest that was saved from another job says about that job's code."""
    for key in snapshots.CODE_ANNOTATIONS:
        draft = draft.set(("metadata", "annotations", key), annotations.get(key))
    return draft


def _assign_workspace(connection: Connection, draft: Draft, namespace: str) -> tuple[Draft, str]:
    """Name the job if the user did not, and give it a new folder under jobs/.

    Also return that folder's name.
    """
    suffix = names.random_suffix()
    name, prefix = draft.get("metadata", "name"), draft.get("metadata", "generateName")
    if not name and isinstance(prefix, str):
        draft, folder = draft.set(("metadata", "name"), prefix + suffix), prefix + suffix
    else:
        folder = f"{name if isinstance(name, str) and names.is_dns_label(name) else 'job'}-{suffix}"
    home = names.home_path(connection.me["datacenter"], draft.namespace(namespace))
    return drop_workspace(draft, connection.reporter).set(WORKSPACE, f"{home}/jobs/{folder}"), folder


def drop_workspace(draft: Draft, reporter: Reporter) -> Draft:
    """Remove, with a warning, a workspace that the user wrote for a job that gets a copy of a package."""
    if draft.get(*WORKSPACE):
        reporter.warn_at(draft.problem(".".join(WORKSPACE), "is replaced by the uploaded package"))
    return draft.set(WORKSPACE, None)


def _remove_unused_copy(connection: Connection, namespace: str, name: str, folder: str) -> None:
    """Remove the copy of a failed submit, unless a request with a lost answer made the job after all."""
    try:
        job = lookup.find_job(connection, namespace, name)
        if job and lookup.workspace(job).endswith(f"/jobs/{folder}"):
            connection.reporter.note(f"{name} was submitted, and keeps running.")
            return
        with contextlib.suppress(NotFound):
            RemoteSide(connection, namespace).remove(("jobs", folder), recursive=True)
    except Error as error:
        connection.reporter.warn(f"jobs/{folder} may be left in the home of {namespace}: {error.message}")
