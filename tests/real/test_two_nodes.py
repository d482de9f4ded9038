"""docs/install.md on two kubelets with kube-proxy, from the image that buildah makes of the Dockerfile.

The tests are steps, in order. They run on the oldest Kubernetes that PaddleCloud supports, and the newest.
"""

import json
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from paddle_sandbox import kubernetes_versions, packages
from tests.kubelet import clusters, image_builder
from tests.kubelet.clusters import BUSYBOX, POD_UID
from tests.kubelet.desks import HOST, IMAGE, NODE_PORT, Desk
from tests.real import buildah, two_nodes
from tests.support import policies
from tests.support.jobs import job
from tests.support.waiting import eventually

# The first step includes the build, which takes minutes on a busy machine.
pytestmark = pytest.mark.timeout(900)

GPU = "nvidia.com/gpu"


def fetch():
    packages.fetch(clusters.DNS, print)
    image_builder.fetch_wheels()


@pytest.fixture(scope="module", params=kubernetes_versions.VERSIONS)
def kubernetes_version(request):
    return request.param


@pytest.fixture(scope="module")
def cluster_and_nodes(kubernetes_version, tmp_path_factory):
    with ThreadPoolExecutor(1) as pool:
        image = pool.submit(buildah.archive)
        with two_nodes.running(tmp_path_factory.mktemp("cluster"), kubernetes_version) as (real, nodes):
            for node in nodes:
                node.import_archive(image.result())
            yield real, nodes


@pytest.fixture(scope="module")
def nodes(cluster_and_nodes):
    return cluster_and_nodes[1]


@pytest.fixture(scope="module")
def desk(cluster_and_nodes, tmp_path_factory):
    """The page's host name leads to the second node, so its commands run exactly as they are written."""
    real, (first, second) = cluster_and_nodes
    hosts = first.write("hosts", f"127.0.0.1 localhost\n{second.address} {HOST}\n")
    first.run("mount", "--no-mtab", "--bind", str(hosts), "/etc/hosts")
    return Desk.prepare(real, tmp_path_factory.mktemp("desk"), HOST)


@pytest.fixture
def gpus(desk, nodes):
    """Each node says that it has one GPU, though no device is behind it, and the second has a GPU's taint."""
    cluster = desk.real.cluster
    for node in nodes:
        capacity = json.dumps({"status": {"capacity": {GPU: "1"}}})
        cluster.kubectl("patch", "node", node.name, "--subresource=status", "-p", capacity)
    # The kubelet itself makes it allocatable, and refuses a pod that asks for one until then.
    for node in nodes:
        path = f"/api/v1/nodes/{node.name}"
        eventually(lambda path=path: cluster.request("GET", path).json["status"]["allocatable"].get(GPU), 90)
    cluster.kubectl("taint", "node", nodes[1].name, f"{GPU}=present:NoSchedule")
    yield
    cluster.kubectl("taint", "node", nodes[1].name, f"{GPU}-")


def test_each_server_runs_from_the_built_image_on_both_nodes(desk, nodes, kubernetes_version):
    desk.check_installing()

    listed = desk.real.cluster.request("GET", "/api/v1/nodes").json["items"]
    kubelets = [node["status"]["nodeInfo"]["kubeletVersion"].rpartition(".")[0] for node in listed]
    assert kubelets == [f"v{kubernetes_version}"] * 2
    assert {
        (
            pod["metadata"]["namespace"],
            pod["spec"]["nodeName"],
            pod["status"]["containerStatuses"][0]["image"],
        )
        for pod in desk.pods()
    } == {(server, node.name, IMAGE) for server in ("paddle-system", "paddle-controller") for node in nodes}


def test_the_image_holds_the_commands_and_neither_the_sandbox_nor_the_sources(desk):
    look = "ls /opt/paddle/bin | grep ^paddle; ls -d /src /opt/paddle/lib/*/*/rattler 2>/dev/null; true"
    said = desk.run(f"kubectl exec -n paddle-system deployment/paddle-proxy -- sh -c '{look}'")
    assert said.split() == ["paddle-controller", "paddle-proxy", "paddlecloud", "paddlectl"]


def test_the_node_port_of_each_node_reaches_the_proxy(desk, nodes):
    context = ssl.create_default_context(cafile=desk.folder / "tls.crt")

    def status(node):
        try:
            with (
                socket.create_connection((node.address, NODE_PORT), 5) as plain,
                context.wrap_socket(plain, server_hostname=HOST) as tls,
            ):
                tls.sendall(f"GET /readyz HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
                return tls.recv(4096).split()[1]
        except OSError as error:
            return error

    for node in nodes:
        # kube-proxy picks one of the two pods at random, so all but certainly some of these cross nodes.
        eventually(lambda node=node: [status(node) for _ in range(20)] == [b"200"] * 20, 60)


def test_a_pod_on_each_node_reaches_the_proxy_by_the_name_of_its_service(desk):
    service = desk.real.cluster.request("GET", "/api/v1/namespaces/paddle-system/services/paddle-proxy").json
    program = (
        "import socket, ssl; name = 'paddle-proxy.paddle-system.svc';"
        "print(socket.gethostbyname(name));"
        "print(ssl.get_server_certificate((name, 443), timeout=30), end='')"
    )
    said = [
        desk.real.cluster.kubectl(
            "exec", "-npaddle-controller", pod["metadata"]["name"], "--", "python", "-c", program
        ).stdout
        for pod in desk.pods(["paddle-controller"])
    ]
    assert said == [f"{service['spec']['clusterIP']}\n{(desk.folder / 'tls.crt').read_text()}"] * 2


def test_the_first_admin_adds_a_user_and_the_doctor_finds_nothing_wrong(desk):
    desk.follow("4. Make the first admin")
    limits = f"format: 1\ndefault: {{job: {{defaultImage: '{BUSYBOX}'}}}}"
    policies.put(desk.person("chief"), {policies.LIMITS: limits})

    found = json.loads(desk.run("paddlectl --kubeconfig chief.kubeconfig admin doctor -o json"))
    assert [one for one in found if one["status"] != "ok"] == []


@pytest.mark.usefixtures("gpus")
def test_a_job_spans_both_nodes_and_its_pods_talk_to_each_other(desk, nodes):
    user = desk.person("carol")
    # Each trainer serves its address, fetches its peer's, and stays until the peer's file is on the volume.
    script = """
        own=$PADDLE_TRAINER_ID peer=$((1 - PADDLE_TRAINER_ID))
        nc -ll -p 7000 -e hostname -i &
        until heard=$(nc "pair-trainer-$peer.pair" 7000 </dev/null) && [ -n "$heard" ]; do sleep 0.2; done
        echo "$(hostname -i) heard $heard" | tee "$HOME/heard-$own"
        until [ -e "$HOME/heard-$peer" ]; do sleep 0.2; done
    """
    resources = {"limits": {"cpu": "100m", "memory": "128Mi", GPU: 1}}
    trainer = {"entrypoint": script, "min-instance": 2, "max-instance": 2, "resources": resources}

    user.kubectl("apply", "-f-", input=job("pair", trainer=trainer))
    user.paddlectl("wait", "pair", "--timeout=5m")

    lines = [user.paddlectl("cat", f"/pfs/main/home/carol/heard-{rank}").stdout for rank in (0, 1)]
    (zero, heard_by_zero), (one, heard_by_one) = (line.strip().split(" heard ") for line in lines)
    assert (heard_by_zero, heard_by_one) == (one, zero)
    assert {ip.rpartition(".")[0] for ip in (zero, one)} == {
        node.address.rpartition(".")[0] for node in nodes
    }
    logs = user.paddlectl("logs", "pair").stdout
    assert all(line in logs for line in lines), logs
    assert (desk.real.sandbox.folder.storage / "home/carol/heard-0").stat().st_uid == POD_UID


@pytest.mark.usefixtures("gpus")
def test_the_doctors_job_finds_that_this_cluster_has_no_real_gpu_and_enforces_no_network_policy(desk):
    said = desk.run("paddlectl --kubeconfig chief.kubeconfig admin doctor --job -o json || [ $? = 1 ]")

    found = {one["check"]: one for one in json.loads(said)}
    assert [found[check]["status"] for check in ("job", "job-dns", "job-volume")] == ["ok"] * 3, said
    assert {check for check, one in found.items() if one["status"] == "fail"} == {"job-gpu", "isolation"}, (
        said
    )
    assert "cannot use it" in found["job-gpu"]["message"]
    assert "reached another tenant's pod" in found["isolation"]["message"]


def test_an_upgrade_replaces_every_pod_and_kube_proxy_loses_no_request(desk):
    desk.check_upgrading()


def test_uninstalling_leaves_the_files_and_nothing_in_the_cluster(desk):
    desk.check_uninstalling()

    assert "heard" in (desk.real.sandbox.folder.storage / "home/carol/heard-0").read_text()
