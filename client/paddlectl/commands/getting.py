"""`paddlectl get`."""

import click

from paddle_core import names
from paddlectl import options, printing
from paddlectl.connecting import Object


@click.group(cls=options.Group)
def get() -> None:
    """List things."""


@get.command()
@options.namespace
@click.option("-A", "--all-namespaces", is_flag=True, help="In every namespace that you may see.")
@options.output
def jobs(namespace: str | None, all_namespaces: bool, output: str | None) -> None:
    """List training jobs."""
    connection = options.connect()
    scope = "" if all_namespaces else namespace or connection.settings.namespace
    found = list(connection.items(names.jobs_path(scope)))
    if output:
        for job in found:
            job["metadata"].pop("managedFields", None)
        printing.data({"apiVersion": "v1", "kind": "List", "items": found}, output)
    elif not found:
        printing.note(f"No jobs in {scope or 'any namespace'}.")
    else:
        headings, first = ("NAMESPACE", "NAME", "PHASE", "TRAINERS", "AGE", "MESSAGE"), 1 if scope else 0
        printing.table(headings[first:], (_row(job)[first:] for job in found))


def _row(job: Object) -> tuple[object, ...]:
    metadata, status = job["metadata"], job.get("status", {})
    return (
        metadata["namespace"],
        metadata["name"],
        status.get("phase", "Pending"),
        status.get("trainers", 0),
        printing.age(metadata["creationTimestamp"]),
        status.get("message"),
    )
