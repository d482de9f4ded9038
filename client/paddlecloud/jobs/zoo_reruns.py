"""Adapts the command of a model definition's job to its rerun."""

from paddle_core import job_spec, zoo_commands
from paddle_core.job_folders import CHECKPOINT_VARIABLE
from paddlecloud.connection import Connection
from paddlecloud.jobs.drafts import Draft
from paddlecloud.storage.locations import Resolver

_ENTRYPOINT = ("spec", "trainer", "entrypoint")


def adapt(connection: Connection, namespace: str, draft: Draft) -> Draft:
    """Make room for more trainers, and spare the first run's output. Other jobs are left alone."""
    if not (command := zoo_commands.parse(str(draft.get(*_ENTRYPOINT)))):
        return draft
    _, most = job_spec.instance_range(draft.get("spec", "trainer"))
    before, output = command.flags.get("max_workers") or "", command.flags.get("output") or ""
    # A checkpoint counts its steps in the first run's global batch, which more trainers then share.
    may_resume = any(variable["name"] == CHECKPOINT_VARIABLE for variable in draft.get("spec", "env") or ())
    if before.isdecimal() and most > int(before) and not may_resume:
        command = command.with_flag("max_workers", str(most))
        if command.mode == zoo_commands.TRAIN:
            connection.reporter.warn(f"the global batch grows with the trainers, from {before} to {most}")
    if (
        output.startswith("/pfs/")
        and "overwrite" not in command.flags
        and Resolver(connection, namespace).is_occupied(output)
    ):
        default = zoo_commands.DEFAULT_OUTPUTS[command.mode]
        command = command.with_flag("output", default)
        connection.reporter.warn(f"{output} already exists, so the rerun writes {default} in its own folder")
    return draft.set(_ENTRYPOINT, str(command))
