"""Measures the proxy, paddlectl and the controller beside their references, on sandboxes. Linux only.

It needs wrk, nginx and curl, a quiet machine, and 5 GB in the temporary folder. docs/speed.md has the method.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import click
from timing import benches, calling, commanding, crowding, figures, growing, loading, plotting

from paddle_sandbox.errors import SandboxError

# These share one sandbox. `create` leaves thousands of jobs behind, so it comes last.
SHARING = {
    "get": calling.get,
    "throughput": calling.throughput,
    "polling": calling.polling,
    "kubectl": commanding.kubectl,
    "paddlectl": commanding.paddlectl,
    "cp": commanding.copying,
    "watches": crowding.watches,
    "create": calling.create,
}
ALONE = {"accounts": crowding.accounts, "controller": growing.controller}
TOOLS = dict.fromkeys(("get", "throughput", "polling", "create", "accounts"), ("wrk",)) | {
    "cp": ("nginx", "curl")
}


def measure(rows: tuple[str, ...], effort: loading.Effort) -> Iterator[figures.Figure]:
    if sharing := [row for name, row in SHARING.items() if name in rows]:
        with benches.fresh() as bench:
            bench.add_jobs("alice")
            for row in sharing:
                yield from row(bench, effort)
    for name, alone in ALONE.items():
        if name in rows:
            yield from alone(effort)


@click.command()
@click.argument("rows", nargs=-1, type=click.Choice([*SHARING, *ALONE]))
@click.option(
    "--rounds", type=click.IntRange(1, 25), default=9, show_default=True, help="Turns for each server."
)
@click.option(
    "--seconds", type=click.IntRange(1, 5), default=1, show_default=True, help="The length of a turn."
)
@click.option("--svg", type=click.Path(dir_okay=False, path_type=Path), help="Where to write the plot.")
def main(rows: tuple[str, ...], rounds: int, seconds: int, svg: Path | None) -> None:
    """Runs the rows that are named, or all of them."""
    rows = rows or (*SHARING, *ALONE)
    for row in rows:
        for name in TOOLS.get(row, ()):
            loading.tool(name)
    click.echo(f"TLS, authentication, policy and audit are on. Raised: {' '.join(benches.RAISED)}\n")
    click.echo(figures.HEAD)
    found = []
    try:
        with contextlib.closing(measure(rows, loading.Effort(rounds, seconds))) as measured:
            for figure in measured:
                click.echo(figure.line())
                found.append(figure)
    except SandboxError as error:
        raise click.ClickException(str(error)) from None
    finally:
        click.echo("".join(f"\n- {one.work}: {one.note}" for one in found if one.note))
    if svg:
        plotting.plot(svg, found)


if __name__ == "__main__":
    main()
