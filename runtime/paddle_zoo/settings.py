"""The runner's flags, which are ElasticDL's. Each may be spelled with underscores or with dashes."""

from __future__ import annotations

import argparse
import ast
import os
import re
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, Callable, Mapping, NoReturn, Sequence

from paddle_zoo.errors import ZooError

TENSORFLOW, PYTORCH = "tensorflow", "pytorch"
_REQUIRED_FLAGS = {
    "train": ("training_data",),
    "evaluate": ("validation_data", "checkpoint_dir_for_init"),
    "predict": ("prediction_data", "checkpoint_dir_for_init", "output"),
}
_POSITIVE_FLAGS = ("num_epochs", "minibatch_size", "num_minibatches_per_task")


def _default_checkpoint_dir() -> Path:
    return Path(os.environ.get("PADDLE_CLOUD_CHECKPOINT_DIR") or "checkpoints").absolute()


@dataclass(frozen=True)
class Settings:
    """One field for each flag. A number of steps that is 0 means never."""

    command: str
    model_zoo: Path
    model_def: str
    framework: str = ""
    torchrun: bool = False
    training_data: str = ""
    validation_data: str = ""
    prediction_data: str = ""
    num_epochs: int = 1
    minibatch_size: int = 64
    num_minibatches_per_task: int = 8
    evaluation_steps: int = 0
    log_loss_steps: int = 100
    checkpoint_steps: int = 0
    checkpoint_dir: Path = field(default_factory=_default_checkpoint_dir)
    keep_checkpoint_max: int = 0  # 0 keeps them all.
    checkpoint_dir_for_init: Path | None = None
    output: Path | None = None
    overwrite: bool = False
    max_workers: int = 0  # The most trainers that the job may have. 0 means as many as it has.
    seed: int = 0
    log_level: str = "INFO"
    model_params: Mapping[str, Any] = field(default_factory=dict)
    data_reader_params: Mapping[str, Any] = field(default_factory=dict)
    # The names of the model definition's functions.
    loss: str = "loss"
    optimizer: str = "optimizer"
    feed: str = "feed"
    eval_metrics_fn: str = "eval_metrics_fn"
    callbacks: str = "callbacks"
    custom_data_reader: str = "custom_data_reader"

    @property
    def records_per_task(self) -> int:
        """The size of a shard."""
        return self.minibatch_size * self.num_minibatches_per_task

    @property
    def state_dir(self) -> Path:
        """The folder of the runner's own files, such as indexes."""
        return self.checkpoint_dir / ".paddle_zoo"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ZooError(message)


def parse_settings(arguments: Sequence[str]) -> Settings:
    parser = _Parser("python -m paddle_zoo", argument_default=argparse.SUPPRESS, allow_abbrev=False)
    parser.add_argument("command", choices=list(_REQUIRED_FLAGS))
    parser.add_argument("--framework", choices=[TENSORFLOW, PYTORCH])
    parser.add_argument("--torchrun", action="store_true", help="start the processes with torchrun")
    parser.add_argument("--overwrite", action="store_true", help="replace whatever is at --output")
    levels = ["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"]
    parser.add_argument("--log_level", "--log-level", type=str.upper, choices=levels)
    converters: dict[str, Callable[[str], object]] = {
        "str": str,
        "int": _parse_count,
        "Path": _parse_path,
        "Path | None": _parse_path,
        "Mapping[str, Any]": _parse_params,
    }
    for flag in fields(Settings):
        if flag.name not in ("command", "framework", "torchrun", "overwrite", "log_level"):
            parser.add_argument(
                *dict.fromkeys([f"--{flag.name}", f"--{flag.name.replace('_', '-')}"]),
                type=converters[str(flag.type)],
                required=flag.default is MISSING and flag.default_factory is MISSING,
            )
    values = {name: value for name, value in vars(parser.parse_args(arguments)).items() if value is not None}
    for name in ("model_zoo", *_REQUIRED_FLAGS[values["command"]]):
        if not values.get(name):
            raise ZooError(f"{values['command']} needs --{name}")
    for name in _POSITIVE_FLAGS:
        if values.get(name) == 0:
            raise ZooError(f"--{name} must be at least 1")
    return Settings(**values)


def _parse_count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _parse_path(text: str) -> Path | None:
    return Path(text).resolve() if text else None


def _parse_params(text: str) -> dict[str, Any]:
    """Parses `a=1;b=text`. A value is a Python literal, or else a string, and may itself be a semicolon."""
    params: dict[str, Any] = {}
    for pair in filter(str.strip, re.split(r";(?=\s*\w+\s*=)|(?<!=);\s*$", text)):
        name, equals, value = (part.strip(" ") for part in pair.partition("="))
        if not (equals and name.isidentifier()):
            raise argparse.ArgumentTypeError(f"{pair!r} is not of the form name=value")
        try:
            params[name] = ast.literal_eval(value)
        except (ValueError, SyntaxError, TypeError):
            params[name] = {"true": True, "false": False}.get(value.lower(), value)
    return params
