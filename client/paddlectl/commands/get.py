"""`paddlectl get`, and the 2017 client's `jobs` and `quota`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from paddle_core import formatting, job_status, names, sweeps
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection, Object
from paddlecloud.errors import Error, Refused
from paddlecloud.jobs import lookup, selection
from paddlectl import job_arguments, options, tables, terminal


class _Get(job_arguments.KindGroup):
    spellings = {  # noqa: RUF012
        **dict.fromkeys(job_arguments.KIND_WORDS, "tj"),
        **dict.fromkeys(("job", "jobs"), "jobs"),
        **dict.fromkeys(("pod", "po"), "pods"),
        **dict.fromkeys(("event", "ev"), "events"),
        **dict.fromkeys(("node", "no"), "nodes"),
        "worker": "workers",
        "quotas": "quota",
        "registries": "registry",
        "secret": "secrets",
        "sweep": "sweeps",
    }

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if not super().get_command(ctx, cmd_name):
            self._add_other_kinds()
        return super().get_command(ctx, cmd_name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        self._add_other_kinds()
        return super().list_commands(ctx)

    def _add_other_kinds(self) -> None:
        """Add the kinds that other modules list. `get jobs` does not wait for their imports."""
        from paddlectl.commands import nodes, secret, sweep_tables, usage

        for command in (
            nodes.get_nodes,
            secret.get_registry,
            secret.get_secrets,
            sweep_tables.get_sweeps,
            usage.get_usage,
        ):
            self.add_command(command)


@click.group(cls=_Get)
def get() -> None:
    """List jobs, workers, your quota and more."""


@dataclass(frozen=True)
class _Listing:
    """Prints objects of one kind as a table or as data, once or as they change."""

    connection: Connection
    # This is empty for every namespace.
    namespace: str
    watch: bool
    output: str | None

    @classmethod
    def of(cls, namespace: str | None, all_namespaces: bool, watch: bool, output: str | None) -> "_Listing":
        connection = options.connect()
        return cls(
            connection, "" if all_namespaces else namespace or connection.settings.namespace, watch, output
        )

    def get_job(self, name: str) -> TrainingJob:
        return lookup.get_job(self.connection, self.require_namespace(), name)

    def require_namespace(self) -> str:
        if not self.namespace:
            raise click.UsageError("a job's name needs one namespace; leave out -A")
        return self.namespace

    def show(
        self,
        kind: tables.Kind,
        is_wanted: Callable[[Object], bool] = lambda _: True,
        *,
        is_hidden: Callable[[Object], bool] = lambda _: False,
        single: bool = False,
        empty: str = "",
        selectors: dict[str, str] | None = None,
    ) -> None:
        """`is_hidden` applies only to the first listing, so that a watch shows a job's end."""
        path, selectors = kind.path(self.namespace), selectors or {}
        listed = list(self.connection.items(path, **selectors))
        wanted = sorted(
            filter(is_wanted, listed), key=lambda item: (item["metadata"]["namespace"], kind.order(item))
        )
        shown = [item for item in wanted if not is_hidden(item)]
        table = terminal.Table(
            (*(() if self.namespace else ("NAMESPACE",)), *kind.headings), growing=self.watch
        )
        if not self.output:
            if shown:
                table.add(self._row(kind, item) for item in shown)
            else:
                which = f"unfinished {kind.plural}" if wanted else kind.plural
                terminal.note(empty or f"No {which} in {self.namespace or 'any namespace'}.")
        elif self.watch or single:
            for item in shown:
                self._dump(item)
        else:
            items = list(map(_without_managed_fields, shown))
            terminal.dump({"apiVersion": "v1", "kind": "List", "items": items}, self.output)
        if hidden := len(wanted) - len(shown):
            terminal.note(f"-a also lists {formatting.format_count(hidden, 'finished job')}.")
        if self.watch:
            self._watch(kind, table, listed, is_wanted, selectors)

    def _watch(
        self,
        kind: tables.Kind,
        table: terminal.Table,
        listed: list[Object],
        is_wanted: Callable[[Object], bool],
        selectors: dict[str, str],
    ) -> None:
        """Print each change. A table gets a new row only when a cell other than a time differs."""
        from paddlecloud.jobs import watches

        def without_age(row: tables.Row) -> list[object]:
            cells = zip(row, table.headings, strict=True)
            return [cell for cell, heading in cells if heading not in ("AGE", "RUNTIME")]

        last_rows = {item["metadata"]["uid"]: without_age(self._row(kind, item)) for item in listed}
        for change in watches.watch(self.connection, kind.path(self.namespace), listed, selectors):
            item = change.manifest
            if not is_wanted(item) or (kind is tables.EVENTS and change.deleted):
                continue
            if self.output:
                self._dump(item)
                continue
            row, uid = self._row(kind, item, change.deleted), item["metadata"]["uid"]
            if last_rows.pop(uid, None) != without_age(row):
                table.add([row])
            if not change.deleted:
                last_rows[uid] = without_age(row)

    def _row(self, kind: tables.Kind, item: Object, deleted: bool = False) -> tables.Row:
        name, phase, *rest = kind.row(item)
        namespace = () if self.namespace else (item["metadata"]["namespace"],)
        return *namespace, name, "Deleted" if deleted else phase, *rest

    def _dump(self, item: Object) -> None:
        assert self.output
        if self.watch and self.output == "yaml":
            click.echo("---")
        terminal.dump(_without_managed_fields(item), self.output)


def _without_managed_fields(item: Object) -> Object:
    return item | {
        "metadata": {key: value for key, value in item["metadata"].items() if key != "managedFields"}
    }


def _job_listing_options(command: Callable[..., None]) -> Callable[..., None]:
    output = click.option(
        "-o",
        "--output",
        type=click.Choice(["json", "yaml", "wide"]),
        help="Default: a table. wide adds the owner, the GPUs and the run time.",
    )
    return job_arguments.filters(_scope_options(output(command)))


def _listing_options(command: Callable[..., None]) -> Callable[..., None]:
    return _scope_options(options.output(command))


def _scope_options(command: Callable[..., None]) -> Callable[..., None]:
    for decorate in (
        click.option("-w", "--watch", is_flag=True, help="Go on, and show each change."),
        click.option("-A", "--all-namespaces", is_flag=True, help="In every namespace that you may see."),
        options.namespace,
    ):
        command = decorate(command)
    return command


# The 2017 client took -a before any kind.
_ignored_all = click.option("-a", "--all", is_flag=True, hidden=True, expose_value=False)


def _show_jobs(
    job_names: tuple[str, ...],
    with_finished: bool,
    selector: str,
    phases: frozenset[str],
    output: str | None,
    **scope: Any,
) -> None:
    listing = _Listing.of(output=None if output == "wide" else output, **scope)
    named = selection.select(listing.connection, listing.require_namespace(), job_names) if job_names else []
    single = len(job_names) == 1 and named[0].name == job_names[0]
    selectors = {"fieldSelector": f"metadata.name={job_names[0]}"} if single else {}

    def is_wanted(manifest: Object) -> bool:
        job = TrainingJob.read(manifest)
        is_named = not job_names or job.name in job_names or sweeps.sweep_name(job) in job_names
        return is_named and (not phases or job.status.phase in phases)

    listing.show(
        tables.WIDE_JOBS if output == "wide" else tables.JOBS,
        is_wanted,
        is_hidden=lambda job: not (with_finished or job_names or phases) and job_status.read(job).is_finished,
        single=single,
        empty="No job matches." if phases or (selector and (with_finished or job_names)) else "",
        selectors=selectors | ({"labelSelector": selector} if selector else {}),
    )


@get.command()
@job_arguments.jobs(required=False)
@click.option("-a", "--all", "with_finished", is_flag=True, help="Finished jobs too.")
@_job_listing_options
def jobs(jobs: tuple[str, ...], with_finished: bool, **listing_options: Any) -> None:
    """List the jobs that have not finished."""
    _show_jobs(jobs, with_finished, **listing_options)


@get.command()
@job_arguments.jobs(required=False)
@_ignored_all
@_job_listing_options
def tj(jobs: tuple[str, ...], **listing_options: Any) -> None:
    """List all jobs, as kubectl does."""
    _show_jobs(jobs, True, **listing_options)


@get.command()
@job_arguments.job(required=False)
@_ignored_all
@_listing_options
def workers(job: str | None, **listing_options: Any) -> None:
    """List the trainers and parameter servers of one job, or of all."""
    listing = _Listing.of(**listing_options)
    listing.show(
        tables.PODS,
        empty=f"{job} has no workers. {listing.get_job(job).status.message}".strip() if job else "",
        selectors={"labelSelector": f"{names.JOB_LABEL}={job}" if job else names.JOB_LABEL},
    )


@get.command()
@click.argument("pod", nargs=-1)
@_ignored_all
@_listing_options
def pods(pod: tuple[str, ...], **listing_options: Any) -> None:
    """List pods, as kubectl does. Each worker is a pod."""
    listing = _Listing.of(**listing_options)
    for name in pod:
        if not (listing.namespace and names.is_dns_label(name)):
            raise click.UsageError("name a pod as `get pods` lists it, and leave out -A")
        listing.connection.call("GET", f"{tables.PODS.path(listing.namespace)}/{name}")
    listing.show(tables.PODS, lambda item: not pod or item["metadata"]["name"] in pod, single=len(pod) == 1)


@get.command()
@job_arguments.job(required=False)
@_ignored_all
@_listing_options
def events(job: str | None, **listing_options: Any) -> None:
    """List what has happened lately, to one job or to all."""
    listing = _Listing.of(**listing_options)
    selectors = {"fieldSelector": f"involvedObject.uid={listing.get_job(job).uid}"} if job else {}
    listing.show(tables.EVENTS, selectors=selectors)


@get.command()
@_ignored_all
@options.namespace
@options.output
def quota(namespace: str | None, output: str | None) -> None:
    """Show how much you use, and how much you may."""
    from paddle_core import compute_resources
    from paddlecloud import queue
    from paddlecloud.storage.files import Files

    connection = options.connect()
    namespace = namespace or connection.settings.namespace
    rows = compute_resources.summarize_quotas(
        list(connection.items(lookup.core_path(namespace, "resourcequotas")))
    )
    try:
        found = queue.get_queue(connection, namespace)
        if found.stale:
            raise Error("paddle-controller's figures are stale")
        for share in found.shares:
            rows += compute_resources.list_uncapped(rows, share.held)
    except Error as error:
        terminal.warn(f"resources that have no cap are left out: {error.message}")
    try:
        stored = Files(connection, namespace).usage()
        rows.append({"resource": "storage", "used": stored.used, "allowed": stored.allowed or None})
    except Refused as refusal:
        terminal.warn(f"storage is left out: {refusal.message}")
    if output:
        terminal.dump(rows, output)
        return

    def cell(row: Object, key: str) -> object:
        if row[key] is None:
            return "no limit"
        is_size = row["resource"] == "storage" or compute_resources.is_in_bytes(row["resource"])
        return formatting.format_size(row[key]) if is_size else row[key]

    terminal.table(
        ("RESOURCE", "USED", "ALLOWED"),
        ((row["resource"], cell(row, "used"), cell(row, "allowed")) for row in rows),
    )
