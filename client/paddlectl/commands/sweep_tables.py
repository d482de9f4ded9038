"""`paddlectl get sweeps`, and `get sweep NAME` with its trials' parameters and last metrics."""

from collections import Counter, defaultdict

import click

from paddle_core import sweeps
from paddle_core.job_status import Phase
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection
from paddlecloud.jobs import lookup
from paddlectl import csv_output, options, terminal

# A table shows this many metrics. The one that it is sorted by is always among them.
_MAX_METRIC_COLUMNS = 12


@click.command("sweeps", cls=options.Command)
@click.argument("name", required=False)
@click.option("--sort-by", metavar="KEY", help="metric.NAME, param.NAME, phase or name.")
@click.option("--descending", is_flag=True, help="The highest first.")
@click.option("-o", "--output", type=click.Choice(["csv", "json", "yaml"]), help="Default: a table.")
@options.namespace
def get_sweeps(
    name: str | None, sort_by: str | None, descending: bool, output: str | None, namespace: str | None
) -> None:
    """List sweeps, or one's trials and their last metrics."""
    if name is None and (sort_by is not None or descending):
        raise click.UsageError("name the sweep whose trials are to be sorted")
    connection = options.connect()
    namespace = namespace or connection.default_namespace()
    if name is None:
        _list_sweeps(connection, namespace, output)
    else:
        _list_trials(connection, namespace, name, sort_by, descending, output)


def _list_sweeps(connection: Connection, namespace: str, output: str | None) -> None:
    by_name: defaultdict[str, list[TrainingJob]] = defaultdict(list)
    for job in lookup.list_jobs(connection, namespace):
        if name := sweeps.sweep_name(job):
            by_name[name].append(job)
    created = {name: min(trial.created for trial in trials) for name, trials in by_name.items()}
    counts = {
        name: Counter(trial.status.phase for trial in sweeps.latest_trials(by_name[name]))
        for name in sorted(by_name, key=lambda name: (created[name], name))
    }
    if output:
        keys = ("name", "trials", *(phase.lower() for phase in Phase))
        rows = [(name, count.total(), *(count[phase] for phase in Phase)) for name, count in counts.items()]
        if output == "csv":
            click.echo(csv_output.as_csv([keys, *rows]), nl=False)
        else:
            terminal.dump([dict(zip(keys, row, strict=True)) for row in rows], output)
    elif counts:
        table = terminal.Table(("NAME", "TRIALS", "AGE", "PHASES"))
        table.add(
            (name, count.total(), terminal.format_age(created[name]), _describe_phases(count))
            for name, count in counts.items()
        )
    else:
        terminal.note(f"No sweeps in {namespace}.")


def _describe_phases(count: Counter[Phase]) -> str:
    return ", ".join(f"{count[phase]} {phase}" for phase in Phase if count[phase])


def _list_trials(
    connection: Connection,
    namespace: str,
    name: str,
    sort_by: str | None,
    descending: bool,
    output: str | None,
) -> None:
    from paddle_core import metric_files, sweep_results
    from paddlecloud.jobs import metrics

    trials = metrics.read_sweep(connection, namespace, name, sort_by, descending)
    if output in ("json", "yaml"):
        terminal.dump(list(map(sweep_results.to_json, trials)), output)
        return
    columns = sweep_results.Columns.of(trials)
    shown = columns.metrics
    if not output:
        shown = sorted(shown, key=lambda each: sweep_results.METRIC + each != sort_by)[:_MAX_METRIC_COLUMNS]
    write = metric_files.write_number if output else metric_files.format_number
    rows = [
        (
            trial.name,
            trial.phase,
            *(trial.parameters.get(each, "") for each in columns.parameters),
            *(write(trial.metrics[each]) if each in trial.metrics else "" for each in shown),
        )
        for trial in trials
    ]
    if output:
        click.echo(csv_output.as_csv([columns.keys, *rows]), nl=False)
        return
    keys = sweep_results.Columns(columns.parameters, shown).keys
    terminal.table(("NAME", "PHASE", *map(terminal.plain, keys[2:])), rows)
    if len(shown) < len(columns.metrics):
        terminal.note(f"-o csv lists all {len(columns.metrics):,} metrics.")
