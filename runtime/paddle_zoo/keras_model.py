"""Builds, calls, loads and exports the user's Keras model."""

from __future__ import annotations

import contextlib
import logging
import zipfile
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

from paddle_zoo.definition import ModelDefinition
from paddle_zoo.errors import RetryableError, ZooError, summarize

WEIGHTS_FILE = "weights.npz"
_KERAS_FILE, _H5_FILE, _SAVED_MODEL = "model.keras", "model.weights.h5", "saved_model"
_log = logging.getLogger(__name__)


@contextlib.contextmanager
def blame(what: str) -> Iterator[None]:
    """Surrounds the user's code, whose faults no retry would mend unless they are the machine's."""
    try:
        yield
    except (ZooError, RetryableError, OSError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, tf.errors.OpError) and not isinstance(error, tf.errors.InvalidArgumentError):
            raise
        raise ZooError(f"{what} failed: {summarize(error)}") from error


def create_model(definition: ModelDefinition) -> Any:
    with blame("the model's function"):
        model = definition.model()
    if not isinstance(model, keras.Model):
        raise ZooError(f"--model_def must give a Keras model, not a {type(model).__name__}")
    return model


def build_model(model: Any, features: Any) -> Any:
    """Calls the model once outside a graph, which makes its weights and shows a fault in plain lines."""
    with blame("calling the model"):
        return call_model(model, features, training=False)


def call_model(model: Any, features: Any, training: bool) -> Any:
    return model(_match_inputs(model, features), training=training)


def compile_inference(model: Any, features_spec: Any) -> Any:
    return tf.function(lambda features: call_model(model, features, training=False), [features_spec])


def _match_inputs(model: Any, features: Any) -> Any:
    """Matches a dict of features to a functional model's inputs by name, as Keras 2 did."""
    inputs = getattr(model, "inputs", None)
    if not inputs or not isinstance(features, Mapping) or isinstance(getattr(model, "input", None), Mapping):
        return features
    names = [tensor.name for tensor in inputs]
    if all(name in features for name in names):
        values = [features[name] for name in names]
    elif len(names) == len(features) == 1:
        values = list(features.values())
    else:
        raise ZooError(f"feed gives the features {sorted(features)}, and the model's inputs are {names}")
    return values[0] if len(values) == 1 else values


def save_variables(path: Path, variables: Sequence[Any]) -> None:
    """Keras' own formats include a model's metrics, which no trainer can read without the others."""
    np.savez(path, *(variable.numpy() for variable in variables))


def load_variables(path: Path, variables: Sequence[Any]) -> None:
    try:
        with np.load(path) as saved:
            values = [saved[f"arr_{number}"] for number in range(len(saved))]
    except FileNotFoundError:
        raise ZooError(f"{path.parent} has no {path.name}, so it is not a Keras model's checkpoint") from None
    except (ValueError, EOFError, KeyError, zipfile.BadZipFile):
        raise ZooError(f"{path} is damaged; remove its folder to use the checkpoint before") from None
    if [value.shape for value in values] != [tuple(variable.shape) for variable in variables]:
        raise ZooError(f"{path} was saved from another model or optimizer: the shapes of the weights differ")
    for number, variable in enumerate(variables):
        variable.assign(values[number])


def load_weights(model: Any, path: Path) -> None:
    """Loads a checkpoint's folder, an --output, or a file that Keras saved."""
    choices = [path / WEIGHTS_FILE, path / _KERAS_FILE, path / _H5_FILE, path]
    file = next(filter(Path.is_file, choices), None)
    if file is None:
        raise ZooError(f"--checkpoint_dir_for_init: {path} holds no Keras checkpoint and no {_KERAS_FILE}")
    if file.name == WEIGHTS_FILE:
        load_variables(file, model.weights)
        return
    try:
        model.load_weights(file)
    except Exception as error:
        raise ZooError(f"--checkpoint_dir_for_init: {file} does not fit: {summarize(error)}") from None


def export_model(model: Any, features_spec: Any, folder: Path) -> None:
    """Writes Keras' own file, and a SavedModel, which needs none of the user's classes either."""
    folder.mkdir()
    try:
        model.save(folder / _KERAS_FILE)
    except (NotImplementedError, TypeError, ValueError) as error:
        _log.warning("Keras cannot save this model whole, so %s is written: %s", _H5_FILE, summarize(error))
        (folder / _KERAS_FILE).unlink(missing_ok=True)
        model.save_weights(folder / _H5_FILE)
    with blame("exporting the model"):
        signature = None if getattr(model, "inputs", None) else [features_spec]
        model.export(str(folder / _SAVED_MODEL), verbose=False, input_signature=signature)
