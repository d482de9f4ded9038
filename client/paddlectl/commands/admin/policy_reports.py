"""`paddlectl admin policy who-can`, and the report that `diff --effect` prints."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import click

from paddle_core.access_descriptions import describe_namespaces, describe_subject
from paddlecloud import policy_drafts, records
from paddlecloud.admin import Admin
from paddlecloud.policy_reports import AccessChange, PolicyEffect, Principal
from paddlectl import options, terminal

_SUBJECTS_SHOWN = 20
_WIDENING = ("gains", "is no longer denied")

draft_option = click.option(
    "-f",
    "--file",
    "paths",
    type=click.Path(path_type=Path),
    multiple=True,
    help="Ask this draft, a folder or a file, in place of the live policy.",
)


@click.command("who-can")
@click.argument("verb")
@click.argument("resource")
@click.option("-n", "--namespace", default="", help="Default: every namespace.")
@draft_option
@options.output
def who_can(verb: str, resource: str, namespace: str, paths: tuple[Path, ...], output: str | None) -> None:
    """List who may do VERB to RESOURCE, and by which line."""
    draft = policy_drafts.read(paths)
    terminal.listing(
        Admin(options.connect()).who_can(verb, resource, namespace=namespace, files=draft),
        output,
        ("WHO", "KIND", "NAMESPACE", "RULE", "THROUGH"),
        lambda each: (
            describe_subject(each.name, each.state),
            each.kind,
            describe_namespaces(each.namespaces, each.excluded),
            each.rule,
            each.grant,
        ),
        empty="Nobody may do that.",
    )


def show_effect(effect: PolicyEffect, output: str | None) -> None:
    if output:
        terminal.dump(records.to_json(effect), output)
        return
    click.echo()
    if not effect.access:
        click.echo("Nobody gains or loses access.")
    for subjects, changes in itertools.groupby(effect.access, lambda change: change.subjects):
        _show_changes(subjects, list(changes))
    if effect.jobs:
        click.echo("\nJobs that would be over the new limits or rules:")
        terminal.table(
            ("NAMESPACE", "JOB", "PHASE", "ACTION", "PROBLEM"),
            (
                (
                    job.namespace,
                    job.name,
                    job.phase,
                    job.action,
                    ": ".join(filter(None, (job.field, job.message))),
                )
                for job in effect.jobs
            ),
        )
    if effect.quotas:
        click.echo("\nQuotas that would be exceeded:")
        terminal.table(
            ("NAMESPACE", "QUOTA", "USED", "ALLOWED"),
            ((quota.namespace, quota.resource, quota.used, quota.allowed) for quota in effect.quotas),
        )
    if not (effect.jobs or effect.quotas):
        # The warnings go to standard error, and a CI job often keeps only the output.
        caveat = " The warnings name any that were not checked." if effect.warnings else ""
        click.echo(f"No job or quota was found over the new limits.{caveat}")


def _show_changes(subjects: Sequence[Principal], changes: Sequence[AccessChange]) -> None:
    who = ", ".join(describe_subject(each.name, each.state) for each in subjects[:_SUBJECTS_SHOWN])
    if rest := subjects[_SUBJECTS_SHOWN:]:
        who += f" and {len(rest):,} more (-o json lists all)"
    click.secho(terminal.plain(who), bold=True)
    for change in changes:
        where = describe_namespaces(change.namespaces, change.excluded)
        line = f"  {change.change} {', '.join(change.verbs)} on {', '.join(change.resources)} in {where}"
        click.secho(terminal.plain(line), fg="green" if change.change in _WIDENING else "red")
