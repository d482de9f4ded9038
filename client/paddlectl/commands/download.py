"""`paddlectl download`."""

from pathlib import Path

import click

from paddle_core import formatting
from paddle_core.file_paths import show_size
from paddlecloud.jobs import job_output, selection
from paddlectl import job_arguments, options, terminal


@click.command(cls=options.Command)
@job_arguments.job()
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--checkpoints/--no-checkpoints", default=True, help="With its checkpoint folder. Default: yes."
)
@click.option("-f", "--force", is_flag=True, help="Replace files in FOLDER that have other contents.")
@click.option("-v", "--verbose", is_flag=True, help="Print each file.")
@options.namespace
def download(
    job: str, folder: Path | None, checkpoints: bool, force: bool, verbose: bool, namespace: str | None
) -> None:
    """Fetch what a job wrote, without its code.

    The files go to FOLDER, which by default has the job's name, and its checkpoints to checkpoints/ in there.
    For a sweep, each trial gets a folder in FOLDER.
    """
    connection, top = options.connect(verbose=verbose), folder or Path(job)
    for found in selection.select(connection, namespace or connection.default_namespace(), [job]):
        is_trial = found.name != job
        if is_trial and not found.status.attempt:
            connection.reporter.warn(f"{found.name} has not started, so it has written nothing")
            continue
        target = top / found.name if is_trial else top
        report = job_output.download(connection, found, target, checkpoints=checkpoints, force=force)
        files = f"{formatting.format_count(report.copied, 'file')} ({show_size(report.size)})"
        if report.copied or report.unchanged:
            skipped = f"; {report.unchanged} unchanged" if report.unchanged else ""
            terminal.note(f"Downloaded {files} to {target}{skipped}.")
        else:
            terminal.note(
                f"{found.name} has no files to download. `paddlectl logs {found.name}` shows what it printed."
            )
