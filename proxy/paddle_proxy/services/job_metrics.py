"""Operations on the metrics that jobs log. They are files in a home, and need the permissions of files."""

from collections.abc import Sequence
from dataclasses import dataclass

from paddle_core import sweeps
from paddle_core.problems import quote, suggest
from paddle_core.sweep_results import TrialResult
from paddle_core.training_job import TrainingJob
from paddle_proxy.base.calls import FILES, JOBS
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import files, jobs
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, rule
from paddle_proxy.storage import metric_reader
from paddle_proxy.storage.metric_reader import JobCurves, LastValues

# Front ends get this result, and may not import the storage package.
__all__ = ["JobCurves"]

# What is read of one job, and of all the jobs of one request.
_MAX_CURVE_BYTES = 64 * 2**20
_MAX_REQUEST_BYTES = 160 * 2**20


@dataclass(frozen=True)
class SweepTable:
    # Both hold the trials that count, the oldest first.
    trials: list[TrainingJob]
    results: list[TrialResult]
    # Why some metrics are left out.
    warnings: Sequence[str]
    # A watch from this resourceVersion sees every later change.
    version: str


@operation(rule("list", JOBS))
async def get_sweep(context: Context, namespace: str, sweep: str) -> SweepTable:
    """Someone who may not read the home's files gets the table without its metrics."""
    listed = await jobs.list_jobs(context, namespace)
    if not (trials := sweeps.latest_trials(sweeps.trials_of(listed.jobs, sweep))):
        advice = suggest(sweep, set(map(sweeps.sweep_name, listed.jobs)) - {""})
        if any(job.name == sweep for job in listed.jobs):
            advice = "; that is the name of a job"
        raise Refusal(404, f"there is no sweep {quote(sweep)} in {namespace}{advice}")
    try:
        last = await get_last_values(context, namespace, trials)
    except Refusal as refusal:
        if refusal.code != 403:
            raise
        last = LastValues({}, [f"the metrics are left out: {refusal.message}"])
    results = [
        TrialResult(job.name, str(job.status.phase), sweeps.parameters_of(job), last.values.get(job.name, {}))
        for job in trials
    ]
    return SweepTable(trials, results, last.warnings, listed.version)


@operation(rule("get", FILES, ("list", FILES)))
async def get_last_values(context: Context, namespace: str, of_jobs: Sequence[TrainingJob]) -> LastValues:
    async with files.open_area(context) as (disk, area):
        return await disk.run(metric_reader.read_last_values, area, of_jobs)


@operation(rule("get", FILES, ("list", FILES)))
async def get_curves(context: Context, namespace: str, of_jobs: Sequence[TrainingJob]) -> list[JobCurves]:
    """Return each job's downsampled curves."""
    max_bytes = min(_MAX_CURVE_BYTES, _MAX_REQUEST_BYTES // max(len(of_jobs), 1))
    async with files.open_area(context) as (disk, area):
        return [await disk.run(context.state.curve_reader.read, area, job, max_bytes) for job in of_jobs]
