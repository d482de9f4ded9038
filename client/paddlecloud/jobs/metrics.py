"""Reads what jobs have logged with paddle_job: one job's curves, or the last values of a sweep's trials."""

from dataclasses import dataclass

from paddle_core import log_layout, metric_files, names, sweep_results
from paddle_core.metric_curves import Curve
from paddle_core.problems import quote
from paddle_core.stored_formats import NewerFormatError
from paddle_core.sweep_results import TrialResult
from paddlecloud.connection import Connection, route
from paddlecloud.errors import Error, NotFound
from paddlecloud.storage.remote_side import RemoteSide

# This is about fifteen million calls of `log`.
MAX_BYTES = 2**30
_LISTED_PROCESSES = 5


@dataclass(frozen=True)
class JobMetrics:
    # Sorted by name.
    curves: dict[str, Curve]
    # The processes that have logged, by rank.
    processes: list[str]


def read_job(connection: Connection, namespace: str, log_folder: str, worker: str = "") -> JobMetrics:
    """Read every point of one process, by default of the first that has logged."""
    home, folder = RemoteSide(connection, namespace), (*log_folder.split("/"), log_layout.METRICS)
    try:
        sizes = {entry.name: entry.size for entry in home.children(folder)}
    except NotFound:
        sizes = {}
    found = metric_files.find_files(sizes)
    processes = metric_files.list_processes(found)
    process = f"trainer-{worker}" if worker[:1].isdigit() else worker
    if (process := process.removesuffix(".0")) and process not in processes:
        listed = ", ".join(processes[:_LISTED_PROCESSES]) + " and more" * (len(processes) > _LISTED_PROCESSES)
        raise Error(f"{quote(worker)} has logged no metrics" + f"; these have: {listed}" * bool(processes))
    try:
        files = metric_files.select_files(found, process)
    except NewerFormatError as error:
        raise Error(f"{error}; upgrade paddlectl and the SDK") from None
    if sum(sizes[file.name] for file in files) > MAX_BYTES:
        raise Error(f"the metrics exceed {MAX_BYTES // 2**30} GiB; their files are in {home.show(folder)}")
    curves: dict[str, Curve] = {}
    for file in files:
        metric_files.add_attempt(curves, home.read((*folder, file.name), end=sizes[file.name], growing=True))
    return JobMetrics(dict(sorted(curves.items())), processes)


def read_sweep(
    connection: Connection, namespace: str, name: str, sort_by: str | None, descending: bool
) -> list[TrialResult]:
    if not names.is_dns_label(name):
        raise NotFound(f"there is no sweep {quote(name)} in {namespace}")
    answer = connection.call("GET", route("namespaces", namespace, "sweeps", name))
    for warning in answer["warnings"]:
        connection.reporter.warn(warning)
    trials = list(map(sweep_results.from_json, answer["trials"]))
    if sort_by is None:
        return trials[::-1] if descending else trials
    try:
        sweep_results.check_sort_key(trials, sort_by)
    except ValueError as error:
        raise Error(str(error)) from None
    if sort_by not in sweep_results.Columns.of(trials).keys:
        connection.reporter.warn("the trials are not sorted, since none has a metric yet")
    return sweep_results.sort(trials, sort_by, descending=descending)
