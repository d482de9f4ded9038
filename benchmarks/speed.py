"""Measures the proxy, paddlectl and the controller beside their references, on sandboxes. Linux only.

It needs wrk, nginx and curl, a quiet machine, and 5 GB in the temporary folder. See docs/benchmarks.md.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import click
from timing import (
    benches,
    chart,
    command_rows,
    console_rows,
    controller_row,
    figures,
    follow_row,
    growth_rows,
    request_rows,
    scale_rows,
    submit_rows,
    wrk_load,
)

from paddle_sandbox.errors import SandboxError

# These rows share one sandbox. `create` leaves thousands of jobs behind, so it comes last.
SHARED_SANDBOX_ROWS = {
    "get": request_rows.get,
    "throughput": request_rows.throughput,
    "polling": request_rows.polling,
    "kubectl": command_rows.kubectl,
    "paddlectl": command_rows.paddlectl,
    "cp": command_rows.cp,
    "resubmit": submit_rows.resubmit,
    "submit-many": submit_rows.submit_many,
    "watches": scale_rows.watches,
    "create": request_rows.create,
}
OWN_SANDBOX_ROWS = {
    "accounts": scale_rows.accounts,
    "controller": controller_row.controller,
    "follow": follow_row.follow,
    "console": console_rows.console,
    "growth": growth_rows.growth,
}
# These rows take minutes, and are measured in the first run only.
SLOW_ROWS = ("cp", "watches", "accounts", "controller")
TOOLS = dict.fromkeys(("get", "throughput", "polling", "create", "accounts"), ("wrk",)) | {
    "cp": ("nginx", "curl")
}


def measure(rows: tuple[str, ...], effort: wrk_load.Effort) -> Iterator[figures.Figure]:
    if shared_rows := [row for name, row in SHARED_SANDBOX_ROWS.items() if name in rows]:
        with benches.start_bench() as bench:
            bench.add_jobs("alice")
            for row in shared_rows:
                yield from row(bench, effort)
    for name, row in OWN_SANDBOX_ROWS.items():
        if name in rows:
            yield from row(effort)


def repeat(rows: tuple[str, ...], effort: wrk_load.Effort, runs: int) -> Iterator[figures.Figure]:
    """Measure the rows several times, each time on new sandboxes."""
    for run in range(runs):
        yield from measure(tuple(row for row in rows if run == 0 or row not in SLOW_ROWS), effort)


@click.command()
@click.argument("rows", nargs=-1, type=click.Choice([*SHARED_SANDBOX_ROWS, *OWN_SANDBOX_ROWS]))
@click.option("--runs", type=click.IntRange(1, 25), default=5, show_default=True, help="Runs of each row.")
@click.option(
    "--rounds", type=click.IntRange(1, 25), default=3, show_default=True, help="A server's turns in a run."
)
@click.option(
    "--seconds", type=click.IntRange(1, 5), default=1, show_default=True, help="The length of a turn."
)
@click.option("--svg", type=click.Path(dir_okay=False, path_type=Path), help="Where to write the plot.")
def main(rows: tuple[str, ...], runs: int, rounds: int, seconds: int, svg: Path | None) -> None:
    """Run the named rows, or all of them. Each figure is printed as it comes, and then the table."""
    rows = rows or (*SHARED_SANDBOX_ROWS, *OWN_SANDBOX_ROWS)
    for row in rows:
        for name in TOOLS.get(row, ()):
            wrk_load.find_tool(name)
    click.echo(f"TLS, authentication, policy and audit are on. Raised: {' '.join(benches.RAISED_LIMITS)}\n")
    results = []
    try:
        with contextlib.closing(repeat(rows, wrk_load.Effort(rounds, seconds), runs)) as measured:
            for figure in measured:
                click.echo(figures.Series([figure]).line(), err=True)
                results.append(figure)
    except SandboxError as error:
        raise click.ClickException(str(error)) from None
    finally:
        table = figures.group_by_work(results)
        medians = [series.median for series in table]
        click.echo("\n".join(["", figures.HEAD, *(series.line() for series in table)]))
        click.echo("".join(f"\n- {figure.work}: {figure.note}" for figure in medians if figure.note))
    if svg:
        chart.plot(svg, medians)


if __name__ == "__main__":
    main()
