"""The steps of a training run, and those after which it logs, evaluates and saves a checkpoint."""

from __future__ import annotations

from dataclasses import dataclass

from paddle_zoo.settings import Settings


@dataclass(frozen=True)
class Schedule:
    """Every process works out the same schedule. A `step` is the number of optimizer steps that are done."""

    settings: Settings
    records: int
    global_batch_size: int

    @classmethod
    def plan(cls, settings: Settings, records: int, trainers: int, processes_per_trainer: int) -> Schedule:
        """The global batch is that of the most trainers that the job may have, however many it has."""
        processes = (settings.max_workers or trainers) * processes_per_trainer
        return cls(settings, records, settings.minibatch_size * processes)

    @property
    def steps_per_epoch(self) -> int:
        """An epoch's last step may be short."""
        return -(-self.records // self.global_batch_size)

    @property
    def total_steps(self) -> int:
        return self.steps_per_epoch * self.settings.num_epochs

    def epoch_of(self, step: int) -> int:
        """Returns the epoch, counted from 1, that the last of `step` steps belongs to."""
        return -(-step // self.steps_per_epoch)

    def ends_epoch(self, step: int) -> bool:
        return step % self.steps_per_epoch == 0

    def should_log(self, step: int) -> bool:
        return step == 1 or self._is_due(step, self.settings.log_loss_steps)

    def should_evaluate(self, step: int) -> bool:
        return bool(self.settings.validation_data) and self._is_due(step, self.settings.evaluation_steps)

    def should_save(self, step: int) -> bool:
        """Without --checkpoint_steps, each epoch ends with a checkpoint."""
        return self._is_due(step, self.settings.checkpoint_steps or self.steps_per_epoch)

    def _is_due(self, step: int, interval: int) -> bool:
        return step == self.total_steps or (step > 0 and interval > 0 and step % interval == 0)
