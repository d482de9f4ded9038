"""Submits one job for each trial of a sweep."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from paddle_core import names, sweeps
from paddle_core.problems import quote
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, Invalid, NotSignedIn, Unreachable
from paddlecloud.jobs import lookup, submission, sweep_files, trials
from paddlecloud.jobs.drafts import NOTHING_SUBMITTED, WORKSPACE
from paddlecloud.jobs.submission import Submission
from paddlecloud.jobs.trials import Trial
from paddlecloud.progress import Reporter


def plan(listed: str | os.PathLike[str] | Iterable[Any] | None, grid: Mapping[str, Any]) -> list[Trial]:
    """Return the trials of a grid and a list. The list may be the path of a file."""
    if isinstance(listed, str | os.PathLike):
        return trials.combine(sweep_files.read(Path(listed)), grid)
    return trials.combine(None if listed is None else trials.from_mappings(listed), grid)


def expand(
    prepared: Submission, planned: Sequence[Trial], max_parallel: int | None, reporter: Reporter
) -> Submission:
    """Replace the one prepared job by its trials. The sweep gets the name that the job would have had."""
    template, *others = prepared.drafts
    if others:
        raise Error(f"a sweep is made from one job, and these are {len(prepared.drafts)}")
    name, prefix = template.get("metadata", "name"), template.get("metadata", "generateName")
    if not name and isinstance(prefix, str):
        name = prefix + names.random_suffix()
    if not isinstance(name, str) or not (names.is_dns_label(name) and name[0].isalpha()):
        message = "a sweep needs a name of lower-case letters, digits and '-', starting with a letter"
        raise Invalid(NOTHING_SUBMITTED, [template.problem("metadata.name", message)])
    if prepared.package:
        template = submission.drop_workspace(template, reporter)
    elif folder := template.get(*WORKSPACE):
        reporter.note(f"Nothing is uploaded, so the trials share the folder {folder}.")
    return replace(prepared, drafts=trials.build_drafts(template, name, planned, max_parallel, reporter))


def submit(
    connection: Connection, expanded: Submission, *, require_folder: bool = False
) -> list[TrainingJob]:
    """Create a new sweep. Of two submits that race for a name, one is refused at the trial NAME-1."""
    require_new(connection, expanded)
    with _explain_partial_sweep(connection, expanded):
        return submission.submit(connection, expanded, require_folder=require_folder)


def dry_run(expanded: Submission, reporter: Reporter, connect: Callable[[], Connection]) -> None:
    """Check the sweep as `submission.dry_run` does, which also explains a server that cannot be asked."""
    with contextlib.suppress(NotSignedIn, Unreachable):
        require_new(connect(), expanded)
    submission.dry_run(expanded, reporter, connect)


def require_new(connection: Connection, expanded: Submission) -> None:
    """Refuse a second sweep of one name. The proxy would take its trials as more of the first."""
    if existing := _list_trials(connection, expanded):
        name = quote(sweeps.sweep_name(existing[0]))
        message = f"a sweep named {name} already exists; delete it or choose another name"
        raise Invalid(NOTHING_SUBMITTED, [expanded.drafts[0].problem("metadata.name", message)])


def _list_trials(connection: Connection, expanded: Submission) -> list[TrainingJob]:
    first = expanded.drafts[0]
    namespace = first.namespace(expanded.namespace or connection.default_namespace())
    lookup.check_namespace(namespace)
    return sweeps.trials_of(lookup.list_jobs(connection, namespace), first.get("spec", "sweep", "name"))


@contextlib.contextmanager
def _explain_partial_sweep(connection: Connection, expanded: Submission) -> Iterator[None]:
    """Kubernetes creates jobs one by one, so an outage or an interrupt may leave some of the trials."""
    try:
        yield
    except (Error, KeyboardInterrupt) as error:
        if not isinstance(error, Invalid) or error.message != NOTHING_SUBMITTED:
            with contextlib.suppress(Error):
                if made := _list_trials(connection, expanded):
                    connection.reporter.warn(
                        f"the sweep {sweeps.sweep_name(made[0])} has at least {len(made)} of its"
                        f" {len(expanded.drafts)} trials, which will run; delete it before you submit again"
                    )
        raise
