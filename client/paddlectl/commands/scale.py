"""`paddlectl scale`."""

import click

from paddle_core import names
from paddlectl import options
from paddlectl.errors import Failure, Refused

_COUNT = click.IntRange(min=1)


@click.command(cls=options.Command)
@click.argument("job")
@click.argument("count", type=_COUNT, required=False)
@click.option("--min", "fewest", type=_COUNT, help="The fewest trainers that it runs with.")
@click.option("--max", "most", type=_COUNT, help="The most trainers that it may be given.")
@options.namespace
def scale(job: str, count: int | None, fewest: int | None, most: int | None, namespace: str | None) -> None:
    """Change how many trainers a job has: a fixed COUNT, or its bounds."""
    if bool(count) == bool(fewest or most):
        raise click.UsageError("give either COUNT, or one or both of --min and --max")
    if not names.is_dns_label(job):
        raise click.BadParameter("a job's name has only lower-case letters, digits and '-'", param_hint="JOB")
    connection = options.connect()
    path = names.jobs_path(namespace or connection.settings.namespace, job)
    bounds = {"min-instance": count or fewest, "max-instance": count or most}
    patch = {"spec": {"trainer": {key: value for key, value in bounds.items() if value}}}
    if fewest and most and most < fewest:
        raise Failure(f"--max {most} is below --min {fewest}")
    try:
        stored = connection.call("PATCH", path, patch, content_type="application/merge-patch+json")
    except Refused as refusal:
        if not refusal.causes:
            raise
        faults = (f"{one.get('field', '').rpartition('.')[2]}: {one['message']}" for one in refusal.causes)
        raise Failure(f"{job} was not scaled: {'; '.join(faults)}") from None

    # It reads the schema, which no other part of a start needs.
    from paddle_core import job_spec

    model = job_spec.read(stored)
    size = f"{model.min_trainers} to " if model.max_trainers > model.min_trainers else ""
    click.echo(f"{job} is to run with {size}{model.max_trainers} trainer{'s' * (model.max_trainers > 1)}.")
