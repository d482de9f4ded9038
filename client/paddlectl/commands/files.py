"""`paddlectl ls`, `cat`, `du`, `mkdir` and `rm`. Every path is in storage, so `pfs:` may be left out."""

import dataclasses
import sys
from collections.abc import Sequence

import click

from paddle_core.file_paths import Steps, show_size
from paddlectl import options, terminal
from paddlectl.errors import Failure
from paddlectl.storage import job_folder_guard, places
from paddlectl.storage.entries import Entry
from paddlectl.storage.places import Resolver
from paddlectl.storage.remote_side import Remote

recursive = click.option(
    "-r",
    "--recursive",
    cls=options.Option,
    old=("-R",),
    is_flag=True,
    help="Folders, with all that they hold.",
)
_paths = click.argument("paths", nargs=-1, required=True, metavar="PATH...")
_optional_paths = click.argument("paths", nargs=-1, metavar="[PATH]...")
# The end of the year 9999, past which no date can be written.
_LAST_SECOND = 253_402_300_799


def _expand(paths: Sequence[str], namespace: str | None) -> list[tuple[Remote, Steps, Entry]]:
    """As in a shell, a path that names a link is the link itself, unless it ends with a slash."""
    resolver, found = Resolver(options.connect(), namespace), []
    for text in paths:
        remote, steps = resolver.remote(text)
        if steps and not text.endswith("/") and (parent := remote.resolve(steps[:-1])):
            named = (*parent[0], steps[-1])
            if entry := remote.find(named):
                found.append((remote, named, entry))
                continue
        found += resolver.remotes(text, follow=True)
    return found


@click.command(cls=options.Command)
@_optional_paths
@recursive
@click.option("-l", "--long", is_flag=True, help="With kinds, sizes and times.")
@options.output
@options.namespace
def ls(paths: Sequence[str], recursive: bool, long: bool, output: str | None, namespace: str | None) -> None:
    """List files in storage. Default: your home."""
    found, rows = _expand(paths or ["pfs:"], namespace), []
    for remote, steps, top in found:
        if not top.is_dir:
            rows.append(dataclasses.replace(top, name=remote.show(steps)))
            continue
        held = list(remote.walk(steps)) if recursive else remote.children(steps)
        for entry in sorted(held, key=lambda entry: entry.steps):
            name = remote.show((*steps, entry.name)) if len(found) > 1 else entry.name
            rows.append(dataclasses.replace(entry, name=name))
    for entry in rows:
        if entry.closed:
            terminal.warn(f"{entry.name} cannot be listed: {entry.closed}")
    if output:
        fields = ("name", "kind", "size", "modified", "executable")
        described = [
            {field: getattr(entry, field) for field in fields} | ({"link": entry.link} if entry.link else {})
            for entry in rows
        ]
        terminal.data(described, output)
    elif long:
        terminal.table(("KIND", "SIZE", "MODIFIED", "NAME"), map(_row, rows))
    else:
        for entry in rows:
            name = _with_link(entry) if sys.stdout.isatty() else entry.name
            click.secho(terminal.plain(name) + "/" * entry.is_dir, fg="blue" if entry.is_dir else None)


def _with_link(entry: Entry) -> str:
    return f"{entry.name} -> {entry.link}" if entry.link else entry.name


def _row(entry: Entry) -> tuple[str, ...]:
    return (
        "program" if entry.executable else entry.kind,
        show_size(entry.size) if entry.kind == "file" else "",
        terminal.moment(entry.modified) if 0 <= entry.modified <= _LAST_SECOND else "",
        _with_link(entry),
    )


@click.command(cls=options.Command)
@_paths
@options.namespace
def cat(paths: Sequence[str], namespace: str | None) -> None:
    """Print files in storage."""
    resolver = Resolver(options.connect(), namespace)
    for place, _ in [one for text in paths for one in resolver.sources(places.marked(text), follow=True)]:
        assert isinstance(place.side, Remote)
        for chunk in place.side.read(place.steps, growing=True):
            sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()


@click.command(cls=options.Command)
@_optional_paths
@click.option("-b", "--bytes", "exact", is_flag=True, help="Sizes in bytes.")
@options.namespace
def du(paths: Sequence[str], exact: bool, namespace: str | None) -> None:
    """Show how much storage is used. With no path: your home, against its quota."""
    show = str if exact else show_size
    if not paths:
        usage = Resolver(options.connect(), namespace).remote("pfs:")[0].usage()
        terminal.table(("USED", "ALLOWED"), [(show(usage.used), show(usage.allowed))])
        return
    rows = []
    for remote, steps, top in _expand(paths, namespace):
        size = files = 0
        for entry in remote.walk(steps) if top.is_dir else [top]:
            size, files = size + entry.size, files + (entry.kind == "file")
            if entry.closed:
                terminal.warn(f"{entry.name} is not counted: {entry.closed}")
        rows.append((show(size), files, remote.show(steps)))
    terminal.table(("SIZE", "FILES", "PATH"), rows)


@click.command(cls=options.Command)
@_paths
@click.option("-p", "--parents", is_flag=True, expose_value=False, hidden=True)
@options.namespace
def mkdir(paths: Sequence[str], namespace: str | None) -> None:
    """Make folders in storage, with any that are missing above them."""
    resolver = Resolver(options.connect(), namespace)
    for remote, steps in [resolver.remote(text) for text in paths]:
        remote.make_folder(steps)


@click.command(cls=options.Command)
@_paths
@recursive
@click.option(
    "-f",
    "--force",
    is_flag=True,
    help="Even the folder of a job that has not ended. A path that is not there is no error.",
)
@click.option("-v", "--verbose", is_flag=True, help="Print each path.")
@options.namespace
def rm(paths: Sequence[str], recursive: bool, force: bool, verbose: bool, namespace: str | None) -> None:
    """Remove files from storage. Nothing is removed unless every path is found."""
    resolver = Resolver(options.connect(), namespace)
    for text in paths:
        if text.endswith("/.") and resolver.remote(text)[1]:
            raise Failure(
                f"{text} is not removed; write {text[:-2]} for the folder, or {text[:-1]}* for what it holds"
            )
    found = [one for text in paths for one in resolver.remotes(text, required=not force)]
    for remote, steps, entry in found:
        if entry.is_dir and not recursive:
            raise Failure(f"{remote.show(steps)} is a folder; add -r to remove it and all that it holds")
    if not force:
        job_folder_guard.confirm_unused([*found, *resolver.emptied(paths)], "remove")
    gone: set[tuple[str | None, Steps]] = set()
    for remote, steps, _ in found:
        if not any((remote.namespace, steps[:depth]) in gone for depth in range(len(steps) + 1)):
            remote.remove(steps, recursive=recursive)
            gone.add((remote.namespace, steps))
            if verbose:
                click.echo(terminal.plain(f"removed {remote.show(steps)}"))
