"""The shell line of a job that runs a model definition with `paddle_zoo`. No I/O.

The line is all that marks such a job, so one that is written by hand in the same form counts too.
"""

import posixpath
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace

from paddle_core.training_job import TrainingJob

TRAIN, EVALUATE, PREDICT = MODES = ("train", "evaluate", "predict")
# These are in the working folder, which is new for each job.
DEFAULT_OUTPUTS = {TRAIN: "output", EVALUATE: "evaluation.json", PREDICT: "predictions.jsonl"}
_RUNNER = "python -m paddle_zoo"


@dataclass(frozen=True)
class ZooCommand:
    mode: str
    # The runner's flags without their dashes. A switch has the value None.
    flags: Mapping[str, str | None]

    def __str__(self) -> str:
        """Each value is joined to its flag, so one that starts with a dash stays a value."""
        flags = (
            f"--{name}" if value is None else f"--{name}={shlex.quote(value)}"
            for name, value in self.flags.items()
        )
        return " ".join([_RUNNER, self.mode, *flags])

    def with_flag(self, name: str, value: str) -> "ZooCommand":
        return replace(self, flags={**self.flags, name: value})


def parse(line: str) -> ZooCommand | None:
    """Return None unless the line is exactly as `ZooCommand` writes one, with no other shell syntax."""
    if not line.startswith(f"{_RUNNER} "):
        return None
    try:
        mode, *words = shlex.split(line.removeprefix(_RUNNER))
    except ValueError:
        return None
    parts = (word.removeprefix("--").partition("=") for word in words)
    command = ZooCommand(mode, {name: value if equals else None for name, equals, value in parts})
    return command if mode in MODES and str(command) == line else None


def command_of(job: TrainingJob) -> ZooCommand | None:
    return parse(_trainer_field(job, "entrypoint"))


def output_of(job: TrainingJob) -> str:
    """Where the job writes its result, as its pods see it. Empty for any other job."""
    output = command.flags.get("output") if (command := command_of(job)) else None
    return posixpath.join(_trainer_field(job, "workspace"), output) if output else ""


def _trainer_field(job: TrainingJob, name: str) -> str:
    return str(job.manifest.get("spec", {}).get("trainer", {}).get(name) or "")
