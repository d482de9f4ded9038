"""The options and the output that the reports of usage share."""

from collections.abc import Callable, Sequence

import click

from paddle_core import compute_resources
from paddlecloud import records
from paddlecloud.admin_records import Usage
from paddlectl import terminal
from paddlectl.csv_output import as_csv

_DAY = click.DateTime(["%Y-%m-%d"])
_PERIOD_OPTIONS = (
    click.option("--from", "start", type=_DAY, metavar="DATE", help="Default: the first of --to's month."),
    click.option(
        "--to", "end", type=_DAY, metavar="DATE", help="The last day counted. Default: today, in UTC."
    ),
    click.option(
        "--by", type=click.Choice(["day", "month", "year", "total"]), default="total", help="Default: total."
    ),
)

output_option = click.option(
    "-o", "--output", type=click.Choice(["csv", "json", "yaml"]), help="Default: a table."
)


def period_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_PERIOD_OPTIONS):
        command = option(command)
    return command


def show(items: Sequence[Usage], output: str | None) -> None:
    if output in ("json", "yaml"):
        terminal.dump(records.to_json(items), output)
        return
    digits = 6 if output else 2
    # A proxy of an earlier release reports no other resources.
    others = sorted({name for item in items for name in item.resource_hours or ()})
    rows = []
    for item in items:
        hours = (item.cpu_hours, item.gpu_hours, *(item.resource_hours.get(name, 0) for name in others))
        rows.append((item.period, item.namespace, *(f"{amount:.{digits}f}" for amount in hours)))
    columns = [f"{name}{'_gib' * compute_resources.is_in_bytes(name)}_hours" for name in others]
    if output:
        click.echo(as_csv([("period", "namespace", "cpu_hours", "gpu_hours", *columns), *rows]), nl=False)
    else:
        headings = (terminal.plain(column).upper().replace("_", "-") for column in columns)
        terminal.table(("PERIOD", "NAMESPACE", "CPU-HOURS", "GPU-HOURS", *headings), rows)
