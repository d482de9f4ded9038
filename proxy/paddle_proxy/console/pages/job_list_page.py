"""The list of jobs, and the request with which a page waits for the next change to them."""

from collections import Counter

from aiohttp import web

from paddle_core.job_status import Phase
from paddle_core.training_job import TrainingJob
from paddle_proxy.console import renderer, web_sockets
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.services import jobs
from paddle_proxy.services.operations import signed_in

ALL_NAMESPACES = "*"
MAX_JOBS = 5000
# This is under the 60 s that most load balancers wait for an answer.
_WAIT_SECONDS = 25

table = PageTable()


@table.page("", signed_in(), "namespace", "phase", "search", "page")
async def job_list_page(page: PageRequest) -> web.StreamResponse:
    choices = page.namespaces()
    if not (namespace := listed_namespace(page)):
        return page.render("no_namespace")
    listed = await jobs.list_jobs(page.context, namespace.removeprefix(ALL_NAMESPACES), MAX_JOBS)
    chosen_phase = page.query.get("phase", "")
    counts = Counter(job.status.phase for job in _search(page, listed.jobs))
    return page.render(
        "jobs",
        namespace=namespace,
        choices=choices,
        counts={phase: counts[phase] for phase in Phase if counts[phase] or phase == chosen_phase},
        jobs=page.paginate(filter_jobs(page, listed.jobs)),
        total=len(listed.jobs),
        most=MAX_JOBS,
        version=listed.version,
    )


@table.page("/changes", signed_in("watch"), "namespace", "name", "version", "seconds")
async def _wait_for_change(page: PageRequest) -> web.StreamResponse:
    """Answer when a job has changed since the page was made, so that an idle page costs almost nothing."""
    seconds = min(max(page.number_parameter("seconds", _WAIT_SECONDS), 1), _WAIT_SECONDS)
    name, version = page.query.get("name", ""), page.query.get("version", "")
    namespace = page.chosen.removeprefix(ALL_NAMESPACES)

    async def wait(_: web_sockets.Send | None = None) -> bool:
        await jobs.wait_for_change(page.context, namespace, name, version, seconds)
        return True

    if web_sockets.is_requested(page):
        return await web_sockets.serve(page, wait)
    await wait()
    return web.Response(status=204, headers=renderer.HEADERS)


def listed_namespace(page: PageRequest) -> str:
    return ALL_NAMESPACES if page.chosen == ALL_NAMESPACES else page.namespace(page.namespaces())


def filter_jobs(page: PageRequest, listed: list[TrainingJob]) -> list[TrainingJob]:
    """Keep the jobs that the page's search and phase select, with the newest first."""
    shown = [job for job in _search(page, listed) if page.query.get("phase", "") in ("", job.status.phase)]
    return sorted(shown, key=lambda job: (job.created, job.name), reverse=True)


def _search(page: PageRequest, listed: list[TrainingJob]) -> list[TrainingJob]:
    words = page.query.get("search", "").lower().split()
    return [job for job in listed if all(_matches(job, word) for word in words)]


def _matches(job: TrainingJob, word: str) -> bool:
    """A word matches a part of the name, or as `key=value` a whole label."""
    labels = (f"{key}={value}".lower() for key, value in job.labels.items())
    return word in labels if "=" in word else word in job.name
