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
from timing.wrk_load import Effort, Load, Result, request, run_interleaved

# Builds the requests for a server, given its name and the token that it accepts.
Requests = Callable[[str, str], Iterable[str]]

_KUBECTL, _DIRECT, _BARE, _TENANT = "`kubectl proxy`", "API server", "bare relay", "API server as the tenant"


@contextlib.contextmanager
def _start_servers(bench: Bench, person: str) -> Iterator[Callable[[str, Requests], Load]]:
    kubectl_port = ports.choose(None, ())
    bare = ports.choose(None, (kubectl_port,))
    relay = [sys.executable, "-P", str(Path(__file__).with_name("bare_relay.py"))]
    with (
        bench.run_server(
            "kubectl", bench.cluster.kubectl("cluster", "proxy", f"--port={kubectl_port}"), kubectl_port
        ) as kubectl_pid,
        bench.run_server("relay", [*relay, str(bench.folder.secret("")), str(bare)], bare) as relay_pid,
    ):
        servers = {
            "ours": (bench.url("proxy"), bench.pid("proxy"), bench.token(person)),
            "kubectl": (f"http://127.0.0.1:{kubectl_port}", kubectl_pid, ""),
            "bare": (f"https://127.0.0.1:{bare}", relay_pid, ""),
            "direct": (bench.url("kube-apiserver"), bench.pid("kube-apiserver"), bench.direct_token()),
        }
        authorization = asyncio.run(
            Credentials(bench.folder.secret("paddle-proxy.kubeconfig")).get()
        ).authorization
        # This asks the API server as the proxy does, which shows what impersonation and RBAC cost.
        impersonation = [
            authorization.partition(" ")[2],
            f"Impersonate-User: system:serviceaccount:{person}:{names.TENANT_IDENTITY}",
            f"Impersonate-Extra-Paddle-User: {person}",
        ]
        servers["tenant"] = (*servers["direct"][:2], "\r\n".join(impersonation))
        yield lambda name, requests: Load(*servers[name][:2], requests(name, servers[name][2]))


def _one_job(_: str, token: str) -> list[str]:
    return [request(names.jobs_path("alice", "job-0"), token)]


def _each_job(_: str, token: str) -> list[str]:
    return [request(names.jobs_path("alice", f"job-{number}"), token) for number in range(JOBS)]


def _new_jobs(server: str, token: str) -> Iterator[str]:
    return (request(names.jobs_path("bob"), token, benches.job(f"{server}-{n}")) for n in range(30_000))


def _job_list(_: str, token: str) -> list[str]:
    return [request(names.jobs_path("alice"), token)]


def _measure_all_servers(
    bench: Bench, person: str, requests: Requests, connections: int, effort: Effort
) -> list[Result]:
    with _start_servers(bench, person) as load:
        loads = [load(name, requests) for name in ("ours", "kubectl", "bare", "direct", "tenant")]
        return run_interleaved(loads, connections, effort)


def _latency_figure(work: str, bound: float, results: list[Result]) -> Iterator[Figure]:
    ours, kubectl, bare, direct, tenant = (result.median_ms for result in results)
    note = f"{_BARE} {bare:.2f} ms, {_DIRECT} {direct:.2f} ms, {_TENANT} {tenant:.2f} ms"
    note += f"; {_describe_cpu(results)}"
    yield Figure(work, "ms", ours, kubectl, _KUBECTL, bound, note=note)


def _describe_cpu(results: list[Result]) -> str:
    servers = zip(("proxy", _KUBECTL, _BARE, _DIRECT, _TENANT), results, strict=True)
    return "CPU a request: " + ", ".join(f"{name} {result.cpu_ms:.2f} ms" for name, result in servers)


def get(bench: Bench, effort: Effort) -> Iterator[Figure]:
    return _latency_figure(
        "GET one job, 1 connection", 1.15, _measure_all_servers(bench, "alice", _one_job, 1, effort)
    )


def create(bench: Bench, effort: Effort) -> Iterator[Figure]:
    return _latency_figure("create a job", 1.3, _measure_all_servers(bench, "bob", _new_jobs, 1, effort))


def throughput(bench: Bench, effort: Effort) -> Iterator[Figure]:
    """Measure reads of one job, which share calls, and reads of 50 jobs, which show what a call costs."""
    with _start_servers(bench, "alice") as load:
        ours, kubectl = run_interleaved([load("ours", _one_job), load("kubectl", _one_job)], 32, effort)
    yield Figure("GET one job, 32 connections", "/s", ours.rate, kubectl.rate, _KUBECTL, 0.8, True)
    # wrk drops its connections after each turn, in the middle of a request. The proxy then needs 64 TLS
    # handshakes and `kubectl proxy` none, so short turns would measure connecting, not reading.
    effort = Effort(min(effort.rounds, 2), effort.seconds + 3)
    ours, kubectl, bare, direct, tenant = results = _measure_all_servers(
        bench, "alice", _each_job, 32, effort
    )
    note = f"{_BARE} {bare.rate:,.0f}/s, {_DIRECT} {direct.rate:,.0f}/s, {_TENANT} {tenant.rate:,.0f}/s"
    note += f"; {_describe_cpu(results)}"
    yield Figure(
        "GET 50 jobs in turn, 32 connections", "/s", ours.rate, kubectl.rate, _KUBECTL, 0.8, True, note
    )


def polling(bench: Bench, effort: Effort) -> Iterator[Figure]:
    """Measure polling by 32 clients of one user, and by 32 viewers of the same namespace."""
    # wrk does not count requests in flight at the end, so a short turn would be unfair to the slower server.
    effort = Effort(min(effort.rounds, 3), effort.seconds + 3)
    tokens = bench.add_accounts("viewer", 32)
    bench.put_policy([f"g, viewer-{number}, role:viewer, alice" for number in range(32)])
    with _start_servers(bench, "alice") as load:
        viewers = load("ours", lambda name, _: [text for token in tokens for text in _job_list(name, token)])
        one_user, many_users, direct = run_interleaved(
            [load("ours", _job_list), viewers, load("direct", _job_list)], 32, effort
        )
    yield Figure("32 clients of one user poll 50 jobs", "/s", one_user.rate, direct.rate, _DIRECT, 7, True)
    yield Figure("32 different users poll 50 jobs", "/s", many_users.rate, direct.rate, _DIRECT, 7, True)
