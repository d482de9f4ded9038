"""Holds a sweep to its `maxParallel`: only a trial that has one of the sweep's slots joins the queue.

A trial keeps its slot through restarts and preemptions, until it has ended or is suspended.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from paddle_controller.scheduler.model import JobKey
from paddle_core import sweeps
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Phase
from paddle_core.training_job import TrainingJob


@dataclass
class _Sweep:
    holders: set[JobKey] = field(default_factory=set)
    # For each trial that waits for a slot, its place in the order and its own limit.
    waiting: dict[JobKey, tuple[tuple[bool, tuple[int, str]], int]] = field(default_factory=dict)
    # The trials that wait for other jobs, and so need no slot yet.
    held: dict[JobKey, tuple[TrainingJob, JobSpec]] = field(default_factory=dict)


class SweepSlots:
    def __init__(self, is_held: Callable[[TrainingJob], bool], notify: Callable[[JobKey], None]) -> None:
        self._is_held = is_held
        self._notify = notify
        # These are keyed by the namespace and the sweep's name.
        self._sweeps: defaultdict[tuple[str, str], _Sweep] = defaultdict(_Sweep)
        self._changed: set[tuple[str, str]] = set()
        self._sweep_of: dict[JobKey, tuple[str, str]] = {}

    @property
    def has_changes(self) -> bool:
        return bool(self._changed)

    def has_slot(self, key: JobKey) -> bool:
        return key in self._sweep_of and key in self._sweeps[self._sweep_of[key]].holders

    def update(self, key: JobKey, job: TrainingJob | None, spec: JobSpec | None) -> None:
        """Take in a job's change. `grant` then hands out the slots that are free."""
        had_slot, before = self.has_slot(key), self._sweep_of.pop(key, None)
        was_held = before and self._sweeps[before].held.pop(key, None)
        if before:
            self._sweeps[before].holders.discard(key)
            self._sweeps[before].waiting.pop(key, None)
            self._changed.add(before)
        if not (job and spec and spec.sweep and (job.status.current or not _is_stopped(job, spec))):
            return
        name = self._sweep_of[key] = job.namespace, spec.sweep.name
        self._changed.add(name)
        sweep = self._sweeps[name]
        if job.status.current or job.status.phase == Phase.RESTARTING or (had_slot and before == name):
            sweep.holders.add(key)
            return
        self._line_up(sweep, key, job, spec)
        if was_held and key not in sweep.held:
            # What released this trial has released the others too. They all line up now, to keep their order.
            for other in list(sweep.held):
                self._line_up(sweep, other, *sweep.held.pop(other))

    def _line_up(self, sweep: _Sweep, key: JobKey, job: TrainingJob, spec: JobSpec) -> None:
        assert spec.sweep
        if self._is_held(job):
            sweep.held[key] = job, spec
        elif not spec.sweep.max_parallel:
            sweep.holders.add(key)
        else:
            # A trial that has run before goes first, so that what was begun is finished.
            sweep.waiting[key] = (not job.status.attempt, sweeps.trial_order(job)), spec.sweep.max_parallel

    def grant(self) -> None:
        """Call this once all known changes are taken in, or a running trial's slot could be given away."""
        while self._changed:
            sweep = self._sweeps[name := self._changed.pop()]
            while sweep.waiting:
                key = min(sweep.waiting, key=sweep.waiting.__getitem__)
                if len(sweep.holders) >= sweep.waiting[key][1]:
                    break
                del sweep.waiting[key]
                sweep.holders.add(key)
                self._notify(key)
            if not (sweep.holders or sweep.held):
                del self._sweeps[name]


def _is_stopped(job: TrainingJob, spec: JobSpec) -> bool:
    return job.status.is_finished or job.deleting or spec.kill or spec.suspend
