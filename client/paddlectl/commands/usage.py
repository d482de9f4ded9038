"""`paddlectl get usage`."""

from datetime import datetime

import click

from paddlecloud import usage
from paddlectl import options, usage_report


@click.command("usage")
@usage_report.period_options
@options.namespace
@usage_report.output_option
def get_usage(
    start: datetime | None, end: datetime | None, by: str, namespace: str | None, output: str | None
) -> None:
    """Show the hours of CPUs, GPUs and other resources that your jobs have held."""
    connection = options.connect()
    items = usage.get_usage(connection, namespace or connection.settings.namespace, start, end, by)
    usage_report.show(items, output)
