"""`paddlectl clean`."""

import click

from paddle_core import durations, formatting
from paddle_core.problems import quote
from paddlecloud.errors import Error
from paddlecloud.jobs import cleanup
from paddlectl import options, prompts, terminal


def _parse_age(_: click.Context, __: click.Parameter, text: str) -> int:
    """The unit is required, because `30` for `30d` would remove nearly every finished job."""
    if text.isdigit() or (seconds := durations.parse(text)) is None:
        raise click.BadParameter(f"{quote(text)} is not a duration with a unit, such as 30d or 12h")
    return seconds


@click.command(cls=options.Command)
@click.option(
    "--older-than",
    required=True,
    callback=_parse_age,
    metavar="DURATION",
    help="How long ago a job must have ended, such as 30d.",
)
@click.option("--dry-run", is_flag=True, help="Show what would be removed, and do nothing else.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@options.namespace
def clean(older_than: int, dry_run: bool, yes: bool, namespace: str | None) -> None:
    """Remove old jobs with their folders, logs and checkpoints.

    It shows the finished jobs and their folders, and asks first. A folder that you chose yourself is never
    removed, and a job stays while another one uses its folders.
    """
    connection = options.connect()
    namespace = namespace or connection.default_namespace()
    plan = cleanup.plan(connection, namespace, older_than)
    if removals := plan.removals:
        rows = [
            (job.name, job.owner, job.phase, f"{terminal.format_age(job.ended)} ago", " ".join(job.folders))
            for job in (removal.summarize() for removal in removals)
        ]
        terminal.table(("NAME", "OWNER", "PHASE", "ENDED", "FOLDERS"), rows)
    for sentence in plan.exceptions:
        terminal.note(sentence)
    if not removals:
        terminal.note(f"There is nothing to remove in {namespace}.")
    if dry_run or not removals:
        return
    if not yes:
        if not prompts.on_terminal():
            raise Error("nothing was removed, since there is no terminal to ask on; add --yes")
        count = formatting.format_count(len(removals), "job")
        if not prompts.confirm(f"Remove {count} in {namespace} and these folders, for good?"):
            raise Error("nothing was removed")
        removals = cleanup.confirm(connection, removals, older_than)
    for job in cleanup.remove(connection, removals):
        terminal.echo(f"job {job.name} removed")
