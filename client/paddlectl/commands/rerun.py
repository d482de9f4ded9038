"""`paddlectl rerun`."""

import dataclasses
import re
from typing import Any

import click

from paddle_core import sweeps
from paddlecloud.errors import Error
from paddlecloud.jobs import reruns, selection
from paddlecloud.jobs.overrides import Overrides
from paddlectl import job_arguments, options, terminal
from paddlectl.commands import submit


def _borrow_field_options() -> list[click.Option]:
    """Return the options of `submit` that set fields. Their help loses its defaults, which do not apply."""
    fields = {field.name for field in dataclasses.fields(Overrides)} - {"name"}
    borrowed = submit.copy_options(fields)
    for option in borrowed:
        option.help = re.sub(r" ?Default: .*", "", option.help or "")
    return borrowed


@click.command(cls=submit.CommandWithEntry)
@job_arguments.job()
@click.option("--resume", is_flag=True, help="Go on from a copy of the old job's checkpoint folder.")
@click.option("--failed", is_flag=True, help="Repeat only a sweep's failed trials, in the same sweep.")
@click.option("--name", help="Default: the old name and five random characters.")
@click.option("--dry-run", is_flag=True, help="Check the job and print its YAML, and do nothing else.")
@click.option("--wait", is_flag=True, help="Wait for the job to end, and exit with its outcome.")
@click.option("--follow", is_flag=True, help="As --wait, and show the job's output.")
@options.namespace
def rerun(
    job: str,
    resume: bool,
    failed: bool,
    dry_run: bool,
    wait: bool,
    follow: bool,
    namespace: str | None,
    **fields: Any,
) -> None:
    """Run a job or a sweep again, as it was submitted.

    The new job gets the old one's code and spec, a new name and a new folder. The flags of submit replace
    its fields.

    \b
      paddlectl rerun mnist -p 8 --follow
      paddlectl rerun mnist --resume --deadline 12h
      paddlectl rerun lr --failed -m 16Gi     # a sweep's failures
    """
    connection, arguments = options.connect(), Overrides(**fields)
    found = selection.select(connection, namespace or connection.default_namespace(), [job])
    if is_sweep := found[0].name != job:
        planned = reruns.plan_sweep(connection, found, arguments, resume=resume, failed=failed)
    elif failed:
        sweep = sweeps.sweep_name(found[0])
        raise Error(f"--failed is for a sweep, and {job} is {f'a trial of {sweep}' if sweep else 'a job'}")
    else:
        planned = reruns.plan_job(connection, found[0], arguments, resume=resume)
    if not planned:
        terminal.note(f"No trial of {job} has failed, so nothing was submitted.")
    elif dry_run:
        submit.print_drafts(reruns.check(connection, planned, arguments))
    else:
        conclude = submit.conclude_sweep if is_sweep and not failed else submit.conclude
        conclude(connection, reruns.submit(connection, planned, arguments), wait=wait, follow=follow)


rerun.params.extend(_borrow_field_options())
