"""docs/install.md, followed from top to bottom: its own commands run, and the servers are pods.

The tests are steps, in order. The last one leaves the cluster without PaddleCloud.
"""

import dataclasses
import functools
import hashlib
import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from paddle_sandbox.clusters import output
from paddle_sandbox.processes import environment
from tests.kubelet import configs, image_builder, relays
from tests.kubelet.clusters import BUSYBOX, POD_UID
from tests.kubelet.linux_namespaces import REPOSITORY
from tests.support import site_settings
from tests.support.jobs import job
from tests.support.people import Person
from tests.support.waiting import eventually

# The first step includes the build, which takes minutes on a busy machine.
pytestmark = pytest.mark.timeout(600)

IMAGE = "registry.example.com/paddlecloud:0.1.0"
NODE_PORT = 30443
DATA = b"0.00632 18.00 2.310\n" * 1000


@dataclasses.dataclass(frozen=True)
class Desk:
    """The admin's folder and shell."""

    folder: Path
    env: dict[str, str]

    def run(self, script: str) -> str:
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            pods = subprocess.getoutput(
                f"export PATH={self.env['PATH']} KUBECONFIG={self.env['KUBECONFIG']}; kubectl get pods -A;"
                " for n in system controller; do kubectl logs -n paddle-$n -l app.kubernetes.io/name; done"
            )
            pytest.fail(f"{script}\n{done.stdout}{done.stderr}\n{pods}")
        return done.stdout

    def follow(self, heading: str) -> str:
        """Runs the commands under that heading."""
        page = (REPOSITORY / "docs" / "install.md").read_text()
        section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        script = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
        assert script
        return self.run(script.replace("paddle.example.com", "localhost"))


@pytest.fixture(scope="module")
def desk(real, image, tmp_path_factory):
    folder, sandbox = tmp_path_factory.mktemp("desk"), real.sandbox
    built = image.result()
    real.import_image(IMAGE, built.root, env=built.env, **built.settings)
    shutil.rmtree(built.root.parent)
    for part in ("proxy", "controller"):
        sandbox.stop(part)
    port = sandbox.cluster.state.ports["kube-apiserver"]
    site_settings.site(
        folder,
        ["hostpath", "nodeport"],
        STORAGE_PATH=sandbox.folder.storage,
        API_SERVER_PORT=port,
        PADDLE_DRAIN_SECONDS=2,
    )
    path = os.pathsep.join(map(str, (Path(sys.executable).parent, sandbox.cluster.programs, os.defpath)))
    env = environment() | {"PATH": path, "HOME": str(folder), "KUBECONFIG": str(real.cluster.kubeconfig)}

    output([shutil.which("ip"), "address", "add", f"{configs.API_SERVICE}/32", "dev", "lo"])
    with ExitStack() as stack:
        stack.enter_context(relays.relay((configs.API_SERVICE, 443), lambda: ("127.0.0.1", port)))
        proxies = relays.endpoints(real.cluster, "paddle-system", "paddle-proxy")
        stack.enter_context(relays.relay(("127.0.0.1", NODE_PORT), proxies))
        yield Desk(folder, env)


def pods(real, namespace):
    path = f"/api/v1/namespaces/{namespace}/pods?labelSelector=app.kubernetes.io/name"
    return real.cluster.request("GET", path).json["items"]


def person(real, desk, name):
    return Person.of(real.sandbox, name, desk.folder / f"{name}.kubeconfig")


def test_both_servers_come_up_twice_as_confined_pods(real, desk):
    desk.follow("3. Install")

    for namespace in ("paddle-system", "paddle-controller"):
        first, _ = found = pods(real, namespace)
        assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in found] == [0, 0]
        look = "id -u; id -un; grep CapEff /proc/1/status; awk '$2 == \"/\" {print $4}' /proc/mounts"
        said = real.cluster.kubectl(
            "exec", "-n", namespace, first["metadata"]["name"], "--", "sh", "-c", look
        )
        assert re.match(r"10000\npaddle\nCapEff:\s0+\nro,", said.stdout), said.stdout


def test_the_first_admin_adds_a_user_and_the_doctor_misses_only_a_second_node(real, desk):
    desk.follow("4. Make the first admin")

    found = json.loads(desk.run("paddlectl --kubeconfig chief.kubeconfig admin doctor -o json"))
    assert [(one["check"], one["message"]) for one in found if one["status"] != "ok"] == [
        (server, f"2 of 2 replicas are ready, all on the node {configs.NODE}")
        for server in ("controller", "proxy")
    ]
    assert sum(one["check"] == "storage" for one in found) == 5


def test_the_example_job_stores_a_dataset_and_refuses_a_wrong_one(real, desk, tmp_path):
    (tmp_path / "data").write_bytes(DATA)
    manifest = yaml.safe_load((desk.folder / "k8s/examples/public-dataset.yaml").read_text())
    (container,) = manifest["spec"]["template"]["spec"]["containers"]
    assert container["image"] == image_builder.BASE
    container["image"], manifest["spec"]["backoffLimit"] = IMAGE, 0
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer((configs.ADDRESS, 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        outcomes = {}
        for target, content, outcome in (("good", DATA, "Complete"), ("bad", b"other", "Failed")):
            values = {
                "URL": f"http://{configs.ADDRESS}:{server.server_port}/data",
                "SHA256": hashlib.sha256(content).hexdigest(),
                "TARGET": f"dataset/{target}",
            }
            container["env"] = [one | {"value": values[one["name"]]} for one in container["env"]]
            outcomes[real.cluster.kubectl("create", "-f-", "-oname", input=manifest).stdout.strip()] = outcome
        for name, outcome in outcomes.items():
            real.cluster.kubectl(
                "wait", "-npaddle-system", name, f"--for=condition={outcome}", "--timeout=55s"
            )
        server.shutdown()

    stored = (real.sandbox.folder.storage / "public" / "dataset").iterdir()
    assert {file.name: file.read_bytes() for file in stored} == {"good": DATA}


def test_a_user_runs_a_job_through_the_pods(real, desk):
    user = person(real, desk, "carol")
    (desk.folder / "factor").write_text("3\n")
    user.paddlectl("cp", desk.folder / "factor", "/pfs/main/home/carol/factor")
    line = 'echo $(($(wc -l </pfs/main/public/dataset/good) * $(cat "$HOME/factor"))) | tee "$HOME/answer"'
    resources = {"limits": {"cpu": "100m", "memory": "128Mi"}}
    manifest = job("count", image=BUSYBOX, trainer={"entrypoint": line, "resources": resources})

    user.kubectl("apply", "-f-", input=manifest)
    user.paddlectl("wait", "count")

    assert "3000" in user.paddlectl("logs", "count").stdout
    assert user.paddlectl("cat", "/pfs/main/home/carol/answer").stdout == "3000\n"
    assert (real.sandbox.folder.storage / "home/carol/answer").stat().st_uid == POD_UID


def test_an_upgrade_replaces_every_pod_and_fails_no_request(real, desk):
    def names():
        found = (*pods(real, "paddle-system"), *pods(real, "paddle-controller"))
        return {one["metadata"]["name"] for one in found if "deletionTimestamp" not in one["metadata"]}

    user, before, statuses = person(real, desk, "carol"), names(), []
    site_settings.change(desk.folder / "k8s", PADDLE_EGRESS="198.51.100.0/24 203.0.113.0/24")

    with ThreadPoolExecutor(1) as pool:
        upgrade = pool.submit(desk.follow, "Upgrading")
        eventually(
            lambda: statuses.append(user.request("GET", "/paddle/v1/me").status) or upgrade.done(), 200
        )
        upgrade.result()

    assert set(statuses) == {200}
    assert len(names()) == 4 and not names() & before
    path = "/apis/networking.k8s.io/v1/namespaces/carol/networkpolicies/paddle"
    eventually(lambda: b"203.0.113.0/24" in real.cluster.request("GET", path).body)


def test_uninstalling_leaves_the_files_and_nothing_in_the_cluster(real, desk):
    desk.follow("Uninstalling")

    kinds = "namespaces,crds,persistentvolumes,clusterroles,clusterrolebindings,priorityclasses"
    eventually(lambda: not re.findall(r".*(?:paddle|carol).*", desk.run(f"kubectl get {kinds} -o name")))
    assert (real.sandbox.folder.storage / "home/carol/answer").read_text() == "3000\n"
