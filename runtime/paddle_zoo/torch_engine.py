"""Trains, evaluates and predicts with a PyTorch module. See docs/model-definitions.md in PaddleCloud."""

from __future__ import annotations

import json
import logging

from paddle_zoo import progress
from paddle_zoo.checkpoints import initial_model
from paddle_zoo.dataset import Dataset
from paddle_zoo.definition import ModelDefinition
from paddle_zoo.output import write_output
from paddle_zoo.predictions import write_predictions
from paddle_zoo.settings import Settings
from paddle_zoo.torch_metrics import Evaluator
from paddle_zoo.torch_model import Model
from paddle_zoo.torch_trainer import Trainer
from paddle_zoo.torch_workers import Workers, choose_device, join_workers

_log = logging.getLogger(__name__)


def train(
    settings: Settings, definition: ModelDefinition, training: Dataset, validation: Dataset | None
) -> None:
    with join_workers() as workers:
        trainer = Trainer(settings, definition, training, validation, workers)
        trainer.train()
        if workers.is_chief and settings.output:
            with write_output(settings) as folder:
                folder.mkdir()
                trainer.model.save_weights(folder)
                trainer.model.export(folder, training)
            _log.info("Wrote the model to %s", settings.output)


def evaluate(settings: Settings, definition: ModelDefinition, data: Dataset) -> None:
    with join_workers() as workers:
        model = _load_model(settings, definition, workers)
        metrics = Evaluator(settings, definition, data).evaluate(model, workers)
        if workers.is_chief:
            progress.report_evaluation(len(data), metrics)
            if settings.output:
                with write_output(settings) as file:
                    file.write_text(json.dumps(metrics) + "\n")


def predict(settings: Settings, definition: ModelDefinition, data: Dataset) -> None:
    model = _load_model(settings, definition, Workers(choose_device()))
    with model.use_for_inference():
        write_predictions(settings, data, lambda records: model.predict(data, records))


def _load_model(settings: Settings, definition: ModelDefinition, workers: Workers) -> Model:
    model = Model(definition, workers.device, settings.seed)
    # The chief chooses, since a job that is still training may add a checkpoint at any moment.
    weights = workers.broadcast(initial_model(settings))
    assert weights
    model.load_weights(weights)
    return model
