"""`paddlectl datacenter`."""

import click

from paddlecloud import sign_in
from paddlecloud.config import datacenters, token_file
from paddlecloud.config.datacenters import Config, Datacenter
from paddlecloud.errors import Error
from paddlectl import options, terminal


@click.group(cls=options.Group)
def datacenter() -> None:
    """List and switch the datacenters that you have signed in to."""


@datacenter.command("list")
@options.output
def list_datacenters(output: str | None) -> None:
    """List datacenters. No server is asked."""
    config = datacenters.read(datacenters.location())
    described = [_describe(config, entry) for entry in config.all.values()]
    if output:
        terminal.dump(described, output)
    elif described:
        rows = (
            ("*" if row["current"] else " ", row["name"], row["server"], row["user"], row["credential"])
            for row in described
        )
        terminal.table(("CURRENT", "NAME", "SERVER", "USER", "CREDENTIAL"), rows)
        options.warn_if_overridden()
    else:
        terminal.note("No datacenters. `paddlectl login SERVER` adds one.")


@datacenter.command()
@click.argument("name")
def use(name: str) -> None:
    """Make NAME the current datacenter."""
    config = datacenters.read(datacenters.location())
    entry = config.choose(name)
    datacenters.save(config.path, entry, current=True)
    terminal.echo(f"The current datacenter is {entry.name}.")
    options.warn_if_overridden()


@datacenter.command()
@click.argument("name")
def remove(name: str) -> None:
    """Sign out of NAME, and forget it."""
    if not name:
        raise click.UsageError("NAME is empty")
    config = datacenters.read(datacenters.location())
    sign_in.release(config, config.choose(name), options.reporter())
    datacenters.remove(config.path, name)
    terminal.echo(f"datacenter {name} removed")


def _describe(config: Config, entry: Datacenter) -> dict[str, object]:
    try:
        server = entry.server
    except Error:
        # The endpoint is not shown, since it may be malformed by holding a password.
        server = "(not an address)"
    token = token_file.find(config.path, server, entry.username)
    kinds = {
        "password": entry.password,
        "sso": token and token.sso,
        "token": token,
        "certificate": entry.usercert,
    }
    return {
        "name": entry.name,
        "server": server,
        "user": entry.username,
        "current": entry.name == config.current,
        "credential": next((kind for kind, present in kinds.items() if present), "none"),
    }
