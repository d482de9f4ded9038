"""One optimizer step under a tf.distribute strategy.

Keras 3's `fit` fails under MultiWorkerMirroredStrategy, so the step is written with `strategy.run`.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Sequence

import numpy as np
import tensorflow as tf

from paddle_zoo.keras_feed import Batch, without_autograph
from paddle_zoo.keras_model import call_model
from paddle_zoo.keras_workers import Workers, expect_lost_trainers


class TrainingStep:
    """Sums the gradients of a step's minibatches, and applies their mean over all trainers' examples."""

    def __init__(self, workers: Workers, model: Any, loss: Callable[..., Any], batch_spec: Any) -> None:
        self._workers, self._model, self._loss = workers, model, loss
        self._variables = model.trainable_variables
        self._seeds = [variable for variable in model.variables if variable.name == "seed_generator_state"]
        self._sums: Any = None
        spec = (*batch_spec, tf.TensorSpec([]), tf.TensorSpec([None, 2], tf.int64))
        self._differentiate = tf.function(self._run_passes, [[spec] * len(workers.own_replicas)])
        self._add = tf.function(lambda *terms: tf.nest.map_structure(tf.add, *terms), autograph=False)
        self._apply = tf.function(self._run_updates, autograph=False)

    def accumulate(self, batches: Sequence[Batch], seeds: Sequence[Sequence[int]]) -> float:
        """Takes a batch for each replica of this trainer, and returns the sum of their examples' losses.

        A batch whose size is 0 only keeps its replica in step. The seeds decide dropout and its like.
        """
        shape = (len(self._seeds), 2)
        states = [np.random.default_rng(seed).integers(2**30, size=shape) for seed in seeds]
        inputs = [(*batch[:2], float(batch.size), states[number]) for number, batch in enumerate(batches)]
        losses, gradients = zip(*self._differentiate(inputs))
        self._sums = gradients if self._sums is None else self._add(self._sums, gradients)
        return sum(map(float, losses))

    def apply(self, examples: int) -> None:
        """Ends the step, in which all trainers together had this many examples."""
        sums, self._sums = self._sums, None
        if examples:
            with expect_lost_trainers():
                self._apply(sums, tf.constant(examples, tf.float32))

    def _run_passes(self, inputs: Any) -> Any:
        strategy = self._workers.strategy
        return strategy.experimental_local_results(strategy.run(self._run_pass, self._workers.spread(inputs)))

    def _run_pass(self, features: Any, labels: Any, size: Any, states: Any) -> tuple[Any, dict[int, Any]]:
        for number, variable in enumerate(self._seeds):
            variable.assign(tf.cast(states[number], variable.dtype))
        with tf.GradientTape() as tape:
            predictions = call_model(self._model, features, training=True)
            terms = [self._compute_loss(labels, predictions), *map(tf.reduce_sum, self._model.losses)]
            loss = tf.add_n([tf.reduce_mean(tf.cast(term, tf.float32)) for term in terms])
            scaled = self._model.optimizer.scale_loss(loss)
        gradients = {}
        for number, gradient in enumerate(tape.gradient(scaled, self._variables)):
            if gradient is not None:
                gradients[number] = tf.convert_to_tensor(gradient) * tf.cast(size, gradient.dtype)
        return loss * size, gradients

    @without_autograph
    def _compute_loss(self, labels: Any, predictions: Any) -> Any:
        """Under a strategy, Keras' loss classes divide by the number of replicas and other losses do not.

        A strategy belongs to a thread, so a loss that is traced in another one is always a plain mean.
        """
        specs = tf.nest.map_structure(tf.type_spec_from_value, (labels, predictions))
        loss = tf.function(self._call_loss)
        with ThreadPoolExecutor(1) as thread:
            traced = thread.submit(loss.get_concrete_function, *specs).result()
        return traced(labels, predictions)

    def _call_loss(self, labels: Any, predictions: Any) -> Any:
        return self._loss(labels, predictions)

    def _run_updates(self, sums: Any, examples: Any) -> None:
        self._workers.strategy.run(self._run_update, (self._workers.spread(sums), examples))

    def _run_update(self, sums: dict[int, Any], examples: Any) -> None:
        optimizer, replica = self._model.optimizer, tf.distribute.get_replica_context()
        gradients = [total / tf.cast(examples, total.dtype) for total in sums.values()]
        inner = getattr(optimizer, "inner_optimizer", optimizer)
        if inner.clipnorm or inner.global_clipnorm or inner.clipvalue:
            # The optimizer clips each replica's gradients and then sums them. So one replica brings them all.
            is_first = tf.equal(replica.replica_id_in_sync_group, 0)
            gradients = [
                total * tf.cast(is_first, total.dtype) for total in replica.all_reduce("SUM", gradients)
            ]
        optimizer.apply(gradients, [self._variables[number] for number in sums])
