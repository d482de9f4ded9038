"""A job, as users of the SDK hold it."""

import copy
import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from paddle_core import job_attribution, log_layout, snapshots, sweeps
from paddle_core.training_job import TrainingJob
from paddle_core.worker_use import WorkerUse
from paddlecloud import argument_types
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, NotFound
from paddlecloud.jobs import (
    job_log_reader,
    job_output,
    lifecycle,
    lookup,
    port_forwards,
    remote_commands,
    reruns,
    submission,
    tunnels,
)
from paddlecloud.jobs.job_log_reader import LogSelection
from paddlecloud.jobs.metrics import read_job
from paddlecloud.jobs.pod_log_reader import JobLogs
from paddlecloud.jobs.port_forwards import PortForward
from paddlecloud.jobs.remote_commands import CommandResult
from paddlecloud.jobs.top import read_use
from paddlecloud.storage.files import CopyResult


@argument_types.checked
class Job:
    """A submitted job. Its attributes show the state that was last seen, and `refresh` reads the present one.

    A Job never acts on a later job of the same name.
    """

    def __init__(self, connection: Connection, state: TrainingJob) -> None:
        self._connection, self._state = connection, state

    def __repr__(self) -> str:
        return f"<Job {self.namespace}/{self.name} {self.phase}>"

    @property
    def name(self) -> str:
        return self._state.name

    @property
    def namespace(self) -> str:
        return self._state.namespace

    @property
    def phase(self) -> str:
        """Pending, Running, Restarting, Suspended, Succeeded, Failed or Killed."""
        return str(self._state.status.phase)

    @property
    def reason(self) -> str:
        """One word for why the job is in its phase, such as WaitingForQuota or OutOfMemory."""
        return str(self._state.status.reason)

    @property
    def message(self) -> str:
        return self._state.status.message

    @property
    def finished(self) -> bool:
        return self._state.status.is_finished

    @property
    def trainers(self) -> int:
        """How many trainers are running."""
        return self._state.status.trainers

    @property
    def attempt(self) -> int:
        """The number of the latest attempt, counted from 1. It is 0 until the job starts."""
        return self._state.status.attempt

    @property
    def workspace(self) -> str:
        """The job's working folder in storage. It is empty for a job that runs in the home."""
        return lookup.workspace(self._state)

    @property
    def snapshot(self) -> str:
        """The ID of the snapshot of the job's code. It is empty for a job with no package."""
        return snapshots.snapshot_of(self._state.manifest)

    @property
    def commit(self) -> str:
        """The git commit that the package was at. It is empty if the package was not in git."""
        return snapshots.code_annotations(self._state.manifest).get(snapshots.GIT_COMMIT_ANNOTATION, "")

    @property
    def dirty(self) -> bool:
        """Whether the package had changes that `commit` lacks."""
        return snapshots.code_annotations(self._state.manifest).get(snapshots.GIT_DIRTY_ANNOTATION) == "true"

    @property
    def sweep(self) -> str:
        """The name of the sweep that the job is a trial of. It is empty for any other job."""
        return sweeps.sweep_name(self._state)

    @property
    def parameters(self) -> dict[str, str]:
        """The trial's parameters, as text."""
        return sweeps.parameters_of(self._state)

    @property
    def submitted_by(self) -> str:
        """The user who submitted the job. It is empty for a job that did not come through the proxy."""
        return job_attribution.submitter(self._state)

    @property
    def changed_by(self) -> str:
        """The user who last changed the job, or an empty text."""
        return action.user if (action := job_attribution.last_change(self._state)) else ""

    @property
    def killed_by(self) -> str:
        """The user who killed the job, or an empty text."""
        return action.user if (action := job_attribution.kill(self._state)) else ""

    @property
    def manifest(self) -> dict[str, Any]:
        """A copy of the whole TrainingJob, as `paddlectl get jobs NAME -o json` prints it."""
        return copy.deepcopy(self._state.manifest)

    def refresh(self) -> Self:
        """Read the job's present state. Raise NotFound if the job was deleted."""
        state = lookup.find_job(self._connection, self.namespace, self.name)
        if state is None or state.uid != self._state.uid:
            raise NotFound(f"the job {self.name} in {self.namespace} was deleted")
        self._state = state
        return self

    def wait(self, timeout: float | None = None) -> Self:
        """Wait for the job to end, in whichever phase, or raise TimedOut after `timeout` seconds."""
        (self._state,) = lifecycle.wait_for_ends(self._connection, [self._state], timeout)
        if not self.finished:
            raise NotFound(f"the job {self.name} in {self.namespace} was deleted before it ended")
        return self

    def logs(
        self,
        *,
        follow: bool = False,
        worker: str | None = None,
        tail: int | None = None,
        attempt: int | None = None,
    ) -> Iterator[str]:
        """Yield the job's output line by line. Each starts with its worker's name, unless `worker` is given.

        `tail` limits each worker's earlier output to its last lines. `attempt` chooses an earlier attempt.
        `follow` goes on through restarts until the job ends.
        """
        if follow and attempt is not None:
            raise Error("give follow or attempt, not both")
        if tail is not None and tail < 0:
            raise Error("tail must not be negative")
        selection = LogSelection(
            "" if worker is None else job_log_reader.parse_worker(self.name, worker), tail
        )
        try:
            self.refresh()
        except NotFound:
            # The archived logs outlast the job, and the state that was last seen may be an early one.
            logs = JobLogs.of(self._connection, self._state)
            lines = job_log_reader.read_attempt(logs, None, selection, attempt)
        else:
            logs = JobLogs.of(self._connection, self._state)
            if follow:
                lines = job_log_reader.follow(logs, self._state, selection, self._remember)
            else:
                lines = job_log_reader.read_attempt(logs, self._state, selection, attempt)
        return (line.text if selection.worker else f"[{line.worker}] {line.text}" for line in lines)

    def metrics(self, *, worker: str | None = None) -> dict[str, list[tuple[float, float]]]:
        """Return the steps and values that the job has logged with paddle_job, by the metric's name.

        They are those of the lowest rank that has logged, unless `worker` names another, such as trainer-1.
        """
        folder, process = log_layout.job_folder(self._state), (worker or "").removeprefix(f"{self.name}-")
        curves = read_job(self._connection, self.namespace, folder, process).curves
        return {name: list(curve.points()) for name, curve in curves.items()}

    def top(self) -> list[WorkerUse]:
        """Read what each worker uses, what it asked for, and its peaks, which outlast the job's end."""
        return read_use(self._connection, self.refresh()._state)

    def exec(
        self,
        command: str | Sequence[str],
        *,
        worker: str | None = None,
        stdin: bytes | io.IOBase | None = None,
        stdout: io.IOBase | None = None,
        stderr: io.IOBase | None = None,
    ) -> CommandResult:
        """Run a shell line, or a program with its arguments, in a worker, by default the first trainer.

        It runs in the job's working folder, with the job's variables. Output goes to `stdout` and `stderr` as
        it comes, if those binary files are given, and otherwise into the result.
        """
        files: Any = (io.BytesIO(stdin) if isinstance(stdin, bytes) else stdin, stdout, stderr)
        if any(isinstance(file, io.TextIOBase) for file in files):
            raise Error("stdin, stdout and stderr must be binary files, not text files")
        return remote_commands.capture(self._connection, self._state, command, worker, *files)

    def port_forward(self, port: int, *, local_port: int = 0, worker: str | None = None) -> PortForward:
        """Forward a port on 127.0.0.1, by default any that is free, to `port` in a worker."""
        port_forwards.check_port(port, "port")
        tunnels.require_access(self._connection, self.namespace, tunnels.PORT_FORWARD)
        tunnels.find_pod(self._connection, self._state, worker)
        return PortForward(self._connection, self._state, worker, port, port_forwards.listen(local_port))

    def download(
        self, folder: str | os.PathLike[str] | None = None, *, checkpoints: bool = True, force: bool = False
    ) -> CopyResult:
        """Copy what the job wrote, without its code, to `folder`, which by default has the job's name.

        A file there that has other contents is replaced only with `force`.
        """
        target = Path(self.name if folder is None else folder)
        state = self.refresh()._state
        report = job_output.download(self._connection, state, target, checkpoints=checkpoints, force=force)
        return CopyResult(report.copied, report.size, report.unchanged)

    def scale(
        self, trainers: int | None = None, *, minimum: int | None = None, maximum: int | None = None
    ) -> Self:
        """Give the job a fixed number of trainers, or change one or both of its bounds."""
        if (trainers is None) == (minimum is None and maximum is None):
            raise Error("give either a number of trainers, or one or both of minimum and maximum")
        if trainers is not None:
            minimum = maximum = trainers
        self._state = lifecycle.scale(self._connection, self.refresh()._state, minimum, maximum)
        return self

    def suspend(self, *, wait: bool = True) -> Self:
        """Stop the job until `resume`, and free what it holds."""
        self._state = lifecycle.suspend(self._connection, self.refresh()._state)
        if wait:
            self._state = lifecycle.wait_until_suspended(self._connection, self._state)
        return self

    def resume(self) -> Self:
        """Let a suspended job go on. Its command runs again from the start."""
        self._state = lifecycle.resume(self._connection, self.refresh()._state)
        return self

    def kill(self, *, wait: bool = True) -> Self:
        """Stop the job for good, unless it has ended. Its record and its logs stay."""
        self._state = lifecycle.kill(self._connection, self.refresh()._state)
        if wait:
            self._state = lifecycle.wait_until_killed(self._connection, self._state)
        return self

    def delete(self, *, wait: bool = True) -> None:
        """Stop the job and free its name. Its files and its archived logs stay."""
        try:
            self.refresh()
        except NotFound:
            return
        lifecycle.delete(self._connection, self._state)
        if wait:
            self._state = lifecycle.wait_until_deleted(self._connection, self._state)

    def rerun(self, *, resume: bool = False, **fields: Any) -> "Job":
        """Submit the job's code and spec again, as they were submitted, and return the new job.

        `fields` are the arguments of `Client.submit` that set fields, such as `name` and `trainers`.
        With `resume`, the new job goes on from a copy of this one's checkpoint folder.
        """
        arguments, connection = reruns.read_arguments(fields), self._connection
        planned = reruns.plan_job(connection, self.refresh()._state, arguments, resume=resume)
        (job,) = reruns.submit(connection, planned, arguments)
        submission.warn_of_missing_secrets(connection, [job])
        return Job(connection, job)

    def _remember(self, state: TrainingJob) -> None:
        self._state = state
