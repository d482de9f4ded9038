"""`paddlectl submit`."""

from pathlib import Path

import click

from paddlectl import files, options
from paddlectl.connecting import path
from paddlectl.errors import Refused
from paddlectl.printing import plain


@click.command(cls=options.Command)
@click.option(
    "-f", "--file", required=True, type=click.Path(path_type=Path), help="TrainingJobs as YAML; - for stdin."
)
@options.namespace
def submit(file: Path, namespace: str | None) -> None:
    """Submit training jobs. All are checked before any is created."""
    source, connection = files.read(file), options.connect()
    query = {"namespace": namespace or connection.settings.namespace}
    try:
        answer = connection.call(
            "POST", path("jobs"), source.text.encode(), query=query, content_type="application/yaml"
        )
    except Refused as refusal:
        raise files.explained(refusal, {"": source}) from None
    files.show(answer["warnings"], {"": source}, warning=True)
    for job in answer["items"]:
        click.echo(plain(f"job {job['metadata']['name']} submitted to {job['metadata']['namespace']}"))
