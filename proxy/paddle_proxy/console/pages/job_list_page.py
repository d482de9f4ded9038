"""The list of jobs, and the wait for the next change to it."""

from collections import Counter
from urllib.parse import quote

import orjson
from aiohttp import web

from paddle_core import job_summary, names
from paddle_core.kube.api import Object
from paddle_proxy.base.calls import Needs
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import renderer
from paddle_proxy.console.page_request import PageRequest, page

EVERYWHERE = "*"
MAX_JOBS = 5000
# Under the 60 s that most load balancers wait for an answer.
_WAIT_SECONDS = 25

_PHASES = ("Pending", "Running", "Restarting", "Suspended", *names.FINISHED)


def path_of(namespace: str, name: str = "") -> str:
    return names.jobs_path("" if namespace == EVERYWHERE else quote(namespace, safe=""), name)


async def _jobs(visit: PageRequest) -> web.StreamResponse:
    choices = visit.namespaces()
    if not (namespace := EVERYWHERE if visit.chosen == EVERYWHERE else visit.namespace(choices)):
        return visit.show("homeless")
    jobs, version = await visit.api.items(path_of(namespace), MAX_JOBS)
    phase, words = visit.query.get("phase", ""), visit.query.get("search", "").lower().split()
    found = [
        job | {"status": job_summary.status(job)} for job in jobs if all(_has(job, word) for word in words)
    ]
    counts = Counter(job["status"]["phase"] for job in found)
    shown = [job for job in found if phase in ("", job["status"]["phase"])]
    shown.sort(key=lambda job: (job["metadata"]["creationTimestamp"], job["metadata"]["name"]), reverse=True)
    return visit.show(
        "jobs",
        namespace=namespace,
        choices=choices,
        counts={one: counts[one] for one in _PHASES if counts[one] or one == phase},
        jobs=visit.slice(shown),
        held=len(jobs),
        most=MAX_JOBS,
        version=version,
    )


def _has(job: Object, word: str) -> bool:
    """A part of the name, or a whole label as `key=value`."""
    metadata = job["metadata"]
    labels = (f"{key}={value}".lower() for key, value in metadata.get("labels", {}).items())
    return word in labels if "=" in word else word in metadata["name"]


async def _changes(visit: PageRequest) -> web.StreamResponse:
    """Answers when a job has changed since the page was made, so that an idle page costs next to nothing."""
    name, version, failed = visit.query.get("name", ""), visit.query.get("version", ""), False

    async def hear(line: bytes) -> None:
        nonlocal failed
        if not line:
            return
        if (event := orjson.loads(line))["type"] == "ERROR":
            failed = True
        if event["type"] != "ADDED" or event["object"]["metadata"]["resourceVersion"] != version:
            raise ConnectionResetError

    # An old job's own version is too old to watch from. With none, the watch starts with the job as it is.
    start = {"fieldSelector": f"metadata.name={name}"} if name else {"resourceVersion": version}
    seconds = min(max(visit.number("seconds", _WAIT_SECONDS), 1), _WAIT_SECONDS)
    await visit.api.open(
        "GET", path_of(visit.chosen), {"watch": "true", "timeoutSeconds": seconds, **start}, hear
    )
    if failed:
        raise Refusal(410, "the changes cannot be followed from there; load the page again")
    return web.Response(status=204, headers=renderer.HEADERS)


ROUTES = (
    page("", _jobs, "namespace", "phase", "search", "page", needs=Needs.SIGN_IN),
    page("/changes", _changes, "namespace", "name", "version", "seconds", needs=Needs.SIGN_IN, verb="watch"),
)
