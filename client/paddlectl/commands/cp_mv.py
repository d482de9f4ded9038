"""`paddlectl cp` and `mv`, and their 2017 spellings."""

import contextlib
import dataclasses
import os
import shlex
import sys
from collections import Counter
from collections.abc import Sequence

import click

from paddle_core import file_paths
from paddle_core.file_paths import Steps
from paddlectl import options, terminal
from paddlectl.commands import files
from paddlectl.errors import Failure, Unreachable
from paddlectl.storage import copier, job_folder_guard, mover, places
from paddlectl.storage.copy_report import CopyReport
from paddlectl.storage.entries import Entry, Item
from paddlectl.storage.local_side import Local
from paddlectl.storage.places import Location, Resolver
from paddlectl.storage.remote_side import Remote
from paddlectl.storage.sides import Side

_Route = tuple[Location, Entry, Location]

_sources = click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
_target = click.argument("target")
_verbose = click.option("-v", "--verbose", is_flag=True, help="Print each file.")
_exact = click.option(
    "-T", "--no-target-directory", "exact", is_flag=True, help="TARGET is the copy, even if it is a folder."
)


@click.command(cls=options.Command)
@_sources
@_target
@files.recursive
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
    routes = _routes(Resolver(options.connect(), namespace), sources, target, exact, follow=True)
    for source, entry, _ in routes:
        if entry.is_dir and not recursive:
            raise Failure(f"{source} is a folder; add -r to copy it")
    report = CopyReport(verbose=verbose)
    try:
        _copy(routes, report)
    except (Unreachable, KeyboardInterrupt):
        if len(routes) == 1 and routes[0][1].is_dir:
            # The same line would now copy into the folder that this try has made.
            again = shlex.join(["cp", "-rT", str(routes[0][0]), str(routes[0][2])])
            terminal.note(
                f"To go on from here: paddlectl {again}" + (f" -n {namespace}" if namespace else "")
            )
        raise
    skipped = f"; {report.unchanged} unchanged" if report.unchanged else ""
    files = "1 file" if report.copied == 1 else f"{report.copied} files"
    terminal.note(f"Copied {files} ({file_paths.show_size(report.size)}){skipped}.")
    _fail_if_partial(report, "Not everything was copied")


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
    if not any(map(places.is_remote, (*sources, target))):
        raise Failure("no path is in storage; write those as pfs:PATH")
    resolver = Resolver(options.connect(), namespace)
    routes = _routes(resolver, sources, target, exact, follow=False)
    probe = mover.MountProbe()
    for source, entry, end in routes:
        if not source.name:
            raise Failure(f"{source} itself cannot be moved; name what is in it, as with /*")
        if entry.kind == "link" and _same_area(source, end) and _leads_to(source, end):
            raise Failure(f"{source} is a link to {end}, and would replace it; nothing was moved")
        probe.require_apart(source, end, is_dir=entry.is_dir)
    if not force:
        stored = [(one.side, one.steps, entry) for one, entry, _ in routes if isinstance(one.side, Remote)]
        job_folder_guard.confirm_unused(
            [*stored, *resolver.emptied(filter(places.is_remote, sources))], "move"
        )
    for source, _, end in routes:
        if isinstance(source.side, Remote) and _same_area(source, end):
            source.side.move(source.steps, end.steps)
            if verbose:
                click.echo(terminal.plain(f"{source} -> {end}"))
    if across := [route for route in routes if not _same_area(route[0], route[2])]:
        report = CopyReport(verbose=verbose)
        copied = _copy(across, report)
        whole = across[0][0] if len(across) == 1 else "every source"
        _fail_if_partial(report, f"Not everything was copied, so {whole} was kept")
        if kept := [sentence for side, items in copied for sentence in mover.remove_copied(side, items)]:
            raise Failure(
                "\n  ".join(["Not everything was moved. These were kept, with all they hold now:", *kept])
            )


def _routes(
    resolver: Resolver, sources: Sequence[str], target: str, exact: bool, *, follow: bool
) -> list[_Route]:
    if not places.is_remote(target) and not all(map(places.is_remote, sources)):
        raise Failure("either the sources or the target must be in storage: pfs:PATH, or /pfs/...")
    found = [one for text in sources for one in resolver.sources(text, follow=follow)]
    end = resolver.target(target)
    there, slash = end.side.find(end.steps), target.endswith(("/", os.sep))
    if len(found) > 1 and exact:
        raise Failure("-T takes one source")
    if there and not there.is_dir and (slash or len(found) > 1 or found[0][1].is_dir):
        raise Failure(f"{end} is not a folder")
    if len(found) > 1 and not (there or slash):
        raise Failure(f'{end} is not a folder; end it with "/" to have it made')
    # So that `cp -r data pfs:data` can be run again.
    namesake = len(found) == 1 and found[0][1].is_dir and found[0][0].name == end.name and not slash
    into = not exact and not namesake and (slash or bool(there and there.is_dir))
    routes = [(source, entry, _inside(end, source.name) if into else end) for source, entry in found]
    for name, count in Counter(source.name for source, _ in found).items():
        if name and count > 1:
            raise Failure(f"{count} sources are called {file_paths.show(name)}, and would replace each other")
    for source, _, place in routes:
        if _same_area(source, place) and place.steps[: len(source.steps)] == source.steps:
            raise Failure(f"{source} cannot go onto or into itself")
    return routes


def _inside(folder: Location, name: str) -> Location:
    return dataclasses.replace(folder, steps=(*folder.steps, name)) if name else folder


def _same_area(one: Location, other: Location) -> bool:
    first, second = one.side, other.side
    return isinstance(first, Remote) and isinstance(second, Remote) and first.namespace == second.namespace


def _leads_to(link: Location, other: Location) -> bool:
    with contextlib.suppress(Failure):
        return isinstance(link.side, Remote) and (link.side.resolve(link.steps) or (None,))[0] == other.steps
    return False


def _copy(routes: Sequence[_Route], report: CopyReport) -> list[tuple[Side, list[Item]]]:
    """Sources on one side share their batches, so that a glob of many files costs few requests."""
    target = routes[0][2].side
    work: dict[object, tuple[Side, list[Item]]] = {}
    for source, entry, end in routes:
        side, steps = source.side, source.steps
        if isinstance(side, Local) and not entry.is_dir:
            side, steps = Local(side.root.parent), (side.root.name,)
        items = work.setdefault((side.show(()), bool(steps)), (side, []))[1]
        beside = _siblings(routes, source) if entry.kind == "link" else []
        items += copier.plan(side, steps, entry, target, end.steps, report, beside=beside)
    _require_distinct_targets(list(work.values()), target)
    for side, items in work.values():
        copier.run(side, target, items, report, routes[0][0].name if len(routes) == 1 else "Copying")
    return list(work.values())


def _siblings(routes: Sequence[_Route], source: Location) -> list[Steps]:
    """The other sources in its folder in storage. They stay beside it in the copy."""
    others = (other for other, _, _ in routes if other != source and other.name and _same_area(source, other))
    return [other.steps for other in others if other.steps[:-1] == source.steps[:-1]]


def _require_distinct_targets(work: Sequence[tuple[Side, list[Item]]], target: Side) -> None:
    """Folders may merge. On macOS and Windows, names that differ only in case are usually one file."""
    folded = isinstance(target, Local) and sys.platform in ("darwin", "win32")
    taken: dict[Steps, tuple[Side, Item]] = {}
    for side, items in work:
        for item in items:
            key = tuple(map(str.casefold, item.target)) if folded else item.target
            first_side, first = taken.setdefault(key, (side, item))
            if first is not item and not (first.entry.is_dir and item.entry.is_dir):
                raise Failure(
                    f"{first_side.show(first.source)} and {side.show(item.source)} would replace each other"
                    f" at {target.show(item.target)}; nothing was copied"
                )


def _fail_if_partial(report: CopyReport, headline: str) -> None:
    if problems := report.failed + report.left_out:
        raise Failure("\n  ".join([f"{headline}:", *problems]))


@click.group(cls=options.Group)
def pfs() -> None:
    """The storage commands, as the 2017 client grouped them."""


@click.group(cls=options.Group)
def file() -> None:
    """The storage commands, as the 2017 client grouped them."""


@file.command()
@_sources
@_target
@files.recursive
@_verbose
@options.namespace
@click.pass_context
def put(context: click.Context, /, target: str, **given: object) -> None:
    """Upload files or folders."""
    context.invoke(cp, **given | {"target": places.marked(target), "recursive": True})


@file.command()
@_sources
@_target
@files.recursive
@_verbose
@options.namespace
@click.pass_context
def get(context: click.Context, /, sources: Sequence[str], **given: object) -> None:
    """Download files or folders."""
    context.invoke(cp, **given | {"sources": [*map(places.marked, sources)], "recursive": True})


for _command in (cp, mv, files.ls, files.rm, files.mkdir):
    pfs.add_command(_command)
file.add_command(files.ls)
