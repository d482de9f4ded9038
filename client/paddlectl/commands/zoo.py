"""`paddlectl train`, `evaluate`, `predict` and `zoo init`."""

import functools
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from paddle_core import frameworks
from paddle_core.zoo_commands import DEFAULT_OUTPUTS, EVALUATE, PREDICT, TRAIN
from paddlecloud.jobs import submission
from paddlecloud.zoo import arguments, model_jobs
from paddlectl import options, starter_files, terminal
from paddlectl.commands import submit

_POSITIVE, _NATURAL = options.Count(1, 2**31 - 1), options.Count(0, 2**31 - 1)
_PATH: dict[str, Any] = {"metavar": "PATH"}
_COUNT: dict[str, Any] = {"type": _POSITIVE, "metavar": "N"}
_STEPS: dict[str, Any] = {"type": _NATURAL, "metavar": "N"}
_MODEL_FLAGS: dict[str, tuple[str, dict[str, Any]]] = {
    "model_zoo": ("The folder that holds your model's file.", {"metavar": "FOLDER", "required": True}),
    "model_def": ("What returns the model.", {"metavar": "MODULE.FUNCTION", "required": True}),
    "training_data": ("A file, folder or pattern: in the zoo, or in storage as pfs:data/x.", _PATH),
    "validation_data": ("The data to evaluate on: in the zoo, or in storage as pfs:data/x.", _PATH),
    "prediction_data": ("A file, folder or pattern: in the zoo, or in storage as pfs:data/x.", _PATH),
    "checkpoint_dir_for_init": ("The weights to start from: a train job's name, or a folder.", _PATH),
    "output": ("Where the result goes. Default: {output}, in the job's folder.", _PATH),
    "overwrite": ("Replace what is at --output.", {"is_flag": True, "default": None}),
    "num_epochs": ("How many times to go through the data. Default: 1.", _COUNT),
    "minibatch_size": ("The records in one process's batch. Default: 64.", _COUNT),
    "num_minibatches_per_task": ("The minibatches in a shard of the data. Default: 8.", _COUNT),
    "evaluation_steps": ("Evaluate after every N steps.", _STEPS),
    "checkpoint_steps": ("Save a checkpoint after every N steps. Default: each epoch.", _STEPS),
    "checkpoint_dir": ("A checkpoint folder in your home. Default: the job's own.", _PATH),
    "keep_checkpoint_max": ("How many checkpoints to keep. Default: all.", _STEPS),
    "model_params": ("Arguments for the model's function, as 'width=64;dropout=0.1'.", {"metavar": "LIST"}),
    "data_reader_params": ("Arguments for the data's reader, written in the same way.", {"metavar": "LIST"}),
    "log_loss_steps": ("Report the loss after every N steps. Default: 100.", _STEPS),
    "seed": ("Fixes the first weights and the order of the records.", _STEPS),
    "log_level": (
        "How much the job prints. Default: INFO.",
        {"type": click.Choice(arguments.LOG_LEVELS, case_sensitive=False), "metavar": "LEVEL"},
    ),
    "job_name": ("As --name.", {"metavar": "NAME"}),
    "image_name": ("As --image.", {"metavar": "IMAGE"}),
    "num_workers": ("As --parallelism.", _COUNT),
    "worker_resource_request": ("For each trainer, as cpu=1,memory=1024Mi,gpu=1.", {"metavar": "LIST"}),
    "envs": ("Set variables, as A=1,B=2.", {"metavar": "LIST"}),
}
# These flags of `submit` have other defaults here.
_OWN_HELP = {
    "name": "Default: the zoo's name, the command and five random characters.",
    "memory": "For each trainer. Default: 2Gi, or 8Gi for each GPU.",
    "image": "Default: the admin's, or else the framework's own.",
    "fault_tolerant": "Retry after a failure, which these jobs always do.",
    "framework": "Default: the one that the model's file imports.",
    "resize_policy": "Default: Restart for Keras, Elastic for PyTorch, and Live to predict.",
    "requirements": "A pip requirements file in the zoo, to install first.",
}
_RUN_FLAGS = {"gitignore", "dry_run", "wait", "follow", "namespace"}
_HELP = {
    TRAIN: """Train a model from its definition alone.

    The job runs in a copy of the zoo, with any number of trainers. Flags may be written with _ or with -.

    \b
      paddlectl train --model_zoo my_zoo --model_def model.custom_model \\
        --training_data pfs:data/train.csv --min-instance 1 --max-instance 4
    """,
    EVALUATE: """Measure a trained model on held-out data.

    \b
      paddlectl evaluate --model_zoo my_zoo --model_def model.custom_model \\
        --validation_data pfs:data/test.csv --checkpoint_dir_for_init JOB
    """,
    PREDICT: """Write a trained model's result for each record.

    \b
      paddlectl predict --model_zoo my_zoo --model_def model.custom_model \\
        --prediction_data pfs:data/new.csv --checkpoint_dir_for_init JOB
    """,
}


def _list_options(mode: str) -> Iterator[click.Parameter]:
    """Each command takes all of ElasticDL's flags, since a script may pass the same ones to all three."""
    for name, (text, attributes) in _MODEL_FLAGS.items():
        yield options.Option(
            [f"--{name}"],
            old=(f"--{name.replace('_', '-')}",),
            help=text.format(output=DEFAULT_OUTPUTS[mode]),
            hidden=not arguments.applies(name, mode),
            **attributes,
        )
    for option in submit.copy_options(arguments.JOB_FIELDS | _RUN_FLAGS):
        option.help = _OWN_HELP.get(str(option.name), option.help)
        if option.name == "framework":
            option.type = click.Choice(arguments.FRAMEWORKS)
        yield option


def _run(
    mode: str, gitignore: bool, dry_run: bool, wait: bool, follow: bool, namespace: str | None, **fields: Any
) -> None:
    reporter, connect = options.reporter(), functools.cache(options.connect)
    prepared = model_jobs.prepare(
        arguments.read(mode, fields),
        namespace=namespace,
        gitignore=gitignore,
        dry_run=dry_run,
        reporter=reporter,
        connect=connect,
    )
    if dry_run:
        submission.dry_run(prepared, reporter, connect)
        submit.print_drafts(prepared.drafts)
    else:
        submit.conclude(connect(), submission.submit(connect(), prepared), wait=wait, follow=follow)


train, evaluate, predict = (
    options.Command(mode, callback=functools.partial(_run, mode), params=[*_list_options(mode)], help=text)
    for mode, text in _HELP.items()
)


@click.group(cls=options.Group)
def zoo() -> None:
    """Start a model zoo, for train, evaluate and predict."""


@zoo.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--framework",
    type=click.Choice(arguments.FRAMEWORKS),
    default=frameworks.TENSORFLOW,
    help="Default: tensorflow, for a Keras model.",
)
def init(folder: Path, framework: str) -> None:
    """Write a small model, with data, that trains as it is.

    It adds model.py, data/ and .paddleignore to FOLDER, and leaves alone any file that is there.
    """
    files = {
        "model.py": starter_files.read_template(f"{framework}_model.py.txt"),
        "data/train.csv": starter_files.generate_points(800, seed=1),
        "data/test.csv": starter_files.generate_points(200, seed=2),
        ".paddleignore": starter_files.read_template("zoo_paddleignore.txt"),
    }
    starter_files.write_missing(folder, files)
    terminal.note(
        f"To train it: paddlectl train --model_zoo {shlex.quote(str(folder))} --model_def model.custom_model"
        " --training_data data/train.csv --validation_data data/test.csv --num_epochs 5 --follow"
    )
