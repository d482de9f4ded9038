"""`paddlectl publish`."""

import re

import click

from paddlectl import http_client, options, terminal
from paddlectl.errors import Failure
from paddlectl.storage.places import Resolver


@click.command(cls=options.Command)
@click.argument("path", required=False)
@click.option("--expires", metavar="TIME", help="Such as 30m, 12h or 30d. Default: 7d.")
@click.option("--revoke", metavar="ID", help="End this link.")
@options.output
@options.namespace
def publish(
    path: str | None, expires: str | None, revoke: str | None, output: str | None, namespace: str | None
) -> None:
    """Print a link from which anyone can download one file. With no PATH, list the links."""
    if (revoke is not None and path is not None) or (expires and path is None):
        raise click.UsageError("--expires goes with a PATH, and --revoke without one")
    if (seconds := options.lifetime_seconds(expires or "7d")) is None:
        raise click.BadParameter("write a number and s, m, h or d, such as 12h", param_hint="--expires")
    if revoke is not None and not re.fullmatch("[0-9a-f]{10}", revoke):
        raise click.BadParameter("give an ID that `paddlectl publish` lists", param_hint="--revoke")
    connection = options.connect()
    resolver = Resolver(connection, namespace)
    remote, steps = resolver.remote(path or "pfs:")
    if remote.namespace is None:
        raise Failure("only a file in a home can be published; every user can read the public folder")
    links = http_client.path("namespaces", remote.namespace, "links")
    if revoke:
        connection.call("DELETE", f"{links}/{revoke}")
        terminal.note(f"Revoked the link {revoke}.")
    elif path is not None:
        (_, steps, _), *others = resolver.remotes(path, follow=True)
        if others:
            raise Failure(f"a link is to one file, and that pattern matches {len(others) + 1}")
        wanted = {"path": "/".join(steps), "seconds": seconds}
        link = connection.call("POST", links, wanted)
        link["url"] = connection.settings.server + link.pop("target")
        if output:
            terminal.data(link, output)
            return
        click.echo(terminal.plain(link["url"]))
        terminal.note(
            f"Link {link['id']} expires at {terminal.moment(link['expires'])}. It is shown only now."
        )
    else:
        _show(connection.call("GET", links)["items"], output)


def _show(links: list[http_client.Object], output: str | None) -> None:
    if output:
        terminal.data(links, output)
    elif not links:
        terminal.note("No links.")
    else:
        rows = (
            (one["id"], one["maker"], terminal.moment(one["expires"]), _state(one), one["path"])
            for one in links
        )
        terminal.table(("ID", "BY", "EXPIRES", "STATE", "PATH"), rows)


def _state(link: http_client.Object) -> str:
    return "active" if link["active"] else "maker has no rights"
