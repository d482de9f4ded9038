"""The training loop of a Keras model, with its checkpoints.

A step has the same minibatches at any number of trainers. They are dealt out among the replicas, and a
replica that gets several sums their gradients.
"""

from __future__ import annotations

import functools
import itertools
import json
import logging
import signal
from pathlib import Path
from typing import Any, Iterator, NamedTuple

import keras
import tensorflow as tf

from paddle_job import Mode
from paddle_shards import ElasticSampler, accumulate
from paddle_zoo import keras_model, progress
from paddle_zoo.checkpoints import Checkpoints, initial_model
from paddle_zoo.dataset import Dataset, Record, feed_records
from paddle_zoo.definition import ModelDefinition
from paddle_zoo.errors import ZooError
from paddle_zoo.keras_callbacks import Callbacks
from paddle_zoo.keras_evaluation import Evaluation
from paddle_zoo.keras_feed import LabelledFeed
from paddle_zoo.keras_model import WEIGHTS_FILE, blame
from paddle_zoo.keras_step import TrainingStep
from paddle_zoo.keras_workers import Workers
from paddle_zoo.output import write_output
from paddle_zoo.schedule import Schedule
from paddle_zoo.settings import Settings

_OPTIMIZER_FILE, _STATE_FILE = "optimizer.npz", "state.json"
_log = logging.getLogger(__name__)


class _Share(NamedTuple):
    """What one trainer tells the others at each step."""

    loss: float
    examples: int
    is_terminated: bool


class Training:
    def __init__(
        self,
        settings: Settings,
        definition: ModelDefinition,
        workers: Workers,
        data: Dataset,
        validation: Dataset | None,
    ) -> None:
        self._settings, self._definition, self._workers, self._data = settings, definition, workers, data
        self._schedule = Schedule.plan(settings, len(data), workers.count, len(workers.own_replicas))
        self._checkpoints = Checkpoints(settings, data)
        self._sampler = ElasticSampler(data, num_replicas=1, rank=0, seed=settings.seed)
        with blame("feed"):
            self._feed = LabelledFeed(definition.feed, Mode.TRAINING, data)
        self._sample = self._feed.find_sample(settings.minibatch_size)
        self._model = self._create_model()
        self._training_step = TrainingStep(workers, self._model, definition.loss, self._feed.spec)
        self._callbacks = Callbacks(definition, self._model, self._schedule, workers.is_chief)
        self._evaluation = None
        if validation:
            self._evaluation = Evaluation(settings, definition, workers, self._model, validation)
            self._evaluation.check()
        self._step, self._epoch_loss, self._epoch_examples = 0, 0.0, 0
        self._is_terminated = False

    def run(self) -> None:
        self._notify("on_train_begin", {})
        if latest := self._workers.run_on_chief(self._checkpoints.latest):
            self._resume(latest.path, latest.step)
        if self._workers.is_chief:
            progress.report_start(self._schedule, self._step, self._workers.count)
        handler = signal.signal(signal.SIGTERM, self._note_termination)
        try:
            while not self._is_finished():
                self._run_epoch()
        finally:
            signal.signal(signal.SIGTERM, handler)
        # Both of these may change the weights, so the last evaluation and checkpoint come after them.
        self._model.optimizer.finalize_variable_values(self._model.trainable_variables)
        self._notify("on_train_end", {})
        if self._evaluation:
            self._report_validation(self._evaluate())
        self._workers.run_on_chief(self._save)
        if self._settings.output:
            self._workers.run_on_chief(self._export)

    def _create_model(self) -> Any:
        path = self._workers.run_on_chief(lambda: initial_model(self._settings))
        with self._workers.strategy.scope():
            model = keras_model.create_model(self._definition)
            keras_model.build_model(model, self._sample.features)
            if not model.trainable_variables:
                raise ZooError("the model has no weights to train")
            if path:
                keras_model.load_weights(model, path)
            with blame("optimizer"):
                optimizer = self._definition.optimizer()
            if not isinstance(optimizer, keras.optimizers.Optimizer):
                raise ZooError(f"optimizer() must return a Keras optimizer, not a {type(optimizer).__name__}")
            optimizer.build(model.trainable_variables)
        feed_records(
            functools.partial(self._try_loss, model), self._data.read(0, self._settings.minibatch_size)
        )
        model.optimizer, model.stop_training = optimizer, False
        return model

    def _try_loss(self, model: Any, records: list[Record]) -> None:
        """Computes a loss outside a graph, where a fault has the user's lines, and changes nothing."""
        if batch := self._feed(records):
            predictions = keras_model.call_model(model, batch.features, training=False)
            tf.reduce_mean(self._definition.loss(batch.labels, predictions))

    def _note_termination(self, *_: object) -> None:
        self._is_terminated = True

    def _is_finished(self) -> bool:
        return self._step >= self._schedule.total_steps or bool(self._model.stop_training)

    def _run_epoch(self) -> None:
        schedule = self._schedule
        epoch, first = divmod(self._step, schedule.steps_per_epoch)
        self._begin_epoch(epoch, is_resumed=first > 0)
        for number, minibatches in enumerate(self._plan_steps(), first):
            self._callbacks.notify("on_train_batch_begin", number, {})
            is_terminated = self._run_step(minibatches)
            logs = {"loss": self._epoch_loss / max(self._epoch_examples, 1)}
            self._callbacks.notify("on_train_batch_end", number, logs)
            ends_epoch = schedule.ends_epoch(self._step) or self._model.stop_training
            is_due = schedule.should_evaluate(self._step) and not self._is_finished()
            if self._evaluation and (is_due or (ends_epoch and self._callbacks)):
                metrics = self._evaluate()
                logs.update({f"val_{name}": value for name, value in metrics.items()})
                if is_due:
                    self._report_validation(metrics)
            if ends_epoch:
                self._notify("on_epoch_end", epoch, logs)
            if self._is_finished():
                return
            if is_terminated or schedule.should_save(self._step):
                self._workers.run_on_chief(self._save)
            if is_terminated:
                _log.info("Stopping on SIGTERM, with a checkpoint of step %d", self._step)
                raise SystemExit(128 + signal.SIGTERM)

    def _begin_epoch(self, epoch: int, is_resumed: bool) -> None:
        self._sampler.set_epoch(epoch)
        if not is_resumed:
            self._epoch_loss, self._epoch_examples = 0.0, 0
        optimizer = self._model.optimizer
        rate = float(tf.identity(optimizer.learning_rate))
        self._notify("on_epoch_begin", epoch, {})
        if is_resumed and float(tf.identity(optimizer.learning_rate)) != rate:
            optimizer.learning_rate = (
                rate  # The checkpoint has this epoch's rate, which must not decay twice.
            )

    def _notify(self, event: str, *arguments: Any) -> None:
        if self._callbacks:
            self._workers.run_on_all(lambda: self._callbacks.notify(event, *arguments))

    def _plan_steps(self) -> Iterator[list[list[int]]]:
        """Yields the record numbers of each minibatch, for each step that is left of the epoch."""
        minibatches: list[list[int]] = []
        for batch in accumulate(
            self._sampler, self._settings.minibatch_size, self._schedule.global_batch_size
        ):
            minibatches.append(batch)
            if batch.ends_step:
                yield minibatches
                minibatches = []

    def _run_step(self, minibatches: list[list[int]]) -> bool:
        """Returns whether any trainer has been told to stop."""
        shares = self._workers.run_on_all(lambda: self._accumulate(minibatches))
        loss, examples = sum(share.loss for share in shares), sum(share.examples for share in shares)
        self._training_step.apply(examples)
        self._sampler.advance(sum(map(len, minibatches)))
        self._step += 1
        self._epoch_loss += loss
        self._epoch_examples += examples
        if examples and self._workers.is_chief and self._schedule.should_log(self._step):
            progress.report_step(self._schedule, self._step, {"loss": loss / examples})
        return any(share.is_terminated for share in shares)

    def _accumulate(self, minibatches: list[list[int]]) -> _Share:
        loss, examples = 0.0, 0
        # A replica with no minibatch still makes its pass, because a layer may hold a collective.
        padding = self._sample._replace(size=0)
        for first in range(0, len(minibatches), self._workers.replicas):
            numbers = [first + replica for replica in self._workers.own_replicas]
            groups = [self._data.take(minibatches[n]) if n < len(minibatches) else [] for n in numbers]
            batches = [(self._feed(records) if records else None) or padding for records in groups]
            seeds = [(self._settings.seed, self._step, number) for number in numbers]
            with blame("a training step"):
                try:
                    loss += self._training_step.accumulate(batches, seeds)
                except tf.errors.InvalidArgumentError:
                    # This names the record, if the cause is one such as a label that is out of range.
                    records = list(itertools.chain(*groups))
                    feed_records(functools.partial(self._try_loss, self._model), records)
                    raise
            examples += sum(batch.size for batch in batches)
        return _Share(loss, examples, self._is_terminated)

    def _evaluate(self) -> dict[str, float]:
        assert self._evaluation
        if self._workers.count > 1:
            # Each trainer has its own moving averages of BatchNormalization. The chief's are the model's.
            weights = self._model.non_trainable_weights
            values = self._workers.run_on_chief(lambda: [weight.numpy() for weight in weights])
            for number, weight in enumerate(weights):
                weight.assign(values[number])
        return self._evaluation.run()

    def _report_validation(self, metrics: dict[str, float]) -> None:
        if self._workers.is_chief:
            progress.report_validation(self._step, metrics)

    def _save(self) -> None:
        state = {
            "sampler": self._sampler.state_dict(),
            "global_batch_size": self._schedule.global_batch_size,
            "epoch_loss": [self._epoch_loss, self._epoch_examples],
            "callbacks": self._callbacks.get_state(),
            # A run that a callback has stopped goes on only if it is given another length.
            "stopped_short_of": self._schedule.total_steps if self._model.stop_training else None,
        }
        with self._checkpoints.save(self._step) as folder:
            keras_model.save_variables(folder / WEIGHTS_FILE, self._model.weights)
            keras_model.save_variables(folder / _OPTIMIZER_FILE, self._model.optimizer.variables)
            (folder / _STATE_FILE).write_text(json.dumps(state))

    def _resume(self, folder: Path, step: int) -> None:
        keras_model.load_variables(folder / WEIGHTS_FILE, self._model.weights)
        keras_model.load_variables(folder / _OPTIMIZER_FILE, self._model.optimizer.variables)
        try:
            state = json.loads((folder / _STATE_FILE).read_text())
            self._sampler.load_state_dict(state["sampler"])
        except ValueError as error:
            raise ZooError(f"cannot resume from {folder}: {error}") from None
        if state["global_batch_size"] != self._schedule.global_batch_size:
            raise ZooError(
                f"{folder} was trained in steps of {state['global_batch_size']} records, and this run's have "
                f"{self._schedule.global_batch_size}; keep --minibatch_size and the most trainers as they "
                "were, or give it as --checkpoint_dir_for_init, with another --checkpoint_dir"
            )
        self._step = step
        self._epoch_loss, self._epoch_examples = state["epoch_loss"]
        self._callbacks.set_state(state["callbacks"])
        self._model.stop_training = state["stopped_short_of"] == self._schedule.total_steps

    def _export(self) -> None:
        """Exports a copy that belongs to no strategy and has no optimizer."""
        copy = keras_model.create_model(self._definition)
        keras_model.build_model(copy, self._sample.features)
        copy.set_weights(self._model.get_weights())
        with write_output(self._settings) as folder:
            keras_model.export_model(copy, self._feed.spec[0], folder)
        _log.info("Wrote the model to %s", self._settings.output)
