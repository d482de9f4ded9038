"""The rows about long tables: a sweep's trials, and the console's list of jobs."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import click

from paddle_core import names
from paddle_proxy.console.page_request import ROWS
from timing import benches, page_reader, training_records
from timing.benches import Bench
from timing.figures import Figure
from timing.page_reader import Get
from timing.wrk_load import Effort

_TRIALS, _STEPS = 500, 1000
# Each page of the sweep's table plots other trials, so it can be asked for the first time this often.
_PAGES = _TRIALS // ROWS


@dataclass(frozen=True)
class _Request:
    """A GET whose answer must hold each text so many times. `{page}` in the path is the round's number."""

    get: Get
    path: str
    counts: dict[str, int]

    def time(self, page: int) -> float:
        seconds, body = self.get(self.path.format(page=page))
        if (found := {text: body.count(text) for text in self.counts}) != self.counts:
            raise click.ClickException(f"{self.path} should hold {self.counts}, and holds {found}")
        return seconds


def console(effort: Effort) -> Iterator[Figure]:
    with benches.start_bench() as bench:
        bench.sandbox.stop("controller")
        yield from measure(bench, min(effort.rounds, _PAGES - 1))


def measure(bench: Bench, rounds: int) -> Iterator[Figure]:
    metrics = training_records.metric_file(_STEPS)
    for trial in training_records.add_trials(bench, "lr", _TRIALS):
        training_records.store_metrics(bench, trial, *metrics)
    with (
        page_reader.connect(bench, "kube-apiserver", _bearer(bench.direct_token())) as direct,
        page_reader.connect(bench, "proxy", _bearer(bench.token("alice"))) as client,
        page_reader.connect(bench, "proxy", page_reader.sign_in_to_console(bench, "alice")) as browser,
    ):
        shown = {'id="trial-': ROWS, 'data-label="loss">0.': ROWS, '<path class="curve-': 30}
        page = _Request(browser, "/console/sweeps/alice/lr?sort=metric.loss&page={page}", shown)
        table = _Request(client, "/paddle/v1/namespaces/alice/sweeps/lr", {'"loss":': _TRIALS})
        listed, first, again, sent = _time_in_turns([_list(direct, _TRIALS), page, page, table], rounds)
        note = f"{again:.0f} ms, or {again / listed:.2f} times, when the proxy has the page's curves already"
        yield Figure("a sweep's page, 500 trials", "ms", first, listed, "API server's list", 2, note=note)
        yield Figure(
            "a sweep's table for `paddlectl`, 500 trials", "ms", sent, listed, "API server's list", 2
        )

        training_records.add_trials(bench, "depth", _TRIALS)
        page = _Request(browser, "/console/?page={page}", {'id="job-': ROWS, 'data-count="1000"': 1})
        listed, first = _time_in_turns([_list(direct, 2 * _TRIALS), page], rounds)
        yield Figure("the console's list of 1,000 jobs", "ms", first, listed, "API server's list", 2)


def _bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def _list(direct: Get, jobs: int) -> _Request:
    return _Request(direct, names.jobs_path("alice"), {f'"kind":"{names.KIND}"': jobs})


def _time_in_turns(requests: Sequence[_Request], rounds: int) -> list[float]:
    """Return each request's median milliseconds. One more round comes first, to warm up."""
    times = [[request.time(page) for request in requests] for page in range(1, rounds + 2)]
    return [1000 * statistics.median(samples) for samples in zip(*times[1:], strict=True)]
