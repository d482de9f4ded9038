"""`paddlectl get nodes`."""

from typing import TYPE_CHECKING

import click

from paddle_core import formatting
from paddlectl import options, terminal

if TYPE_CHECKING:
    from paddlecloud.nodes import NodeKind, Nodes

_HEADINGS = ("NODES", "DEVICES FREE", "CPUS FREE", "MEMORY FREE", "SELECTORS", "TAINTS")


@click.command("nodes")
@options.namespace
@options.output
def get_nodes(namespace: str | None, output: str | None) -> None:
    """Show the kinds of node that your jobs can use, and what is free."""
    from paddlecloud import nodes, records

    connection = options.connect()
    found = nodes.get_nodes(connection, namespace or connection.settings.namespace)
    if found.stale:
        moment = terminal.format_time(found.updated)
        terminal.warn(f"these figures are stale: paddle-controller last wrote them at {moment}")
    if output:
        terminal.dump(records.to_json(found), output)
    else:
        _print_table(found)


def _print_table(found: "Nodes") -> None:
    if found.kinds:
        terminal.table(_HEADINGS, map(_build_row, found.kinds))
    else:
        terminal.note("No node is ready for your jobs.")
    if found.selectors:
        terminal.echo(f"A job's nodeSelector may use: {', '.join(found.selectors)}")
    else:
        terminal.echo("A job may use no nodeSelector; an admin can allow some in job.nodeSelectors.")


def _build_row(kind: "NodeKind") -> tuple[object, ...]:
    free, total = kind.free, kind.total
    devices = sorted(total.keys() - {"millicores", "memory"})
    return (
        kind.count,
        ", ".join(f"{free[name]}/{total[name]} {name}" for name in devices),
        f"{free['millicores'] / 1000:.12g}/{total['millicores'] / 1000:.12g}",
        f"{formatting.format_size(free['memory'])}/{formatting.format_size(total['memory'])}",
        ",".join(f"{key}={value}" for key, value in kind.labels.items()),
        ",".join(kind.taints),
    )
