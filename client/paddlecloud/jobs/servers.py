"""Starts Jupyter or TensorBoard as a job, or finds the one that is running, and forwards its port."""

import hashlib
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from paddle_core import job_attribution, job_folders, job_pods, job_servers, names
from paddle_core.job_servers import NOTEBOOK, TENSORBOARD
from paddle_core.training_job import TrainingJob
from paddlecloud import argument_types, text_files
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, NotFound, TimedOut
from paddlecloud.jobs import (
    lifecycle,
    lookup,
    overrides,
    port_forwards,
    remote_commands,
    submission,
    tunnels,
    watches,
)
from paddlecloud.jobs.drafts import Draft
from paddlecloud.jobs.job import Job
from paddlecloud.jobs.overrides import Overrides
from paddlecloud.jobs.port_forwards import PortForward
from paddlecloud.storage import locations
from paddlecloud.storage.files import Files
from paddlecloud.storage.locations import Resolver

DEFAULT_IDLE_SECONDS = 3600
# These arguments of `submit` suit a job of one pod whose command is given.
OPTIONS = (
    "cpu", "gpus", "memory", "resources", "image", "registry", "requirements", "mounts", "env", "secrets",
    "labels", "deadline", "priority",
)  # fmt: skip

# runtime/paddle_servers is the other half of these three.
_PORTS = {NOTEBOOK: 8888, TENSORBOARD: 6006}
_TOKEN_FILE = "/dev/shm/.paddle-jupyter/token"
# A shell ends with this code too, if the image has no Python.
_NOT_INSTALLED = 127

_REQUIREMENTS_FOLDER = ".cache/paddlecloud/requirements"
_PACKAGES = {NOTEBOOK: "jupyterlab", TENSORBOARD: "tensorboard"}
# A notebook is a shell by another name, and its token is read with a command.
_TUNNELS = {NOTEBOOK: (tunnels.EXEC, tunnels.PORT_FORWARD), TENSORBOARD: (tunnels.PORT_FORWARD,)}


@dataclass(frozen=True)
class ServerRequest:
    """What the user asked for. `entry` is None if any command of this kind will do."""

    kind: str
    namespace: str
    entry: str | None
    arguments: Overrides


@argument_types.checked
class Server:
    """Jupyter or TensorBoard in a job, and the port on this machine that leads to it."""

    def __init__(self, job: Job, forward: PortForward, token: str) -> None:
        self._job, self._forward, self._token = job, forward, token

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def job(self) -> Job:
        return self._job

    @property
    def url(self) -> str:
        """The address for a browser. It never holds the token."""
        return f"http://{port_forwards.LOOPBACK}:{self._forward.port}/"

    @property
    def token(self) -> str:
        """The token that a notebook asks for. It is empty for TensorBoard."""
        return self._token

    def close(self) -> None:
        """Stop forwarding. The job keeps running."""
        self._forward.close()

    def wait(self) -> None:
        """Forward until the job ends or `close` is called."""
        self._forward.wait()


def read_options(name: str | None, options: Mapping[str, Any]) -> Overrides:
    if unknown := sorted(options.keys() - set(OPTIONS)):
        raise Error(f"a server takes no argument {unknown[0]}; of submit's, it takes {', '.join(OPTIONS)}")
    return argument_types.check_calls(Overrides)(name=name, **options)


def request_notebook(namespace: str, idle: int | None, arguments: Overrides) -> ServerRequest:
    if idle is not None and idle < 1:
        raise Error("the idle time must be at least a second")
    return ServerRequest(NOTEBOOK, namespace, None if idle is None else _notebook_entry(idle), arguments)


def request_tensorboard(
    connection: Connection, namespace: str, path: str | None, arguments: Overrides
) -> ServerRequest:
    """`path` is a folder in storage, or the name of a job. Without it, only a named job is reconnected."""
    folder = None if path is None else _find_log_folder(connection, namespace, path, arguments)
    return ServerRequest(
        TENSORBOARD, namespace, folder and job_servers.build_entry(TENSORBOARD, folder), arguments
    )


def open_server(
    connection: Connection, request: ServerRequest, local_port: int | None, timeout: float | None
) -> Server:
    listener = listen(request, local_port)
    try:
        job = find_or_start(connection, request)
        try:
            return connect(connection, job, listener, timeout)
        except Error as error:
            if not isinstance(error, TimedOut) and may_be_running(connection, job):
                error.add_note(f"The job {job.name} in {job.namespace} was not stopped.")
            raise
    except BaseException:
        listener.close()
        raise


def listen(request: ServerRequest, local_port: int | None) -> socket.socket:
    """Take the local port. Do this first, so that a port in use starts no job."""
    if local_port is None:
        return port_forwards.listen_near(_PORTS[request.kind])
    return port_forwards.listen(local_port)


def find_or_start(connection: Connection, request: ServerRequest) -> TrainingJob:
    """Return the caller's unfinished server, or submit one. A refused tunnel starts no job."""
    if connection.me.get("simulatedNodes"):
        raise Error(
            f"this is a sandbox, whose nodes open no tunnels, so no {request.kind} could be reached."
            " No job was started; this needs a cluster with real nodes"
        )
    tunnels.require_access(connection, request.namespace, *_TUNNELS[request.kind])
    local_requirements, request = _place_requirements(request)
    if job := _find(connection, request):
        _require_same_settings(connection, job, request)
        connection.reporter.note(f"Reconnecting to {job.name}.")
        return job
    if request.kind == TENSORBOARD and request.entry is None:
        raise Error("give the folder in storage that holds the event files, or the name of a job")
    draft = overrides.default_draft(request.arguments, request.kind, with_pservers=False)
    draft = draft.set(
        ("spec", "trainer", "entrypoint"), request.entry or _notebook_entry(DEFAULT_IDLE_SECONDS)
    )
    prepared = submission.prepare(
        None,
        draft,
        request.arguments,
        namespace=request.namespace,
        gitignore=False,
        reporter=connection.reporter,
        connect=lambda: connection,
    )
    if local_requirements:
        files = Files(connection, request.namespace)
        files.mkdir(_REQUIREMENTS_FOLDER)
        files.upload(local_requirements, str(request.arguments.requirements))
    (job,) = submission.submit(connection, prepared)
    connection.reporter.note(f"job {job.name} submitted to {job.namespace}")
    submission.warn_of_missing_secrets(connection, [job])
    return job


def connect(
    connection: Connection, job: TrainingJob, listener: socket.socket, timeout: float | None = None
) -> Server:
    """Wait until the job's server answers, and forward `listener` to it."""
    kind, started, backoff = job_servers.kind_of(job), time.monotonic(), watches.Backoff()
    status = lifecycle.StatusReporter(connection.reporter)
    while True:
        job = tunnels.read_job_again(connection, job)
        status.report(job)
        _require_alive(connection, job)
        if job.status.trainers and _answers(connection, job, _PORTS[kind]):
            break
        if timeout is not None and time.monotonic() - started > timeout:
            raise TimedOut(f"the time is up, and {job.name} does not answer yet; it was not stopped")
        time.sleep(backoff.next_pause(longest=2))
    token = _read_token(connection, job) if kind == NOTEBOOK else ""
    return Server(Job(connection, job), PortForward(connection, job, None, _PORTS[kind], listener), token)


def may_be_running(connection: Connection, job: TrainingJob) -> bool:
    """Whether the job is not known to have ended."""
    try:
        state = lookup.find_job(connection, job.namespace, job.name)
    except Error:
        return True
    return state is not None and not state.status.is_finished


def _notebook_entry(idle_seconds: int) -> str:
    return job_servers.build_entry(NOTEBOOK, "--idle-seconds", str(idle_seconds))


def _find_log_folder(connection: Connection, namespace: str, path: str, arguments: Overrides) -> str:
    """Return the folder as a pod sees it."""
    remote, steps = Resolver(connection, namespace).parse(path)
    datacenter = connection.me["datacenter"]
    if not (found := remote.resolve(steps)):
        if job := lookup.find_job(connection, namespace, path):
            return lookup.workspace(job) or names.home_path(datacenter, namespace)
        raise NotFound(f"there is no folder {remote.show(steps)} in storage, and no job of that name")
    if not found[1].is_dir:
        raise Error(f"{remote.show(steps)} is a file; give the folder that holds it")
    top = names.home_path(datacenter, remote.namespace) if remote.namespace else names.public_path(datacenter)
    folder = "/".join((top, *steps))
    mounts = arguments.mounts or ()
    if remote.namespace not in mounts and (fault := job_folders.unmounted(folder, namespace, datacenter)):
        raise Error(f"{folder} {fault}, unless it mounts that one")
    return folder


def _place_requirements(request: ServerRequest) -> tuple[Path | None, ServerRequest]:
    """Name the requirements file as the job will see it. Also return it, if it is on this machine.

    A server has no package to carry the file. It goes into the home under its checksum, so that a changed
    file counts as another setting.
    """
    written, local = request.arguments.requirements, None
    if not written:
        return None, request
    if locations.is_remote(written):
        stored = written.removeprefix("pfs:")
    else:
        local = Path(written).absolute()
        checksum = hashlib.sha256(text_files.read(local).text.encode()).hexdigest()
        stored = f"{_REQUIREMENTS_FOLDER}/{checksum[:16]}.txt"
    return local, replace(request, arguments=replace(request.arguments, requirements=stored))


def _find(connection: Connection, request: ServerRequest) -> TrainingJob | None:
    if (name := request.arguments.name) is not None:
        job = lookup.find_job(connection, request.namespace, name)
        if job and job_servers.kind_of(job) != request.kind:
            raise Error(f"the job {name} is no {request.kind}; choose another name")
        if job and job.status.is_finished:
            delete = f"paddlectl delete {lifecycle.command_line_name(connection, job)}"
            raise Error(f"{name} has ended ({job.status.phase}); `{delete}` frees its name")
        return job
    own = [
        job
        for job in lookup.list_jobs(connection, request.namespace)
        if (job_servers.kind_of(job), job_attribution.submitter(job)) == (request.kind, connection.me["name"])
        and not (job.status.is_finished or job.deleting or lookup.written_spec(job).get("kill"))
        and (request.kind == NOTEBOOK or job_servers.entry_of(job) == request.entry)
    ]
    return max(own, key=lambda job: (job.created, job.name), default=None)


def _require_same_settings(connection: Connection, job: TrainingJob, request: ServerRequest) -> None:
    """Refuse to reconnect to a job that lacks what was asked for, such as a GPU."""
    arguments = replace(request.arguments, name=None, entry=request.entry)
    if overrides.apply(arguments, Draft.of(job.manifest)).manifest != job.manifest:
        name = lifecycle.command_line_name(connection, job)
        raise Error(
            f"{job.name} was started with other settings. `paddlectl {request.kind} --name {name}` reconnects"
            f" to it, `paddlectl kill {name}` stops it, and another name starts a second one"
        )


def _require_alive(connection: Connection, job: TrainingJob) -> None:
    name, failure = lifecycle.command_line_name(connection, job), job.status.last_failure
    if lifecycle.is_suspended(job) and not job.status.is_finished:
        raise Error(f"{job.name} is suspended; `paddlectl resume {name}` lets it go on")
    if not job.status.is_finished:
        return
    if failure and failure.exit_code == _NOT_INSTALLED:
        package = _PACKAGES[job_servers.kind_of(job)]
        raise Error(
            f"the image of {job.name} has no python3 with {package}. Choose one that has with --image,"
            f" or list {package} in a file and give it with --requirements"
        )
    raise Error(f"{job.name} ended ({job.status.phase}) before it answered; see `paddlectl logs {name}`")


def _answers(connection: Connection, job: TrainingJob, port: int) -> bool:
    try:
        with port_forwards.connect(connection, job, None, port) as tunnel:
            port_forwards.send(tunnel, b"GET / HTTP/1.0\r\nHost: localhost\r\n\r\n")
            return any(port_forwards.receive(tunnel))
    except Error as error:
        if error.reason in (tunnels.NOT_RUNNING, port_forwards.PORT_CLOSED):
            return False
        # The pod may have ended just now, and then the job's status will say why.
        pods = lookup.list_pods(connection, job.namespace, job.name)
        if all(map(job_pods.has_ended, pods)):
            return False
        raise


def _read_token(connection: Connection, job: TrainingJob) -> str:
    result = remote_commands.capture(connection, job, ["cat", _TOKEN_FILE])
    if result.exit_code or not result.stdout.isalnum():
        raise Error(f"cannot read the token of {job.name}, which should be in {_TOKEN_FILE} in its pod")
    return result.stdout.decode()
