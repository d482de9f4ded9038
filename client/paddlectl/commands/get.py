"""`paddlectl get`, and the 2017 client's `jobs` and `quota`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from paddle_core import compute_resources, formatting, job_summary, names
from paddlectl import options, terminal
from paddlectl.commands import secret
from paddlectl.errors import Refused
from paddlectl.http_client import Connection, Object
from paddlectl.jobs import arguments, handles, rows, watches
from paddlectl.jobs.handles import Handle


class _Get(arguments.KindGroup):
    spellings = {  # noqa: RUF012
        **dict.fromkeys(arguments.KIND_WORDS, "tj"),
        **dict.fromkeys(("job", "jobs"), "jobs"),
        **dict.fromkeys(("pod", "po"), "pods"),
        **dict.fromkeys(("event", "ev"), "events"),
        "worker": "workers",
        "quotas": "quota",
        "registries": "registry",
        "secret": "secrets",
    }


@click.group(cls=_Get, commands=[secret.get_registry, secret.get_secrets])
def get() -> None:
    """List jobs, workers, your quota and more."""


@dataclass(frozen=True)
class _View:
    connection: Connection
    # Empty for every namespace.
    scope: str
    watch: bool
    output: str | None

    @classmethod
    def of(cls, namespace: str | None, all_namespaces: bool, watch: bool, output: str | None) -> "_View":
        connection = options.connect()
        return cls(
            connection, "" if all_namespaces else namespace or connection.settings.namespace, watch, output
        )

    def handle(self, name: str) -> Handle:
        if not self.scope:
            raise click.UsageError("a job's name needs one namespace; leave out -A")
        return Handle(self.connection, self.scope, name)

    def show(
        self,
        kind: rows.Kind,
        wanted: Callable[[Object], bool] = lambda _: True,
        *,
        hide: Callable[[Object], bool] = lambda _: False,
        single: bool = False,
        empty: str = "",
        selectors: dict[str, str] | None = None,
    ) -> None:
        """`hide` is for the first listing only: a watch shows a job's end."""
        path, selectors = kind.path(self.scope), selectors or {}
        seen = list(self.connection.items(path, **selectors))
        found = sorted(filter(wanted, seen), key=lambda one: (one["metadata"]["namespace"], kind.order(one)))
        shown = [one for one in found if not hide(one)]
        table = terminal.Table((*(() if self.scope else ("NAMESPACE",)), *kind.headings), growing=self.watch)
        if not self.output:
            if shown:
                table.add(self._row(kind, one) for one in shown)
            else:
                which = f"unfinished {kind.plural}" if found else kind.plural
                terminal.note(empty or f"No {which} in {self.scope or 'any namespace'}.")
        elif self.watch or single:
            for one in shown:
                self._dump(one)
        else:
            terminal.data({"apiVersion": "v1", "kind": "List", "items": list(map(_tidy, shown))}, self.output)
        if hidden := len(found) - len(shown):
            terminal.note(f"-a also lists {formatting.format_count(hidden, 'finished job')}.")
        if self.watch:
            self._watch(kind, table, seen, wanted, selectors)

    def _watch(
        self,
        kind: rows.Kind,
        table: terminal.Table,
        seen: list[Object],
        wanted: Callable[[Object], bool],
        selectors: dict[str, str],
    ) -> None:
        def gist(row: rows.Row) -> list[object]:
            return [cell for cell, heading in zip(row, table.headings, strict=True) if heading != "AGE"]

        said = {one["metadata"]["uid"]: gist(self._row(kind, one)) for one in seen}
        for exists, one in watches.changes(self.connection, kind.path(self.scope), seen, selectors):
            if not wanted(one) or (kind is rows.EVENTS and not exists):
                continue
            if self.output:
                self._dump(one)
                continue
            row = self._row(kind, one, exists)
            if said.pop(uid := one["metadata"]["uid"], None) != gist(row):
                table.add([row])
            if exists:
                said[uid] = gist(row)

    def _row(self, kind: rows.Kind, one: Object, exists: bool = True) -> rows.Row:
        name, phase, *rest = kind.row(one)
        return (
            *(() if self.scope else (one["metadata"]["namespace"],)),
            name,
            phase if exists else "Deleted",
            *rest,
        )

    def _dump(self, one: Object) -> None:
        assert self.output
        if self.watch and self.output == "yaml":
            click.echo("---")
        terminal.data(_tidy(one), self.output)


def _tidy(one: Object) -> Object:
    return one | {
        "metadata": {key: value for key, value in one["metadata"].items() if key != "managedFields"}
    }


def _listing(command: Callable[..., None]) -> Callable[..., None]:
    for decorate in (
        options.output,
        click.option("-w", "--watch", is_flag=True, help="Go on, and show each change."),
        click.option("-A", "--all-namespaces", is_flag=True, help="In every namespace that you may see."),
        options.namespace,
    ):
        command = decorate(command)
    return command


# The 2017 client took -a before any kind.
_always_all = click.option("-a", "--all", is_flag=True, hidden=True, expose_value=False)


def _show_jobs(view: _View, given: tuple[str, ...], everything: bool) -> None:
    for name in given:
        view.handle(name).get()
    view.show(
        rows.JOBS,
        lambda job: not given or job["metadata"]["name"] in given,
        hide=lambda job: not (everything or given) and handles.is_finished(job),
        single=len(given) == 1,
        selectors={"fieldSelector": f"metadata.name={given[0]}"} if len(given) == 1 else {},
    )


@get.command()
@arguments.jobs(required=False)
@click.option("-a", "--all", "everything", is_flag=True, help="Finished jobs too.")
@_listing
def jobs(jobs: tuple[str, ...], everything: bool, **view: Any) -> None:
    """List the jobs that have not finished."""
    _show_jobs(_View.of(**view), jobs, everything)


@get.command()
@arguments.jobs(required=False)
@_always_all
@_listing
def tj(jobs: tuple[str, ...], **view: Any) -> None:
    """List all jobs, as kubectl does."""
    _show_jobs(_View.of(**view), jobs, True)


@get.command()
@arguments.job(required=False)
@_always_all
@_listing
def workers(job: str | None, **given: Any) -> None:
    """List the trainers and parameter servers of one job, or of all."""
    view = _View.of(**given)
    said = job and f"{job} has no workers. {job_summary.status(view.handle(job).get())['message']}".strip()
    view.show(
        rows.PODS,
        empty=said or "",
        selectors={"labelSelector": f"{names.JOB_LABEL}={job}" if job else names.JOB_LABEL},
    )


@get.command()
@click.argument("pod", nargs=-1)
@_always_all
@_listing
def pods(pod: tuple[str, ...], **given: Any) -> None:
    """List pods, as kubectl does. Each worker is a pod."""
    view = _View.of(**given)
    for name in pod:
        if not (view.scope and names.is_dns_label(name)):
            raise click.UsageError("name a pod as `get pods` lists it, and leave out -A")
        view.connection.call("GET", f"{rows.PODS.path(view.scope)}/{name}")
    view.show(rows.PODS, lambda one: not pod or one["metadata"]["name"] in pod, single=len(pod) == 1)


@get.command()
@arguments.job(required=False)
@_always_all
@_listing
def events(job: str | None, **given: Any) -> None:
    """List what has happened lately, to one job or to all."""
    view = _View.of(**given)
    about = (
        {"fieldSelector": f"involvedObject.uid={view.handle(job).get()['metadata']['uid']}"} if job else {}
    )
    view.show(rows.EVENTS, selectors=about)


@get.command()
@_always_all
@options.namespace
@options.output
def quota(namespace: str | None, output: str | None) -> None:
    """Show how much you use, and how much you may."""
    from paddlectl.storage import home_files as storage

    connection = options.connect()
    namespace = namespace or connection.settings.namespace
    found = compute_resources.summarize_quotas(
        list(connection.items(handles.core_path(namespace, "resourcequotas")))
    )
    try:
        usage = storage.usage(connection, namespace)
        found.append({"resource": "storage", "used": usage.used, "allowed": usage.allowed or None})
    except Refused as refusal:
        terminal.warn(f"storage is left out: {refusal.message}")
    if output:
        terminal.data(found, output)
        return

    def cell(one: Object, key: str) -> object:
        if one[key] is None:
            return "no limit"
        return formatting.format_size(one[key]) if one["resource"] in ("memory", "storage") else one[key]

    lines = ((one["resource"], cell(one, "used"), cell(one, "allowed")) for one in found)
    terminal.table(("RESOURCE", "USED", "ALLOWED"), lines)
