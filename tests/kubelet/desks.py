"""An admin who follows docs/install.md, and the checks that hold on any cluster where they did."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from paddle_core import __version__
from paddle_sandbox.processes import environment
from tests.kubelet.clusters import RealCluster
from tests.kubelet.linux_namespaces import REPOSITORY
from tests.support import site_settings
from tests.support.people import Person
from tests.support.waiting import eventually

# The page names these three.
IMAGE = f"registry.example.com/paddlecloud:{__version__}"
HOST = "paddle.example.com"
NODE_PORT = 30443

SERVER_NAMESPACES = ("paddle-system", "paddle-controller")


@dataclass(frozen=True)
class Desk:
    """The admin's folder and shell. `host` is the name under which this machine reaches the proxy."""

    real: RealCluster
    folder: Path
    host: str

    @classmethod
    def prepare(cls, real: RealCluster, folder: Path, host: str) -> "Desk":
        """Stops the sandbox's own servers, and chooses the settings as step 2 says."""
        for part in ("proxy", "controller"):
            real.sandbox.stop(part)
        site_settings.site(
            folder,
            ["hostpath", "nodeport"],
            STORAGE_PATH=real.sandbox.folder.storage,
            API_SERVER_PORT=real.sandbox.cluster.state.ports["kube-apiserver"],
            PADDLE_DRAIN_SECONDS=2,
        )
        return cls(real, folder, host)

    def run(self, script: str) -> str:
        done = self._bash("set -euo pipefail\n" + script)
        if done.returncode:
            pods = self._bash(
                "kubectl get pods -A -o wide;"
                " for n in system controller; do kubectl logs -n paddle-$n -l app.kubernetes.io/name; done"
            )
            pytest.fail(f"{script}\n{done.stdout}{done.stderr}\n{pods.stdout}{pods.stderr}")
        return done.stdout

    def follow(self, heading: str) -> str:
        """Runs the commands under that heading."""
        page = (REPOSITORY / "docs" / "install.md").read_text()
        section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        script = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
        assert script
        return self.run(script.replace(HOST, self.host))

    def person(self, name: str) -> Person:
        return Person.of(self.real.sandbox, name, self.folder / f"{name}.kubeconfig")

    def pods(self, namespaces: Sequence[str] = SERVER_NAMESPACES) -> list[Any]:
        """Returns the servers' pods that are not being deleted."""
        path = "/api/v1/namespaces/{}/pods?labelSelector=app.kubernetes.io/name"
        lists = (self.real.cluster.request("GET", path.format(one)).json["items"] for one in namespaces)
        return [pod for pods in lists for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def check_installing(self) -> None:
        """Both servers come up twice, as confined pods."""
        self.follow("3. Install")

        for namespace in SERVER_NAMESPACES:
            first, _ = found = self.pods([namespace])
            assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in found] == [0, 0], found
            look = "id -u; id -un; grep CapEff /proc/1/status; awk '$2 == \"/\" {print $4}' /proc/mounts"
            said = self.real.cluster.kubectl(
                "exec", "-n", namespace, first["metadata"]["name"], "--", "sh", "-c", look
            )
            assert re.match(r"10000\npaddle\nCapEff:\s0+\nro,", said.stdout), said.stdout

    def check_upgrading(self) -> None:
        """A change of settings replaces every pod, fails no request of carol's, and takes effect."""

        def names() -> set[str]:
            return {pod["metadata"]["name"] for pod in self.pods()}

        user, before, statuses = self.person("carol"), names(), []
        site_settings.change(self.folder / "k8s", PADDLE_EGRESS="198.51.100.0/24 203.0.113.0/24")

        with ThreadPoolExecutor(1) as pool:
            upgrade = pool.submit(self.follow, "Upgrading")
            eventually(
                lambda: statuses.append(user.request("GET", "/paddle/v1/me").status) or upgrade.done(), 400
            )
            upgrade.result()

        assert set(statuses) == {200}, set(statuses)
        assert len(names()) == 4 and not names() & before, (before, names())
        path = "/apis/networking.k8s.io/v1/namespaces/carol/networkpolicies/paddle"
        eventually(lambda: b"203.0.113.0/24" in self.real.cluster.request("GET", path).body, 60)

    def check_uninstalling(self) -> None:
        """Nothing of PaddleCloud's or carol's stays in the cluster."""
        self.follow("Uninstalling")

        kinds = "namespaces,crds,persistentvolumes,clusterroles,clusterrolebindings,priorityclasses"
        listing = f"kubectl get {kinds} -o name"
        eventually(lambda: not re.findall(r".*(?:paddle|carol).*", self.run(listing)), 60)

    def _bash(self, script: str) -> subprocess.CompletedProcess[str]:
        path = (Path(sys.executable).parent, self.real.sandbox.cluster.programs, os.defpath)
        own = {
            "PATH": os.pathsep.join(map(str, path)),
            "HOME": str(self.folder),
            "KUBECONFIG": str(self.real.cluster.kubeconfig),
        }
        return subprocess.run(
            ["bash", "-c", script],
            cwd=self.folder,
            env=environment() | own,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
