"""`paddlectl admin policy test`."""

import sys
from pathlib import Path

import click

from paddle_core.revisions import TESTS
from paddlecloud import policy_drafts, records
from paddlecloud.admin import Admin
from paddlecloud.admin_records import CaseResult
from paddlectl import options, terminal


@click.command()
@click.option(
    "-f",
    "--file",
    "paths",
    type=click.Path(path_type=Path),
    multiple=True,
    help="Test this draft, a folder or a file. A file that it lacks is the live one.",
)
@options.output
def test(paths: tuple[Path, ...], output: str | None) -> None:
    """Run the cases of tests.yaml, and change nothing. Exits with 1 if one fails."""
    draft = policy_drafts.read(paths)
    results = Admin(options.connect()).test_policy(draft)
    failed = sum(not result.passed for result in results)
    if output:
        terminal.dump(records.to_json(results), output)
    elif not results:
        terminal.note(f"There are no cases to run; write some in {TESTS}.")
    else:
        # Failures come last, where the reader of a long log looks.
        for result in sorted(results, key=lambda result: not result.passed):
            _show(result, draft.sources[TESTS].name if TESTS in draft else TESTS)
        stored = f" (the live {TESTS}, since the draft has none)" if paths and TESTS not in draft else ""
        click.echo(f"{len(results) - failed} passed, {failed} failed{stored}")
    sys.exit(1 if failed else 0)


def _show(result: CaseResult, file: str) -> None:
    word = click.style("ok  ", fg="green") if result.passed else click.style("FAIL", fg="red")
    click.echo(f"{word}  {terminal.plain(f'{file}:{result.line}: {result.case}')}")
    if not result.passed:
        terminal.echo(f"      it is {result.outcome}")
    for warning in result.warnings:
        terminal.echo(f"      warning: {warning}")
