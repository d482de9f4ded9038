"""`train`, `evaluate` and `predict` for a Keras model. See docs/model-definitions.md."""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import Any, Mapping

import keras
import tensorflow as tf

from paddle_zoo import progress
from paddle_zoo.checkpoints import initial_model
from paddle_zoo.dataset import Dataset, Record, feed_records
from paddle_zoo.definition import ModelDefinition
from paddle_zoo.errors import ZooError
from paddle_zoo.keras_evaluation import Evaluation
from paddle_zoo.keras_feed import PredictionFeed
from paddle_zoo.keras_model import blame, build_model, compile_inference, create_model, load_weights
from paddle_zoo.keras_trainer import Training
from paddle_zoo.keras_workers import Workers
from paddle_zoo.output import write_output
from paddle_zoo.predictions import write_predictions
from paddle_zoo.settings import Settings

_join_workers = functools.lru_cache(maxsize=None)(Workers)


def prepare(settings: Settings) -> None:
    """Runs before the user's file is imported. Trainers that predict work alone."""
    if not keras.__version__.startswith("3.") or keras.backend.backend() != "tensorflow":
        raise ZooError(
            "a Keras model needs Keras 3 on its TensorFlow backend, as in TensorFlow 2.16 or later"
        )
    if settings.command != "predict":
        _join_workers()


def train(
    settings: Settings, definition: ModelDefinition, training: Dataset, validation: Dataset | None
) -> None:
    keras.utils.set_random_seed(settings.seed % 2**32)
    # With a seed of TensorFlow's, a random change in `feed` would be the same for every minibatch.
    tf.random.set_seed(None)
    Training(settings, definition, _join_workers(), training, validation).run()


def evaluate(settings: Settings, definition: ModelDefinition, data: Dataset) -> None:
    workers, model = _join_workers(), create_model(definition)
    evaluation = Evaluation(settings, definition, workers, model, data)
    # The chief chooses, since a job that is still training may add a checkpoint at any moment.
    _load_model(model, evaluation.sample.features, workers.run_on_chief(lambda: initial_model(settings)))
    metrics = evaluation.run()

    def report() -> None:
        progress.report_evaluation(len(data), metrics)
        if settings.output:
            with write_output(settings) as file:
                file.write_text(json.dumps(metrics) + "\n")

    workers.run_on_chief(report)


def predict(settings: Settings, definition: ModelDefinition, data: Dataset) -> None:
    model = create_model(definition)
    with blame("feed"):
        feed = PredictionFeed(definition.feed, data)
    sample = feed_records(feed, data.read(0, settings.minibatch_size))
    _load_model(model, _drop_labels(model, sample), initial_model(settings))
    infer = compile_inference(model, _drop_labels(model, feed.spec))

    def predict_records(records: list[Record]) -> list[Any]:
        outputs = infer(_drop_labels(model, feed(records)))
        columns = [column.numpy() for column in tf.nest.flatten(outputs)]
        if any(column.shape[:1] != (len(records),) for column in columns):
            raise ZooError("each output of the model must have one row for each record")
        return [tf.nest.pack_sequence_as(outputs, row) for row in zip(*columns)]

    write_predictions(settings, data, predict_records)


def _load_model(model: Any, features: Any, path: Path | None) -> None:
    assert path
    build_model(model, features)
    load_weights(model, path)


def _drop_labels(model: Any, examples: Any) -> Any:
    """Many a `feed` ignores its mode. A pair is features and labels, unless the model has two inputs."""
    if not (isinstance(examples, tuple) and len(examples) == 2):
        return examples
    has_two_inputs = len(getattr(model, "inputs", None) or ()) == 2
    return examples if has_two_inputs and not isinstance(examples[0], (Mapping, tuple)) else examples[0]
