"""docs/install.md, followed from top to bottom: its own commands run, and the servers are pods.

The tests are steps, in order. The last one leaves the cluster without PaddleCloud.
"""

import functools
import hashlib
import http.server
import json
import shutil
import threading
from contextlib import ExitStack

import pytest
import yaml

from tests.kubelet import configs, image_builder, relays
from tests.kubelet.clusters import BUSYBOX, POD_UID
from tests.kubelet.desks import IMAGE, NODE_PORT, Desk
from tests.support.jobs import job

# The first step includes the build, which takes minutes on a busy machine.
pytestmark = pytest.mark.timeout(600)

DATA = b"0.00632 18.00 2.310\n" * 1000


@pytest.fixture(scope="module")
def desk(real, image, tmp_path_factory):
    built = image.result()
    real.node.import_image(IMAGE, built.root, env=built.env, **built.settings)
    shutil.rmtree(built.root.parent)
    port = real.sandbox.cluster.state.ports["kube-apiserver"]

    real.node.run("ip", "address", "add", f"{configs.API_SERVICE}/32", "dev", "lo")
    with ExitStack() as stack:
        stack.enter_context(relays.relay((configs.API_SERVICE, 443), lambda: ("127.0.0.1", port)))
        proxies = relays.endpoints(real.cluster, "paddle-system", "paddle-proxy")
        stack.enter_context(relays.relay(("127.0.0.1", NODE_PORT), proxies))
        yield Desk.prepare(real, tmp_path_factory.mktemp("desk"), "localhost")


def test_both_servers_come_up_twice_as_confined_pods(desk):
    desk.check_installing()


def test_the_first_admin_adds_a_user_and_the_doctor_misses_only_an_image_and_a_second_node(real, desk):
    desk.follow("4. Make the first admin")

    found = json.loads(desk.run("paddlectl --kubeconfig chief.kubeconfig admin doctor -o json"))
    assert [(one["check"], one["message"]) for one in found if one["status"] != "ok"] == [
        ("image", "a job that names no image gets paddlepaddle/paddlecloud-job, which dates from 2017"),
        *(
            (server, f"2 of 2 replicas are ready, all on the node {configs.NODE}")
            for server in ("controller", "proxy")
        ),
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
    user = desk.person("carol")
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


def test_an_upgrade_replaces_every_pod_and_fails_no_request(desk):
    desk.check_upgrading()


def test_uninstalling_leaves_the_files_and_nothing_in_the_cluster(real, desk):
    desk.check_uninstalling()

    assert (real.sandbox.folder.storage / "home/carol/answer").read_text() == "3000\n"
