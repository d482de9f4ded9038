"""Reports a run in the log and through `paddle_job.log`. Only the first process of a job calls these."""

from __future__ import annotations

import logging
from typing import Mapping

import paddle_job
from paddle_zoo.schedule import Schedule

_log = logging.getLogger(__name__)


def report_start(schedule: Schedule, step: int, processes: int) -> None:
    _log.info(
        "%s with %d %s: %d steps of %d records each",
        f"Resuming after step {step}" if step else "Training",
        processes,
        "process" if processes == 1 else "processes",
        schedule.total_steps,
        schedule.global_batch_size,
    )


def report_step(schedule: Schedule, step: int, values: Mapping[str, float]) -> None:
    epochs = f"{schedule.epoch_of(step)}/{schedule.settings.num_epochs}"
    _log.info("Step %d/%d, epoch %s: %s", step, schedule.total_steps, epochs, _format(values))
    paddle_job.log(values, step=step)


def report_validation(step: int, metrics: Mapping[str, float]) -> None:
    """Reports an evaluation during training. Its names get Keras' prefix, as in `val_loss`."""
    values = {f"val_{name}": value for name, value in metrics.items()}
    _log.info("Evaluation after step %d: %s", step, _format(values))
    paddle_job.log(values, step=step)


def report_evaluation(records: int, metrics: Mapping[str, float]) -> None:
    """Reports the result of the `evaluate` command."""
    _log.info("Evaluation of %d records: %s", records, _format(metrics))
    paddle_job.log(metrics, step=0)


def _format(values: Mapping[str, float]) -> str:
    return " ".join(f"{name}={value:.6g}" for name, value in values.items())
