"""The rows about single requests, beside `kubectl proxy`, the API server and a bare relay."""

import asyncio
import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from paddle_core import names
from paddle_core.kube.cluster_credentials import Credentials
from paddle_sandbox import ports
from timing import benches
from timing.benches import JOBS, Bench
from timing.figures import Figure
from timing.wrk_load import Effort, Load, Result, in_turns, request

# Given a server's name and the token that it wants.
Requests = Callable[[str, str], Iterable[str]]

_KUBECTL, _DIRECT, _BARE, _TENANT = "`kubectl proxy`", "API server", "bare relay", "API server as the tenant"


@contextlib.contextmanager
def _servers(bench: Bench, person: str) -> Iterator[Callable[[str, Requests], Load]]:
    plain = ports.choose(None, ())
    bare = ports.choose(None, (plain,))
    relay = [sys.executable, "-P", str(Path(__file__).with_name("bare_relay.py"))]
    with (
        bench.beside("kubectl", bench.cluster.kubectl("cluster", "proxy", f"--port={plain}"), plain) as go,
        bench.beside("relay", [*relay, str(bench.folder.secret("")), str(bare)], bare) as python,
    ):
        servers = {
            "ours": (bench.url("proxy"), bench.pid("proxy"), bench.token(person)),
            "kubectl": (f"http://127.0.0.1:{plain}", go, ""),
            "bare": (f"https://127.0.0.1:{bare}", python, ""),
            "direct": (bench.url("kube-apiserver"), bench.pid("kube-apiserver"), bench.direct_token()),
        }
        own = asyncio.run(Credentials(bench.folder.secret("paddle-proxy.kubeconfig")).get()).authorization
        # The API server alone, asked as the proxy asks it: the price of the second wall.
        posing = [
            own.partition(" ")[2],
            f"Impersonate-User: system:serviceaccount:{person}:{names.TENANT_IDENTITY}",
            f"Impersonate-Extra-Paddle-User: {person}",
        ]
        servers["tenant"] = (*servers["direct"][:2], "\r\n".join(posing))
        yield lambda name, requests: Load(*servers[name][:2], requests(name, servers[name][2]))


def _one_job(_: str, token: str) -> list[str]:
    return [request(names.jobs_path("alice", "job-0"), token)]


def _each_job(_: str, token: str) -> list[str]:
    return [request(names.jobs_path("alice", f"job-{number}"), token) for number in range(JOBS)]


def _new_jobs(server: str, token: str) -> Iterator[str]:
    return (request(names.jobs_path("bob"), token, benches.job(f"{server}-{n}")) for n in range(30_000))


def _the_list(_: str, token: str) -> list[str]:
    return [request(names.jobs_path("alice"), token)]


def _all(bench: Bench, person: str, requests: Requests, connections: int, effort: Effort) -> list[Result]:
    with _servers(bench, person) as load:
        loads = [load(name, requests) for name in ("ours", "kubectl", "bare", "direct", "tenant")]
        return in_turns(loads, connections, effort)


def _latency(work: str, bound: float, results: list[Result]) -> Iterator[Figure]:
    ours, kubectl, bare, direct, tenant = (one.median_ms for one in results)
    note = f"{_BARE} {bare:.2f} ms, {_DIRECT} {direct:.2f} ms, {_TENANT} {tenant:.2f} ms; {_cpu(results)}"
    yield Figure(work, "ms", ours, kubectl, _KUBECTL, bound, note=note)


def _cpu(results: list[Result]) -> str:
    servers = zip(("proxy", _KUBECTL, _BARE, _DIRECT, _TENANT), results, strict=True)
    return "CPU a request: " + ", ".join(f"{name} {one.cpu_ms:.2f} ms" for name, one in servers)


def get(bench: Bench, effort: Effort) -> Iterator[Figure]:
    return _latency("GET one job, 1 connection", 1.15, _all(bench, "alice", _one_job, 1, effort))


def create(bench: Bench, effort: Effort) -> Iterator[Figure]:
    return _latency("create a job", 1.3, _all(bench, "bob", _new_jobs, 1, effort))


def throughput(bench: Bench, effort: Effort) -> Iterator[Figure]:
    """Reads of the same job share calls, which hides what one costs. So it is also run where none can."""
    with _servers(bench, "alice") as load:
        ours, kubectl = in_turns([load("ours", _one_job), load("kubectl", _one_job)], 32, effort)
    yield Figure("GET one job, 32 connections", "/s", ours.rate, kubectl.rate, _KUBECTL, 0.8, True)
    ours, kubectl, bare, direct, tenant = results = _all(bench, "alice", _each_job, 32, effort)
    note = f"{_BARE} {bare.rate:,.0f}/s, {_DIRECT} {direct.rate:,.0f}/s, {_TENANT} {tenant.rate:,.0f}/s"
    note += f"; {_cpu(results)}"
    yield Figure(
        "GET 50 jobs in turn, 32 connections", "/s", ours.rate, kubectl.rate, _KUBECTL, 0.8, True, note
    )


def polling(bench: Bench, effort: Effort) -> Iterator[Figure]:
    """As one user, and as 32 viewers of the same namespace."""
    # wrk does not count what is under way at the end, which in a short turn would wrong the slower server.
    effort = Effort(min(effort.rounds, 3), effort.seconds + 3)
    people = bench.add_accounts("viewer", 32)
    bench.put_policy([f"g, viewer-{number}, role:viewer, alice" for number in range(32)])
    with _servers(bench, "alice") as load:
        apart = load("ours", lambda name, _: [one for token in people for one in _the_list(name, token)])
        one, many, direct = in_turns([load("ours", _the_list), apart, load("direct", _the_list)], 32, effort)
    yield Figure("32 clients of one user poll 50 jobs", "/s", one.rate, direct.rate, _DIRECT, 5, True)
    yield Figure("32 different users poll 50 jobs", "/s", many.rate, direct.rate, _DIRECT, 5, True)
