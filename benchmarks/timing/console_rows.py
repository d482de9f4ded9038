"""The rows about long tables: a sweep's trials, and the console's list of jobs."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

import click
import orjson

from paddle_core import names
from paddle_proxy.console.page_request import ROWS
from timing import benches, page_reader, training_records
from timing.benches import Bench
from timing.figures import Figure
from timing.page_reader import Get
from timing.wrk_load import Effort

_TRIALS, _STEPS = 500, 1000
# The proxy asks the API server for this many.
_JOBS_PER_CALL = 250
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
        whole, paged, first, again, sent = _time_in_turns(
            [*_lists(direct, _TRIALS), page, page, table], rounds
        )
        yield _figure(
            "a sweep's page, 500 trials",
            first,
            whole,
            paged,
            f"; with its curves cached, {statistics.median(again):.0f} ms",
        )
        yield _figure("a sweep's table for `paddlectl`, 500 trials", sent, whole, paged)

        training_records.add_trials(bench, "depth", _TRIALS)
        page = _Request(browser, "/console/?page={page}", {'id="job-': ROWS, 'data-count="1000"': 1})
        whole, paged, first = _time_in_turns([*_lists(direct, 2 * _TRIALS), page], rounds)
        yield _figure("the console's list of 1,000 jobs", first, whole, paged)


def _figure(
    work: str, ours: Sequence[float], whole: Sequence[float], paged: Sequence[float], remark: str = ""
) -> Figure:
    """Report the round with the median ratio, because the API server's speed can halve between two rounds."""
    pairs = sorted(zip(ours, map(min, whole, paged), strict=True), key=lambda pair: pair[0] / pair[1])
    taken, reference = pairs[len(pairs) // 2]
    note = f"the API server's list takes {statistics.median(whole):.0f} ms whole"
    note += f", and {statistics.median(paged):.0f} ms in pages{remark}"
    return Figure(work, "ms", taken, reference, "API server's list", 2, note=note)


def _bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def _lists(direct: Get, jobs: int) -> list[_Request]:
    """List the jobs whole, and in pages as the proxy does, since either may be the quicker."""

    def get_pages(path: str) -> tuple[float, str]:
        total, bodies, token = 0.0, "", ""
        while token or not bodies:
            seconds, body = direct(f"{path}?{urlencode({'limit': _JOBS_PER_CALL, 'continue': token})}")
            total, bodies, token = (
                total + seconds,
                bodies + body,
                orjson.loads(body)["metadata"].get("continue"),
            )
        return total, bodies

    counts = {f'"kind":"{names.KIND}"': jobs}
    return [_Request(get, names.jobs_path("alice"), counts) for get in (direct, get_pages)]


def _time_in_turns(requests: Sequence[_Request], rounds: int) -> list[list[float]]:
    """Return each request's milliseconds in each round. One more round comes first, to warm up."""
    times = [[request.time(page) for request in requests] for page in range(1, rounds + 2)]
    return [[1000 * seconds for seconds in samples] for samples in zip(*times[1:], strict=True)]
