"""The rows about size: many accounts and rules, and many watches."""

import asyncio
import resource
import ssl
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

import aiohttp
import click
import orjson

from paddle_core import names
from paddle_core.kube.api import MERGE_PATCH
from timing import benches
from timing.benches import JOBS, Bench
from timing.figures import Figure
from timing.wrk_load import Effort, Load, peak_megabytes, request, run_interleaved

_NAMESPACES = ("alice", "bob", "admin")
_WATCHES, _EVENTS, _EDITING_SECONDS = 2000, 20, 5


def _build_policy(rules: int) -> list[str]:
    """Return rules that each name another account and apply to its reads, so no two share a decision."""
    shared = [f"p, *, {namespace}, {names.JOBS}, get, allow" for namespace in _NAMESPACES]
    return shared + [f"p, user-{n}, {_NAMESPACES[n % 3]}, {names.JOBS}, *, allow" for n in range(rules)]


def _populate(bench: Bench, accounts: int, rules: int) -> Load:
    bench.add_jobs(*_NAMESPACES)
    tokens = bench.add_accounts("user", accounts)
    bench.put_policy(_build_policy(rules))
    # No job is read again within 50 requests, so 32 connections share no call.
    turns = ((n % accounts, n % JOBS) for n in range(10_000))
    requests = (
        request(names.jobs_path(_NAMESPACES[who % 3], f"job-{job}"), tokens[who]) for who, job in turns
    )
    return Load(bench.url("proxy"), bench.pid("proxy"), requests)


def accounts(effort: Effort) -> Iterator[Figure]:
    with benches.start_bench() as small, benches.start_bench() as large:
        loads = [_populate(large, 10_000, 1000), _populate(small, 10, 10)]
        many, few = run_interleaved(loads, 32, effort)
        note = f"CPU a request {many.cpu_ms:.2f} ms and {few.cpu_ms:.2f} ms"
        note += f"; the proxy's peak {peak_megabytes(large.pid('proxy')):.0f} MB"
        yield Figure("10,000 accounts, 1,000 rules", "/s", many.rate, few.rate, "10 of each", 0.9, True, note)

        yield _measure_during_edits(large, loads[0], "longest GET of a job during policy edits")
        # The API server shares the cores, and has slow moments of its own. These requests never reach it.
        proxy_only = Load(
            large.url("proxy"), large.pid("proxy"), [request("/paddle/v1/me", large.token("alice"))]
        )
        yield _measure_during_edits(large, proxy_only, "longest request to the proxy alone during edits")


def _measure_during_edits(bench: Bench, load: Load, work: str) -> Figure:
    quiet, edits = load.run(4, _EDITING_SECONDS), 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(load.run, 4, _EDITING_SECONDS)
        while not wait([running], 0.3).done:
            bench.put_policy([f"p, user-{edits}, *, pods, get, deny", *_build_policy(1000)])
            edits += 1
    note = f"{edits} edits under 4 connections; with no edit, {quiet.longest_ms:.0f} ms"
    return Figure(work, "ms", running.result().longest_ms, None, "", 50, note=note)


def watches(bench: Bench, _: Effort) -> Iterator[Figure]:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard < 3 * _WATCHES + 100:
        raise click.ClickException(
            f"{_WATCHES} watches need `ulimit -Hn` of {3 * _WATCHES + 100}, not {hard}"
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    bench.sandbox.start("proxy")
    before = peak_megabytes(bench.pid("proxy"))
    asyncio.run(_watch(bench))
    note = f"from {before:.0f} MB; each watch got all {_EVENTS} events, in order"
    yield Figure("2,000 open watches", "MB", peak_megabytes(bench.pid("proxy")), None, "", 400, note=note)


async def _watch(bench: Bench) -> None:
    path = names.jobs_path("alice")
    query = {"watch": "true", "resourceVersion": bench.read(path)["metadata"]["resourceVersion"]}
    tls = ssl.create_default_context(cafile=bench.folder.secret("ca.crt"))
    headers = {"Authorization": f"Bearer {bench.token('alice')}"}
    opening = asyncio.Semaphore(50)

    async def open_one() -> aiohttp.ClientResponse:
        async with opening:
            return await session.get(bench.url("proxy") + path, params=query, raise_for_status=True)

    async def versions(response: aiohttp.ClientResponse) -> list[str]:
        seen = []
        async with response:
            async for line in response.content:
                seen.append(orjson.loads(line)["object"]["metadata"].get("resourceVersion"))
                if len(seen) == _EVENTS:
                    # Closing this watch now would lighten the proxy's load while others still read.
                    await all_read.wait()
                    break
        return seen

    all_read = asyncio.Barrier(_WATCHES)
    connector = aiohttp.TCPConnector(limit=0, ssl=tls)
    async with aiohttp.ClientSession(connector=connector, headers=headers) as session, bench.api() as api:
        opened = await asyncio.gather(*(open_one() for _ in range(_WATCHES)))
        reading, written = asyncio.gather(*map(versions, opened)), []
        for number in range(_EVENTS):
            patch = {"metadata": {"annotations": {"touched": str(time.time())}}}
            item = await api.call("PATCH", f"{path}/job-{number}", patch, content_type=MERGE_PATCH)
            written.append(item["metadata"]["resourceVersion"])
        try:
            complete = all(seen == written for seen in await asyncio.wait_for(reading, 60))
        except TimeoutError:
            complete = False
    if not complete:
        raise click.ClickException("a watch lost an event, or got one out of order")
