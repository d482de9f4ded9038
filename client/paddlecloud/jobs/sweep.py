"""A sweep, as users of the SDK hold it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from paddle_core import sweeps
from paddle_core.job_status import Phase
from paddle_core.sweep_results import TrialResult
from paddle_core.training_job import TrainingJob
from paddlecloud import argument_types
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, NotFound
from paddlecloud.jobs import lifecycle, lookup, metrics, reruns, selection
from paddlecloud.jobs.job import Job


@argument_types.checked
class Sweep:
    """The trials of one sweep. Its attributes show the state that was last seen, until `refresh`."""

    def __init__(self, connection: Connection, trials: Sequence[TrainingJob]) -> None:
        self._connection, self._trials = connection, list(trials)

    def __repr__(self) -> str:
        return f"<Sweep {self.namespace}/{self.name} of {len(self._latest)}>"

    @property
    def name(self) -> str:
        return sweeps.sweep_name(self._trials[0])

    @property
    def namespace(self) -> str:
        return self._trials[0].namespace

    @property
    def trials(self) -> list[Job]:
        """One job for each set of parameters, the oldest first. A rerun replaces the trial it repeats."""
        return [Job(self._connection, trial) for trial in self._latest]

    @property
    def finished(self) -> bool:
        return all(trial.status.is_finished for trial in self._latest)

    @property
    def succeeded(self) -> bool:
        return all(trial.status.phase == Phase.SUCCEEDED for trial in self._latest)

    def refresh(self) -> Self:
        """Read the present trials, with any reruns. Raise NotFound if all were deleted."""
        self._trials = selection.get_trials(self._connection, self.namespace, self.name)
        return self

    def wait(self, timeout: float | None = None) -> Self:
        """Wait for every trial to end, in whichever phase, or raise TimedOut after `timeout` seconds."""
        # A trial that is gone since it was last seen stays, so that its outcome is not lost.
        self._remember(sweeps.trials_of(lookup.list_jobs(self._connection, self.namespace), self.name))
        self._remember(lifecycle.wait_for_ends(self._connection, self._latest, timeout))
        if deleted := [trial.name for trial in self._latest if not trial.status.is_finished]:
            raise NotFound(f"the trial {deleted[0]} in {self.namespace} was deleted before it ended")
        return self

    def results(self, *, sort_by: str | None = None, descending: bool = False) -> list[TrialResult]:
        """Read each trial's present phase, its parameters and its last metrics.

        `sort_by` is "metric.NAME", "param.NAME", "phase" or "name". NaN and missing values come last.
        """
        return metrics.read_sweep(self._connection, self.namespace, self.name, sort_by, descending)

    def suspend(self, *, wait: bool = True) -> Self:
        """Stop the unfinished trials until `resume`, and free what they hold."""
        self._remember(lifecycle.stop_all(self._connection, self._require_unfinished(), lifecycle.suspend))
        return self._wait_for_each(lifecycle.wait_until_suspended) if wait else self

    def resume(self) -> Self:
        """Let the suspended trials go on."""
        self._remember(lifecycle.resume_all(self._connection, self._require_unfinished()))
        return self

    def kill(self, *, wait: bool = True) -> Self:
        """Stop the unfinished trials for good. Their records and their logs stay."""
        self._remember(lifecycle.stop_all(self._connection, self.refresh()._trials, lifecycle.kill))
        return self._wait_for_each(lifecycle.wait_until_killed) if wait else self

    def delete(self, *, wait: bool = True) -> None:
        """Stop all trials and free the sweep's name. Their files and their archived logs stay."""
        try:
            self.refresh()
        except NotFound:
            return
        lifecycle.stop_all(self._connection, self._trials, lifecycle.delete)
        if wait:
            self._wait_for_each(lifecycle.wait_until_deleted)

    def rerun(self, *, failed: bool = False, resume: bool = False, **fields: Any) -> "Sweep":
        """Run every set of parameters again in a new sweep, and return that.

        With `failed`, repeat only the failed trials, in this sweep. The rest is as in `Job.rerun`.
        """
        arguments, connection = reruns.read_arguments(fields), self._connection
        planned = reruns.plan_sweep(
            connection, self.refresh()._trials, arguments, resume=resume, failed=failed
        )
        created = reruns.submit(connection, planned, arguments) if planned else []
        if not failed:
            return Sweep(connection, created)
        self._remember(created)
        return self

    @property
    def _latest(self) -> list[TrainingJob]:
        return sweeps.latest_trials(self._trials)

    def _require_unfinished(self) -> list[TrainingJob]:
        if unfinished := [trial for trial in self.refresh()._trials if not trial.status.is_finished]:
            return unfinished
        raise Error(f"every trial of {self.name} has ended")

    def _wait_for_each(self, until: Callable[[Connection, TrainingJob], TrainingJob]) -> Self:
        self._remember(lifecycle.wait_for_each(self._connection, self._trials, until))
        return self

    def _remember(self, states: Iterable[TrainingJob]) -> None:
        self._trials = list({trial.uid: trial for trial in (*self._trials, *states)}.values())
