"""`paddlectl datacenter`."""

import click

from paddlectl import datacenters, options, sign_ins, terminal, token_file
from paddlectl.datacenters import Config, Datacenter
from paddlectl.errors import Failure


@click.group(cls=options.Group)
def datacenter() -> None:
    """List and switch the datacenters that you have signed in to."""


@datacenter.command("list")
@options.output
def list_datacenters(output: str | None) -> None:
    """List datacenters. No server is asked."""
    config = datacenters.read(datacenters.location())
    found = [_describe(config, entry) for entry in config.all.values()]
    if output:
        terminal.data(found, output)
    elif found:
        rows = (
            ("*" if one["current"] else " ", one["name"], one["server"], one["user"], one["credential"])
            for one in found
        )
        terminal.table(("CURRENT", "NAME", "SERVER", "USER", "CREDENTIAL"), rows)
        options.warn_if_shadowed()
    else:
        terminal.note("No datacenters. `paddlectl login SERVER` adds one.")


@datacenter.command()
@click.argument("name")
def use(name: str) -> None:
    """Make NAME the current datacenter."""
    config = datacenters.read(datacenters.location())
    entry = config.choose(name)
    datacenters.save(config.path, entry, current=True)
    click.echo(terminal.plain(f"The current datacenter is {entry.name}."))
    options.warn_if_shadowed()


@datacenter.command()
@click.argument("name")
def remove(name: str) -> None:
    """Sign out of NAME, and forget it."""
    if not name:
        raise click.UsageError("NAME is empty")
    config = datacenters.read(datacenters.location())
    sign_ins.release(config, config.choose(name))
    datacenters.remove(config.path, name)
    click.echo(terminal.plain(f"datacenter {name} removed"))


def _describe(config: Config, entry: Datacenter) -> dict[str, object]:
    try:
        server = entry.server
    except Failure:
        # It may be malformed by holding a password.
        server = "(not an address)"
    held = token_file.find(config.path, server, entry.username)
    kinds = {"password": entry.password, "token": held, "certificate": entry.usercert}
    return {
        "name": entry.name,
        "server": server,
        "user": entry.username,
        "current": entry.name == config.current,
        "credential": next((kind for kind, present in kinds.items() if present), "none"),
    }
