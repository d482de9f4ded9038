"""Starts a sandbox, submits jobs to it one after another, and times them until all have succeeded."""

import contextlib
import json
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import click

from paddle_core import names
from paddle_core.job_status import Phase
from paddle_sandbox.clusters import Cluster, output
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox


@contextlib.contextmanager
def start_cluster(nodes: NodeSettings) -> Iterator[Cluster]:
    with (
        tempfile.TemporaryDirectory(prefix="paddle-bench-") as folder,
        Sandbox(Path(folder, "sandbox"), nodes=nodes) as sandbox,
    ):
        if reason := sandbox.no_nodes_reason:
            raise click.ClickException(f"this sandbox has no nodes: {reason}")
        yield sandbox.cluster


def run_jobs(
    cluster: Cluster, specs: Mapping[str, object], gap: float, timeout: float
) -> tuple[float, float]:
    """Submits a job every `gap` seconds. Returns when it began, and how long all took to succeed."""
    began = time.time()
    for number, (name, spec) in enumerate(specs.items()):
        time.sleep(max(0, began + number * gap - time.time()))
        job = {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": {"name": name}, "spec": spec}
        (path := cluster.folder.root / f"{name}.json").write_text(json.dumps(job))
        output(cluster.kubectl("alice", "create", "-f", str(path)))
    for name in specs:
        while (status := _read_status(cluster, name)).get("phase") != "Succeeded":
            if Phase(status.get("phase", "")).is_finished or time.time() > began + timeout:
                raise click.ClickException(f"{name} did not succeed: {status.get('message')}")
            time.sleep(0.25)
    return began, time.time() - began


def _read_status(cluster: Cluster, name: str) -> dict[str, str]:
    reply = cluster.call("kube-apiserver", names.jobs_path("alice", name))
    status: dict[str, str] = json.loads(reply.expect(200)).get("status", {})
    return status
