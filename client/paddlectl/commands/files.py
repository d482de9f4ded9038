"""`paddlectl ls`, `cat`, `du`, `mkdir`, `rm`, `cp`, `mv` and `publish`, and their 2017 spellings."""

import shlex
import sys
from collections.abc import Sequence

import click

from paddle_core import formatting
from paddle_core.file_paths import show_size
from paddlecloud import records
from paddlecloud.errors import Error, Unreachable
from paddlecloud.storage import files, locations, transfers
from paddlecloud.storage.files import FileInfo, Files
from paddlecloud.storage.locations import Resolver
from paddlectl import options, prompts, terminal

# This is the end of the year 9999, past which no date can be written.
_LAST_SECOND = 253_402_300_799

_recursive = click.option("-r", "-R", "--recursive", is_flag=True, help="Folders, with all that they hold.")
_paths = click.argument("paths", nargs=-1, required=True, metavar="PATH...")
_optional_paths = click.argument("paths", nargs=-1, metavar="[PATH]...")
_sources = click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
_target = click.argument("target")
_verbose = click.option("-v", "--verbose", is_flag=True, help="Print each file.")
_exact = click.option(
    "-T", "--no-target-directory", "exact", is_flag=True, help="TARGET is the copy, even if it is a folder."
)


@click.command(cls=options.Command)
@_optional_paths
@_recursive
@click.option("-l", "--long", is_flag=True, help="With kinds, sizes and times.")
@options.output
@options.namespace
def ls(paths: Sequence[str], recursive: bool, long: bool, output: str | None, namespace: str | None) -> None:
    """List files in storage. Default: your home."""
    entries = _files(namespace).list(paths or "pfs:", recursive=recursive)
    if output:
        described = records.to_json(entries)
        terminal.dump(
            [{key: value for key, value in entry.items() if key != "link" or value} for entry in described],
            output,
        )
    elif long:
        terminal.table(("KIND", "SIZE", "MODIFIED", "NAME"), map(_long_row, entries))
    else:
        for entry in entries:
            name, is_folder = (
                _name_and_link(entry) if sys.stdout.isatty() else entry.name,
                entry.kind == "folder",
            )
            click.secho(terminal.plain(name) + "/" * is_folder, fg="blue" if is_folder else None)


@click.command(cls=options.Command)
@_paths
@options.namespace
def cat(paths: Sequence[str], namespace: str | None) -> None:
    """Print files in storage."""
    for chunk in files.read_chunks(Resolver(options.connect(), namespace), paths):
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()


@click.command(cls=options.Command)
@_optional_paths
@click.option("-b", "--bytes", "in_bytes", is_flag=True, help="Sizes in bytes.")
@options.namespace
def du(paths: Sequence[str], in_bytes: bool, namespace: str | None) -> None:
    """Show how much storage is used. With no path: your home, against its quota."""
    show = str if in_bytes else show_size
    if paths:
        trees = files.measure(Resolver(options.connect(), namespace), paths)
        terminal.table(
            ("SIZE", "FILES", "PATH"), ((show(tree.size), tree.files, tree.path) for tree in trees)
        )
    else:
        usage = _files(namespace).usage()
        terminal.table(("USED", "ALLOWED"), [(show(usage.used), show(usage.allowed))])


@click.command(cls=options.Command)
@_paths
@click.option("-p", "--parents", is_flag=True, expose_value=False, hidden=True)
@options.namespace
def mkdir(paths: Sequence[str], namespace: str | None) -> None:
    """Make folders in storage, with any that are missing above them."""
    _files(namespace).mkdir(paths)


@click.command(cls=options.Command)
@_paths
@_recursive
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
    _files(namespace, verbose).remove(paths, recursive=recursive, force=force)


@click.command(cls=options.Command)
@_sources
@_target
@_recursive
@_exact
@_verbose
@options.namespace
def cp(
    sources: Sequence[str], target: str, recursive: bool, exact: bool, verbose: bool, namespace: str | None
) -> None:
    """Copy files to, from or within storage.

    A path in storage is pfs:PATH, from your home, or starts with /pfs/. Files that are already there are
    skipped, and a copy that was cut off goes on where it stopped.
    """
    connection = options.connect(verbose=verbose)
    planned = transfers.plan_copy(
        Resolver(connection, namespace), sources, target, recursive=recursive, exact=exact
    )
    try:
        report = transfers.copy(planned, connection.reporter)
    except (Unreachable, KeyboardInterrupt):
        if len(planned) == 1 and planned[0].entry.is_dir:
            # Repeating the same command would copy into the folder that this try has made.
            command = shlex.join(["cp", "-rT", str(planned[0].source), str(planned[0].target)])
            terminal.note(
                f"To go on from here: paddlectl {command}" + (f" -n {namespace}" if namespace else "")
            )
        raise
    skipped = f"; {report.unchanged} unchanged" if report.unchanged else ""
    terminal.note(
        f"Copied {formatting.format_count(report.copied, 'file')} ({show_size(report.size)}){skipped}."
    )
    report.raise_if_partial()


@click.command(cls=options.Command)
@_sources
@_target
@_exact
@click.option("-f", "--force", is_flag=True, help="Even the folder of a job that has not ended.")
@_verbose
@options.namespace
def mv(
    sources: Sequence[str], target: str, exact: bool, force: bool, verbose: bool, namespace: str | None
) -> None:
    """Move or rename files in storage.

    Between homes, or to or from this machine, it copies. If all was copied, it then removes each source
    file that has not changed meanwhile.
    """
    _files(namespace, verbose).move(sources, target, exact=exact, force=force)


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
    if (seconds := options.parse_lifetime(expires or "7d")) is None:
        raise click.BadParameter("write a number and s, m, h or d, such as 12h", param_hint="--expires")
    if revoke is not None and not files.LINK_ID.fullmatch(revoke):
        raise click.BadParameter("give an ID that `paddlectl publish` lists", param_hint="--revoke")
    if revoke:
        _files(namespace).revoke_link(revoke)
        terminal.note(f"Revoked the link {revoke}.")
    elif path is None:
        terminal.listing(
            _files(namespace).links(),
            output,
            ("ID", "BY", "EXPIRES", "STATE", "PATH"),
            lambda link: (
                link.id,
                link.maker,
                terminal.format_time(link.expires),
                "active" if link.active else "maker has no rights",
                link.path,
            ),
            empty="No links.",
        )
    elif output:
        terminal.dump(records.to_json(_files(namespace).publish(path, seconds=seconds)), output)
    else:
        link = _files(namespace).publish(path, seconds=seconds)
        terminal.echo(link.url)
        terminal.note(
            f"Link {link.id} expires at {terminal.format_time(link.expires)}. It is shown only now."
        )


@click.group(cls=options.Group, commands=[cp, mv, ls, rm, mkdir])
def pfs() -> None:
    """The storage commands, as the 2017 client grouped them."""


@click.group(cls=options.Group, commands=[ls])
def file() -> None:
    """The storage commands, as the 2017 client grouped them."""


@file.command()
@_sources
@_target
@_recursive
@_verbose
@options.namespace
@click.pass_context
def put(context: click.Context, /, target: str, **others: object) -> None:
    """Upload files or folders."""
    context.invoke(cp, **others | {"target": locations.as_remote(target), "recursive": True})


@file.command()
@_sources
@_target
@_recursive
@_verbose
@options.namespace
@click.pass_context
def get(context: click.Context, /, sources: Sequence[str], **others: object) -> None:
    """Download files or folders."""
    context.invoke(cp, **others | {"sources": [*map(locations.as_remote, sources)], "recursive": True})


def _files(namespace: str | None, verbose: bool = False) -> Files:
    return Files(options.connect(verbose=verbose), namespace, _confirm_in_use)


def _confirm_in_use(sentences: Sequence[str], verb: str) -> None:
    """Ask before taking a folder from a job that has not ended. With no terminal to ask on, refuse."""
    if not prompts.on_terminal():
        raise Error("\n".join([*sentences, f"Nothing was {verb}d. Add -f to {verb} it all the same."]))
    for sentence in sentences:
        terminal.warn(sentence)
    if not prompts.confirm(f"{verb.capitalize()} it all the same?"):
        raise Error(f"nothing was {verb}d")


def _name_and_link(entry: FileInfo) -> str:
    return f"{entry.name} -> {entry.link}" if entry.link else entry.name


def _long_row(entry: FileInfo) -> tuple[str, ...]:
    return (
        "program" if entry.executable else entry.kind,
        show_size(entry.size) if entry.kind == "file" else "",
        terminal.format_time(entry.modified) if 0 <= entry.modified <= _LAST_SECOND else "",
        _name_and_link(entry),
    )
