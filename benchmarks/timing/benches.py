"""A sandbox that is prepared for measuring, and the reference servers that run beside its proxy."""

import asyncio
import contextlib
import json
import socket
import ssl
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import click
import yaml

from paddle_core import accounts, names, yaml_writer
from paddle_core.kube.api import Api, Object
from paddle_core.kube.cluster_credentials import Credentials
from paddle_proxy.accounts import tokens
from paddle_proxy.policy.policy_store import shipped_files
from paddle_sandbox import processes
from paddle_sandbox.clusters import output
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox

JOBS = 50
# One user at one address stands in for a crowd, so these limits are raised. The proxy is otherwise as
# shipped.
RAISED_LIMITS = ("--rate=1000000", "--max-streams=4000", "--max-connections=4000")
# At kube-scheduler's default of 50 calls a second, the controller's row would measure only that limit.
_SCHEDULER = ("--kube-api-qps=1000", "--kube-api-burst=1000")
_QUOTA = {"jobs": 100_000, "pods": 10_000, "cpu": 10_000, "memory": "100Ti"}


def job(name: str, trainers: int = 2) -> Object:
    trainer = {"entrypoint": "python train.py", "min-instance": trainers, "max-instance": trainers}
    spec = {"image": "python:3.12-slim", "trainer": trainer}
    return {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": {"name": name}, "spec": spec}


def wait_until(what: str, condition: Callable[[], object], seconds: float = 90) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise click.ClickException(f"waited {seconds:.0f} s in vain for {what}")
        time.sleep(0.05)


class Bench:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.cluster = sandbox.cluster
        self.folder = sandbox.folder

    def pid(self, part: str) -> int:
        return self.sandbox.cluster.state.processes[part].pid

    def url(self, part: str) -> str:
        return self.cluster.state.url(part)

    def token(self, person: str) -> str:
        return yaml.safe_load(self.folder.kubeconfig(person).read_text())["users"][0]["user"]["token"]

    def command_environment(self) -> dict[str, str]:
        # An installed package has its bytecode. A checkout may not, and may be told never to write any.
        environment = processes.environment() | {"PYTHONPYCACHEPREFIX": str(self.folder.root / "bytecode")}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        return environment

    def api(self) -> Api:
        return Api(Credentials(self.folder.kubeconfig("cluster")), "speed")

    def create(self, items: Iterable[tuple[str, Object]]) -> None:
        """Post each object to its path, straight to the API server."""

        async def post(api: Api, remaining: Iterator[tuple[str, Object]]) -> None:
            for path, item in remaining:
                await api.call("POST", path, item)

        async def post_all(remaining: Iterator[tuple[str, Object]]) -> None:
            async with self.api() as api:
                await asyncio.gather(*(post(api, remaining) for _ in range(16)))

        asyncio.run(post_all(iter(items)))

    def add_jobs(self, *namespaces: str) -> None:
        """Add jobs, then stop the controller, whose work would compete for the cores."""
        self.create((names.jobs_path(name), job(f"job-{n}")) for name in namespaces for n in range(JOBS))
        wait_until(
            "the jobs' statuses",
            lambda: all("status" in item for item in self.read(names.jobs_path())["items"]),
        )
        self.sandbox.stop("controller")

    def add_accounts(self, prefix: str, count: int) -> list[str]:
        """Add accounts that have no namespaces, and return their tokens."""
        minted = {f"{prefix}-{n}": tokens.mint(f"{prefix}-{n}", tokens.DAY, "speed") for n in range(count)}
        records = (
            accounts.Account(name, uuid.uuid4().hex, "user", int(time.time()), tokens=(token,))
            for name, (_, token) in minted.items()
        )
        self.create((accounts.PATH, accounts.to_secret(account)) for account in records)
        return [text for text, _ in minted.values()]

    def read(self, path: str) -> Object:
        return json.loads(self.cluster.call("kube-apiserver", path).expect(200))

    def raise_quotas(self) -> None:
        limits = yaml.safe_load(shipped_files()["limits.yaml"])
        limits["default"]["quota"] |= _QUOTA
        self._put({"limits.yaml": yaml_writer.dump(limits)})

        def raised() -> bool:
            quotas = self.read("/api/v1/resourcequotas")["items"]
            return all(
                quota["status"]["hard"].get("pods") == "10k"
                for quota in quotas
                if "pods" in quota["spec"]["hard"]
            )

        wait_until("the quotas", raised)

    def put_policy(self, lines: Sequence[str]) -> None:
        """Put the shipped policy in force, with these lines after it."""
        self._put(
            {"policy.csv": "\n".join([shipped_files()["policy.csv"], "g, admin, role:admin, *", *lines])}
        )

    def _put(self, files: dict[str, str]) -> None:
        """Send the files from this process, since starting a command would disturb the measurement."""
        request = urllib.request.Request(
            f"{self.url('proxy')}/paddle/v1/policy",
            json.dumps({"files": files, "force": True}).encode(),
            {"Authorization": f"Bearer {self.token('admin')}", "Content-Type": "application/json"},
            method="PUT",
        )
        tls = ssl.create_default_context(cafile=self.folder.secret("ca.crt"))
        direct = urllib.request.ProxyHandler({})
        with urllib.request.build_opener(direct, urllib.request.HTTPSHandler(context=tls)).open(
            request
        ) as reply:
            reply.read()

    def direct_token(self) -> str:
        """Return an all-powerful ServiceAccount's token, since wrk cannot show a client certificate."""
        name = f"speed-{uuid.uuid4().hex[:8]}"
        binding = ("--clusterrole=cluster-admin", f"--serviceaccount=default:{name}")
        output(self.cluster.kubectl("cluster", "create", "serviceaccount", name, "-n", "default"))
        output(self.cluster.kubectl("cluster", "create", "clusterrolebinding", name, *binding))
        return output(self.cluster.kubectl("cluster", "create", "token", name, "-n", "default")).strip()

    @contextlib.contextmanager
    def run_server(self, name: str, command: Sequence[str], port: int) -> Iterator[int]:
        """Run a server, and yield its pid once it listens."""
        log = self.folder.log(name)
        with processes.spawn(processes.tied_to_parent(command), log) as process:

            def listens() -> bool:
                if process.poll() is not None:
                    raise click.ClickException(f"{name} ended: {log.read_text()[-1000:]}")
                with socket.socket() as probe:
                    return probe.connect_ex(("127.0.0.1", port)) == 0

            try:
                wait_until(name, listens)
                yield process.pid
            finally:
                process.kill()


@contextlib.contextmanager
def start_bench(nodes: int = 0) -> Iterator[Bench]:
    arguments = {"proxy": RAISED_LIMITS, "kube-scheduler": _SCHEDULER}
    with (
        tempfile.TemporaryDirectory() as root,
        Sandbox(Path(root), nodes=NodeSettings(count=nodes), arguments=arguments) as sandbox,
    ):
        bench = Bench(sandbox)
        bench.raise_quotas()
        yield bench
