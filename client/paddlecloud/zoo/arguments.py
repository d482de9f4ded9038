"""The arguments of train, evaluate and predict, under ElasticDL's names."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from paddle_core import frameworks
from paddle_core.problems import quote, suggest
from paddle_core.zoo_commands import EVALUATE, MODES, PREDICT, TRAIN
from paddlecloud import argument_types
from paddlecloud.errors import Error, Invalid, Problem
from paddlecloud.jobs import overrides
from paddlecloud.jobs.drafts import NOTHING_SUBMITTED
from paddlecloud.jobs.overrides import Overrides

FRAMEWORKS = (frameworks.TENSORFLOW, frameworks.PYTORCH)
LOG_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
# These are the arguments of `submit` that apply. The others say what runs, which here is the zoo's affair.
JOB_FIELDS = frozenset(field.name for field in dataclasses.fields(Overrides)) - {
    "entry", "topology", "pservers", "pserver_cpu", "pserver_memory", "passes",
}  # fmt: skip
# The data without which each mode cannot run.
REQUIRED_DATA = {TRAIN: "training_data", EVALUATE: "validation_data", PREDICT: "prediction_data"}

_MODES_OF = {
    **dict.fromkeys(
        ("training_data", "num_epochs", "evaluation_steps", "checkpoint_steps", "keep_checkpoint_max"),
        (TRAIN,),
    ),
    **dict.fromkeys(("checkpoint_dir", "log_loss_steps"), (TRAIN,)),
    "validation_data": (TRAIN, EVALUATE),
    "prediction_data": (PREDICT,),
}
_MINIMUMS = {
    **dict.fromkeys(("num_epochs", "minibatch_size", "num_minibatches_per_task"), 1),
    **dict.fromkeys(
        ("evaluation_steps", "checkpoint_steps", "keep_checkpoint_max", "log_loss_steps", "seed"), 0
    ),
}
# ElasticDL's names for arguments of `submit`.
_SYNONYMS = {"job_name": "name", "image_name": "image", "num_workers": "trainers"}


@dataclass(frozen=True)
class ModelArguments:
    """What the runner is told. Each is None if it was not given, and the runner's default then applies."""

    model_zoo: str
    model_def: str
    training_data: str | None = None
    validation_data: str | None = None
    prediction_data: str | None = None
    num_epochs: int | None = None
    minibatch_size: int | None = None
    num_minibatches_per_task: int | None = None
    evaluation_steps: int | None = None
    checkpoint_steps: int | None = None
    checkpoint_dir: str | None = None
    keep_checkpoint_max: int | None = None
    checkpoint_dir_for_init: str | None = None
    output: str | None = None
    overwrite: bool | None = None
    model_params: str | None = None
    data_reader_params: str | None = None
    log_loss_steps: int | None = None
    seed: int | None = None
    log_level: str | None = None


@dataclass(frozen=True)
class ZooRequest:
    mode: str
    model: ModelArguments
    job: Overrides
    # The arguments that were given, and mean nothing in this mode.
    unused: tuple[str, ...]
    # For each argument of `submit` that was given under one of ElasticDL's names, this has that name.
    spellings: Mapping[str, str]


def refuse(argument: str, message: str) -> Invalid:
    return Invalid(NOTHING_SUBMITTED, [Problem(message, argument=argument)])


def applies(name: str, mode: str) -> bool:
    return mode in _MODES_OF.get(name, MODES)


def read(mode: str, arguments: Mapping[str, Any]) -> ZooRequest:
    """Sort the arguments into the runner's and the job's, and check all that needs no file and no server."""
    given = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in arguments.items()
        if value is not None
    }
    own = [field.name for field in dataclasses.fields(ModelArguments)]
    known = {*own, *JOB_FIELDS, *_SYNONYMS, "worker_resource_request", "envs"}
    if unknown := sorted(given.keys() - known):
        raise Error(f"{mode} takes no argument {quote(unknown[0])}{suggest(unknown[0], known)}")
    # ElasticDL's default for a path is an empty text, which its users' scripts pass.
    model = {name: given[name] for name in own if given.get(name, "") != ""}
    argument_types.check_arguments(ModelArguments.__init__, model)
    _check_model(mode, model)
    job, spellings = _translate(given)
    argument_types.check_arguments(Overrides.__init__, vars(fields := overrides.from_arguments(**job)))
    if fields.framework not in (None, *FRAMEWORKS):
        raise refuse("framework", f"must be {' or '.join(FRAMEWORKS)}")
    used = {name: value for name, value in model.items() if applies(name, mode)}
    unused = tuple(name for name in model if name not in used and model[name])
    return ZooRequest(mode, ModelArguments(**used), fields, unused, spellings)


def _check_model(mode: str, model: Mapping[str, Any]) -> None:
    for name in ("model_zoo", "model_def", REQUIRED_DATA[mode]):
        if name not in model:
            raise refuse(name, f"{mode} needs this")
    if mode != TRAIN and "checkpoint_dir_for_init" not in model:
        raise refuse("checkpoint_dir_for_init", "name the job that trained the model, or the model's folder")
    for name, minimum in _MINIMUMS.items():
        if name in model and (isinstance(model[name], bool) or model[name] < minimum):
            raise refuse(name, f"must be a whole number of at least {minimum}")
    if mode == TRAIN and model.get("evaluation_steps") and "validation_data" not in model:
        raise refuse("evaluation_steps", "there is no validation data to evaluate on")
    if model.get("log_level", "INFO") not in LOG_LEVELS:
        raise refuse("log_level", f"must be one of {', '.join(LOG_LEVELS)}")


def _translate(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the arguments of `submit`, and the name under which each of ElasticDL's was given."""
    job = {name: value for name, value in given.items() if name in JOB_FIELDS and value != {}}
    spellings = {}

    def put(spelling: str, name: str, value: object) -> None:
        if name in job:
            raise refuse(spelling, f"sets the job's {name}, which another argument sets too")
        job[name], spellings[name] = value, spelling

    def add(spelling: str, name: str, key: str, value: str) -> None:
        if not isinstance(present := job.get(name, {}), Mapping) or key in present:
            raise refuse(spelling, f"{quote(key)} is given twice")
        if not present:
            spellings[name] = spelling
        job[name] = {**present, key: value}

    for spelling, name in _SYNONYMS.items():
        if spelling in given:
            put(spelling, name, given[spelling])
    for key, value in _split_pairs(given, "envs", "A=1,B=2"):
        add("envs", "env", key, value)
    for key, value in _split_pairs(given, spelling := "worker_resource_request", "cpu=1,memory=1024Mi"):
        if key not in ("cpu", "memory", "gpu"):
            add(spelling, "resources", "ephemeral-storage" if key == "disk" else key, value)
        elif key != "gpu":
            put(spelling, key, value)
        elif value.isdecimal() and len(value) < 10:
            put(spelling, "gpus", int(value))
        else:
            raise refuse(spelling, f"gpu must be a whole number, not {quote(value)}")
    return job, spellings


def _split_pairs(given: Mapping[str, Any], name: str, example: str) -> Iterator[tuple[str, str]]:
    if not isinstance(text := given.get(name, ""), str):
        raise refuse(name, f"must be text, such as {example}")
    for pair in filter(str.strip, text.split(",")):
        key, equals, value = pair.partition("=")
        if not (equals and key.strip()):
            raise refuse(name, f"write it as {example}; {quote(pair)} is no such pair")
        yield key.strip(), value.strip()
