"""A real Prometheus on loopback, with the shipped scrape configuration and rules."""

import contextlib
import json
import subprocess
import urllib.request
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import yaml

from paddle_core import manifests
from paddle_sandbox import packages, ports
from paddle_sandbox.processes import tied_to_parent
from tests.support import rendered_sites
from tests.support.apis import MERGE
from tests.support.people import Person
from tests.support.waiting import eventually

# This package has the server only, and no promtool.
PROMETHEUS = packages.PackageSet("prometheus", ("prometheus ==2.34.0",))
SHIPPED = manifests.shipped_folder() / "monitoring"


@dataclass(frozen=True)
class Prometheus:
    port: int

    def get(self, path: str, **query: str) -> Any:
        """Returns the `data` of an answer of the HTTP API."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://127.0.0.1:{self.port}/api/v1/{path}?{urlencode(query)}"
        with opener.open(url, timeout=15) as reply:
            return json.load(reply)["data"]

    def values(self, expression: str) -> list[float]:
        return [float(sample["value"][1]) for sample in self.get("query", query=expression)["result"]]


def write_rules(folder: Path) -> None:
    """Makes the plain rule file with the command that docs/monitoring.md gives."""
    rules = subprocess.check_output(["sed", "1,/^spec:/d", SHIPPED / "alerts.yaml"])
    (folder / "paddle-rules.yaml").write_bytes(rules)


@contextlib.contextmanager
def _stand_in_pod(cluster: Person, server: str, port: int) -> Iterator[None]:
    """A sandbox's servers run outside any pod, so this pod, which never runs, has the server's address."""
    deployment = rendered_sites.find(rendered_sites.render(cluster, SHIPPED.parent), "Deployment", server)
    pod = deployment["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    for declared in container["ports"]:
        if declared["name"] == "metrics":
            declared["containerPort"] = port
    del container["resources"], pod["spec"]["priorityClassName"]
    pod["spec"]["schedulerName"], pod["metadata"]["name"] = "none", server
    path = f"/api/v1/namespaces/{deployment['metadata']['namespace']}/pods"
    response = cluster.request("POST", path, pod)
    assert response.status == 201, response.body
    try:
        status = {"status": {"podIP": "127.0.0.1"}}
        assert cluster.request("PATCH", f"{path}/{server}/status", status, MERGE).status == 200
        yield
    finally:
        cluster.request("DELETE", f"{path}/{server}?gracePeriodSeconds=0")


@contextlib.contextmanager
def running(cluster: Person, folder: Path, metrics_ports: Mapping[str, int]) -> Iterator[Prometheus]:
    """Finds the servers through the sandbox's API server, and scrapes them every second."""
    config = yaml.safe_load((SHIPPED / "scrape-config.yaml").read_text())
    (scrape,) = config["scrape_configs"]
    scrape["kubernetes_sd_configs"][0]["kubeconfig_file"] = str(cluster.kubeconfig)
    scrape["scrape_interval"] = "1s"
    (folder / "prometheus.yaml").write_text(
        yaml.safe_dump(config | {"global": {"evaluation_interval": "1s"}})
    )
    write_rules(folder)
    port, log = ports.choose(None, metrics_ports.values()), folder / "prometheus.log"
    program = packages.fetch(PROMETHEUS, print) / "prometheus"
    command = [str(program), "--config.file=prometheus.yaml", f"--web.listen-address=127.0.0.1:{port}"]
    with (
        _stand_in_pod(cluster, "paddle-proxy", metrics_ports["paddle-proxy"]),
        _stand_in_pod(cluster, "paddle-controller", metrics_ports["paddle-controller"]),
        log.open("wb") as file,
        subprocess.Popen(tied_to_parent(command), cwd=folder, stdout=file, stderr=file) as process,
    ):
        try:
            eventually(lambda: "ready to receive" in log.read_text() or process.poll() is not None, 60)
            assert process.poll() is None, log.read_text()
            yield Prometheus(port)
        finally:
            process.kill()
