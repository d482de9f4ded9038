"""Runs the checks of `doctor --job` in this process, with a way to interfere with the other tenant's pod."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from unittest import mock

from paddlecloud.connection import connect
from paddlecloud.progress import Reporter
from paddlectl.cluster import job_checks
from paddlectl.cluster.findings import Finding
from paddlectl.cluster.kubectl import Cluster
from paddlectl.cluster.probe_jobs import ProbeJob
from paddlectl.cluster.survey import Survey
from tests.support import policies
from tests.support.people import Person
from tests.support.waiting import eventually


def run_job_checks(
    admin: Person,
    cluster: Person,
    *,
    image: str | None = None,
    seconds: int = 200,
    meddle: Callable[[int], None] | None = None,
) -> dict[str, Finding]:
    """`meddle` gets the ID of the listener's process, just before the job that calls it is submitted."""

    def submit(connection, plan, team, name, *rest):
        if meddle and name == "pair":
            meddle(eventually(lambda: _find_listener(plan.token)))
        return ProbeJob(connection, plan, team, name, *rest)

    with (
        mock.patch.dict(os.environ, kubectl_environment(cluster)),
        mock.patch.object(job_checks, "ProbeJob", submit),
        connect(admin.kubeconfig, None, Reporter()) as proxy,
    ):
        found = job_checks.run(Survey(Cluster(cluster.kubeconfig), lambda: proxy), image, {}, seconds, print)
    print(found)
    assert find_traces(admin, cluster) == []
    return found


def kubectl_environment(cluster: Person) -> dict[str, str]:
    path = f"{cluster.kubectl_binary.parent}{os.pathsep}{os.environ['PATH']}"
    return {"PATH": path, "HOME": str(cluster.sandbox.folder.root)}


def find_traces(admin: Person, cluster: Person) -> list[str]:
    """Lists whatever is left of the doctor's teams, in the cluster, the policy and the shared volume."""
    listed = cluster.kubectl("get", "namespaces,secrets", "--all-namespaces", "-oname").stdout.split()
    storage = cluster.sandbox.folder.storage
    files = [str(path.relative_to(storage)) for path in storage.glob("*/*")]
    return [text for text in (*listed, *files, *policies.live(admin).values()) if "doctor-" in text]


def _find_listener(token: str) -> int | None:
    """Finds the process that serves this run's token, which is its last argument."""
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if file.read_bytes().endswith(f"\0{token}\0".encode()):
                return int(file.parent.name)
    return None
