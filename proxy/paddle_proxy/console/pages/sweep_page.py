"""A sweep's page: the sortable table of its trials, and their curves over each other."""

from collections import Counter

from aiohttp import web

from paddle_core import metric_files, sweep_results
from paddle_proxy.base.calls import FILES
from paddle_proxy.console import metric_plot
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.services import job_metrics
from paddle_proxy.services.operations import signed_in

# The style sheet has this many colours for curves.
_PLOTTED_TRIALS = 10

table = PageTable()


@table.page("/sweeps/{namespace}/{name}", signed_in(), "sort", "order", "metric", "page")
async def _sweep_page(page: PageRequest) -> web.StreamResponse:
    namespace, name = page.parts["namespace"], page.parts["name"]
    sweep = await job_metrics.get_sweep(page.context, namespace, name)
    sort, descending = page.query.get("sort") or "name", page.query.get("order") == "descending"
    trials = page.paginate(sweep_results.sort(sweep.results, sort, descending=descending))
    chosen = page.query.get("metric") or sort.partition(sweep_results.METRIC)[2]
    jobs, curves = {job.name: job for job in sweep.trials}, dict[str, job_metrics.JobCurves]()
    if page.can("get", FILES, namespace) and page.can("list", FILES, namespace):
        plotted = [trial.name for trial in trials.rows[:_PLOTTED_TRIALS]]
        found = await job_metrics.get_curves(page.context, namespace, [jobs[trial] for trial in plotted])
        curves = dict(zip(plotted, found, strict=True))
    columns = sweep_results.Columns.of(sweep.results)
    metrics = sorted(columns.metrics, key=lambda metric: metric != chosen)[: metric_plot.MAX_PLOTS]
    return page.render(
        "sweep",
        namespace=namespace,
        name=name,
        version=sweep.version,
        warnings=sweep.warnings,
        counts=Counter(trial.phase for trial in sweep.results),
        trials=trials,
        sort=sort,
        descending=descending,
        parameters=sweep_results.Columns.of(trials.rows).parameters,
        metrics=sorted(metrics),
        format_number=metric_files.format_number,
        plotted=list(curves),
        plots=metric_plot.plot({trial: each.curves for trial, each in curves.items()}, chosen),
        is_complete=all(each.is_complete for each in curves.values()),
    )
