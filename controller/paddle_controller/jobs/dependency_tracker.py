"""Follows the jobs and sweeps that `spec.after` names, and tells each dependent job whether it may start."""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from paddle_controller.jobs.observed import Dependencies
from paddle_controller.jobs.success_recorder import SuccessRecorder
from paddle_controller.scheduler.model import JobKey
from paddle_core import job_dependencies, sweeps
from paddle_core.job_status import Phase
from paddle_core.training_job import TrainingJob

# A namespace, and the name of a job or a sweep in it.
_Name = tuple[str, str]


class _Outcome(NamedTuple):
    """What has become of a name. With the defaults, it is still to be waited for."""

    has_succeeded: bool = False
    # Why it will not succeed, as in 'the job "prepare" failed'.
    failure: str = ""


class DependencyTracker:
    def __init__(self, successes: SuccessRecorder, notify: Callable[[JobKey], None]) -> None:
        self._successes = successes
        self._notify = notify
        # The jobs that each name stands for: one job, or the trials of a sweep.
        self._members: defaultdict[_Name, dict[str, TrainingJob]] = defaultdict(dict)
        # The jobs that still wait for each name.
        self._dependents: defaultdict[_Name, set[JobKey]] = defaultdict(set)
        # Many jobs may wait for one large sweep, so its outcome is kept until a trial changes.
        self._outcomes: dict[_Name, _Outcome] = {}
        # What a job has seen deleted while it waited for a name. A sweep's other trials would not show that.
        self._deletions: dict[tuple[JobKey, _Name], _Outcome] = {}
        successes.listeners.append(self._reconsider_namespace)

    def start(self) -> None:
        """Record every name again once all caches have synced. A job may be seen before its account."""
        for name, members in self._members.items():
            self._record(name, next(iter(members.values())))
        self._outcomes.clear()

    def check(self, job: TrainingJob) -> Dependencies:
        key = job.namespace, job.name
        outcomes = {
            name[1]: self._deletions.get((key, name)) or self._outcome(name) for name in _awaited_by(job)
        }
        failures = (outcome.failure for outcome in outcomes.values() if outcome.failure)
        return Dependencies(
            succeeded=tuple(name for name, outcome in outcomes.items() if outcome.has_succeeded),
            unfinished=tuple(name for name, outcome in outcomes.items() if outcome == _Outcome()),
            failure=next(failures, ""),
        )

    def is_held(self, job: TrainingJob) -> bool:
        dependencies = self.check(job)
        return bool(dependencies.unfinished or dependencies.failure)

    def update(self, old: TrainingJob | None, new: TrainingJob | None) -> None:
        if old and new and old.uid != new.uid:
            self.update(old, None)
            old = None
        self._update_dependents(old, new)
        names_before, names_after = _names_of(old), _names_of(new)
        for name in names_before - names_after:
            assert old
            del self._members[name][old.name]
            if not self._members[name]:
                del self._members[name]
            if not old.status.is_finished:
                self._fail_dependents(name, f"{_describe(old, name)} was deleted before it had succeeded")
            self._reconsider(name)
        for name in names_after:
            assert new
            self._members[name][new.name] = new
            if not (old and name in names_before and old.status.phase == new.status.phase):
                self._record(name, new)
                self._reconsider(name)

    def _update_dependents(self, old: TrainingJob | None, new: TrainingJob | None) -> None:
        before, after = set(_awaited_by(old)), set(_awaited_by(new))
        for name in before - after:
            assert old
            self._dependents[name].discard((old.namespace, old.name))
            self._deletions.pop(((old.namespace, old.name), name), None)
            if not self._dependents[name]:
                del self._dependents[name]
                self._outcomes.pop(name, None)
        for name in after - before:
            assert new
            self._dependents[name].add((new.namespace, new.name))

    def _record(self, name: _Name, changed: TrainingJob) -> None:
        """A deletion records nothing, or a sweep would succeed once its other trials had been deleted."""
        members = self._members[name].values()
        is_over = changed.status.is_finished and all(job.status.is_finished for job in members)
        has_succeeded = is_over and _judge(name, members).has_succeeded
        ended = max(job.status.completion_time or job.created for job in members) if has_succeeded else 0
        self._successes.record(*name, ended)

    def _outcome(self, name: _Name) -> _Outcome:
        if name not in self._outcomes:
            self._outcomes[name] = self._find_outcome(name)
        return self._outcomes[name]

    def _find_outcome(self, name: _Name) -> _Outcome:
        is_recorded = self._successes.has_succeeded(*name)
        if is_recorded:
            return _Outcome(has_succeeded=True)
        if name in self._members:
            return _judge(name, self._members[name].values())
        if is_recorded is None:
            return _Outcome()
        return _Outcome(failure=f'no job or sweep is named "{name[1]}", and none is known to have succeeded')

    def _reconsider(self, name: _Name) -> None:
        if name in self._dependents and self._outcomes.pop(name, None) != self._outcome(name):
            for key in self._dependents[name]:
                self._notify(key)

    def _reconsider_namespace(self, namespace: str) -> None:
        for name in [name for name in self._dependents if name[0] == namespace]:
            self._reconsider(name)

    def _fail_dependents(self, name: _Name, failure: str) -> None:
        for key in self._dependents.get(name, ()):
            if (key, name) not in self._deletions:
                self._deletions[key, name] = _Outcome(failure=failure)
                self._notify(key)


def _names_of(job: TrainingJob | None) -> set[_Name]:
    """The names that the job is a member of. A job that is being deleted counts as gone."""
    if job is None or job.deleting:
        return set()
    return {(job.namespace, name) for name in (job.name, sweeps.sweep_name(job)) if name}


def _awaited_by(job: TrainingJob | None) -> list[_Name]:
    return [(job.namespace, name) for name in job_dependencies.awaited(job)] if job else []


def _judge(name: _Name, members: Collection[TrainingJob]) -> _Outcome:
    if any(job.status.phase in (Phase.FAILED, Phase.KILLED) for job in members):
        members = sweeps.latest_trials(members)
    for job in members:
        if job.status.phase in (Phase.FAILED, Phase.KILLED):
            verb = "failed" if job.status.phase == Phase.FAILED else "was killed"
            return _Outcome(failure=f"{_describe(job, name)} {verb}")
    return _Outcome(has_succeeded=all(job.status.phase == Phase.SUCCEEDED for job in members))


def _describe(job: TrainingJob, name: _Name) -> str:
    return (
        f'the job "{job.name}"' if job.name == name[1] else f'the trial "{job.name}" of the sweep "{name[1]}"'
    )
