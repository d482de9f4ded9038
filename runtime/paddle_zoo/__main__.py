"""`python -m paddle_zoo train|evaluate|predict`: checks the input, and hands it to the framework's engine."""

from __future__ import annotations

import importlib
import logging
import os
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Sequence

from paddle_zoo import torchrun
from paddle_zoo.checkpoints import Checkpoints, initial_model
from paddle_zoo.custom_dataset import CustomDataset
from paddle_zoo.dataset import Dataset
from paddle_zoo.definition import ModelDefinition, find_model_file, load_definition
from paddle_zoo.errors import ZooError, format_failure, summarize
from paddle_zoo.file_dataset import FileDataset
from paddle_zoo.output import check_output
from paddle_zoo.settings import PYTORCH, TENSORFLOW, Settings, parse_settings

_ENGINES = {TENSORFLOW: "paddle_zoo.keras_engine", PYTORCH: "paddle_zoo.torch_engine"}
_log = logging.getLogger("paddle_zoo")


def main(arguments: Sequence[str]) -> int:
    model_zoo = Path.cwd()
    try:
        settings = parse_settings(arguments)
        model_zoo = settings.model_zoo
        _start_logging(settings.log_level)
        # These checks come first because importing a framework takes seconds.
        find_model_file(settings)
        initial_model(settings)
        check_output(settings)
        if settings.torchrun and not torchrun.is_worker():
            return torchrun.launch(arguments)
        _run(settings)
    except Exception as error:
        report = format_failure(error, model_zoo, every_frame=_log.level == logging.DEBUG)
        sys.stdout.flush()
        if isinstance(error, ZooError) and torchrun.is_worker():
            torchrun.stop_launcher(report)
        sys.stderr.write(report)
        return 1
    return 0


def _start_logging(level: str) -> None:
    """Logs the runner's messages, and leaves the root logger to the user's file."""
    _log.handlers, _log.propagate = [logging.StreamHandler(sys.stdout)], False
    _log.setLevel(level)


def _run(settings: Settings) -> None:
    # TensorFlow must join its cluster before the user's file can run an operation.
    framework = settings.framework or (TENSORFLOW if "TF_CONFIG" in os.environ else "")
    engine = _load_engine(replace(settings, framework=framework)) if framework else None
    definition = load_definition(settings)
    settings = replace(settings, framework=framework or _detect_framework())
    if settings.command == "train":
        training = open_data(settings, definition, "training_data")
        validation = open_data(settings, definition, "validation_data") if settings.validation_data else None
        if validation:
            _check_columns(training, validation)
        Checkpoints(settings, training).latest()
        data = [training, validation]
    else:
        flag = "validation_data" if settings.command == "evaluate" else "prediction_data"
        data = [open_data(settings, definition, flag)]
    getattr(engine or _load_engine(settings), settings.command)(settings, definition, *data)


def _check_columns(training: Dataset, validation: Dataset) -> None:
    """A `feed` that takes fields by position would measure nonsense if the columns had been moved."""
    first, second = ([str(name).lower() for name in data.column_names] for data in (training, validation))
    if first != second and sorted(first) == sorted(second):
        raise ZooError("--validation_data has the columns of --training_data in another order")


def _detect_framework() -> str:
    imported = [
        name for name, module in ((TENSORFLOW, "tensorflow"), (PYTORCH, "torch")) if module in sys.modules
    ]
    if len(imported) != 1:
        raise ZooError("say which framework the model is in, with --framework tensorflow or pytorch")
    return imported[0]


def _load_engine(settings: Settings) -> ModuleType:
    try:
        engine = importlib.import_module(_ENGINES[settings.framework])
    except ModuleNotFoundError as error:
        raise ZooError(f"this image has no {error.name}; use one that has, or --requirements") from None
    if hasattr(engine, "prepare"):
        engine.prepare(settings)
    return engine


def open_data(settings: Settings, definition: ModelDefinition, flag: str) -> Dataset:
    """Opens the data that a flag names, with the model definition's reader if it has one."""
    origin, params = getattr(settings, flag), settings.data_reader_params
    data: Dataset
    try:
        if make_reader := definition.custom_data_reader:
            reader = make_reader(data_origin=origin, records_per_task=settings.records_per_task, **params)
            data = CustomDataset(reader)
        else:
            data = FileDataset(origin, params, settings.state_dir)
    except ZooError as error:
        raise ZooError(f"--{flag}: {error}") from error.__cause__
    except Exception as error:
        is_final = isinstance(error, (PermissionError, FileNotFoundError, NotADirectoryError))
        if is_final or (definition.custom_data_reader and not isinstance(error, OSError)):
            raise ZooError(f"--{flag}: {summarize(error)}") from error
        raise
    if not len(data):
        header = " below its header" if data.column_names else ""
        raise ZooError(f"--{flag}: {origin} has no records{header}")
    columns = data.column_names
    _log.info(
        "--%s has %d records%s", flag, len(data), f", below the header {columns!r:.200}" if columns else ""
    )
    return data


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
