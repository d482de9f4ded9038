"""Evaluates a Keras model on any number of trainers, with the result of one.

The trainers share out the minibatches and exchange their predictions. Each then updates the metrics with
every minibatch in order, so a metric that is no mean, such as the area under a curve, is exact too.
"""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from paddle_job import Mode
from paddle_zoo.dataset import Dataset, Record, feed_records
from paddle_zoo.definition import ModelDefinition
from paddle_zoo.keras_feed import LabelledFeed
from paddle_zoo.keras_metrics import Metrics
from paddle_zoo.keras_model import blame, build_model, compile_inference
from paddle_zoo.keras_workers import Workers
from paddle_zoo.settings import Settings


class Evaluation:
    def __init__(
        self, settings: Settings, definition: ModelDefinition, workers: Workers, model: Any, data: Dataset
    ) -> None:
        self._workers, self._model, self._data = workers, model, data
        self._minibatches = data.shards(settings.minibatch_size)
        self._loss = definition.loss
        with blame("eval_metrics_fn"):
            self._metrics = definition.eval_metrics_fn() if definition.eval_metrics_fn else {}
        with blame("feed"):
            self._feed = LabelledFeed(definition.feed, Mode.EVALUATION, data)
        self.sample = self._feed.find_sample(settings.minibatch_size)
        self._infer = compile_inference(model, self._feed.spec[0])

    def check(self) -> None:
        """Tries the metrics on one minibatch, so that a fault in them does not wait for training to end."""
        predictions = build_model(self._model, self.sample.features)
        with blame("a metric"):
            self._start_metrics().update(self.sample.labels, predictions, 0.0, self.sample.size)

    def run(self) -> dict[str, float]:
        self.check()
        metrics, workers = self._start_metrics(), self._workers
        for first in range(0, len(self._minibatches), workers.count):
            for result in workers.run_on_all(functools.partial(self._run_minibatch, first + workers.rank)):
                if result:
                    with blame("a metric"):
                        metrics.update(*result)
        with blame("a metric"):
            return metrics.compute()

    def _start_metrics(self) -> Metrics:
        return Metrics(self._metrics, getattr(self._model, "output_names", None) or [])

    def _run_minibatch(self, number: int) -> tuple[Any, Any, float, int] | None:
        if number >= len(self._minibatches):
            return None
        return feed_records(self._run_records, self._data.take(self._minibatches[number]))

    def _run_records(self, records: list[Record]) -> tuple[Any, Any, float, int] | None:
        batch = self._feed(records)
        if batch is None:
            return None
        predictions = self._infer(batch.features)
        loss = float(tf.reduce_mean(self._loss(batch.labels, predictions)))
        return batch.labels, predictions, loss, batch.size
