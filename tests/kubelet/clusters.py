"""The sandbox's control plane with one real node. It runs only inside what `linux_namespaces` creates."""

import http.client
import ipaddress
import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from cryptography import x509

from paddle_sandbox import component_credentials, packages, pki, processes
from paddle_sandbox.clusters import output
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox
from tests.kubelet import configs, images, linux_namespaces
from tests.support.node_sandboxes import user_maker
from tests.support.people import Person
from tests.support.waiting import eventually

DNS = packages.PackageSet("dns", ("coredns ==1.8.4",))
BUSYBOX = "localhost/busybox:1"
# This is the controller's default.
POD_UID = 10000

_START_SECONDS = 60
DEBIAN_PACKAGES = {
    "containerd": "containerd",
    "ctr": "containerd",
    "runc": "runc",
    "ip": "iproute2",
    "openssl": "openssl",
    "unshare": "util-linux",
    str(configs.CNI_PROGRAMS / "bridge"): "containernetworking-plugins",
    str(images.BUSYBOX_PROGRAM): "busybox-static",
}


@dataclass(frozen=True)
class RealCluster:
    sandbox: Sandbox
    admin: Person
    cluster: Person
    new_user: Callable[..., Person]

    def import_image(
        self,
        name: str,
        folder: Path,
        entrypoint: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        **settings: object,
    ) -> None:
        """Imports `folder` as an image. Its tag must not be "latest", which the kubelet always pulls."""
        archive = self.sandbox.folder.root / "image.tar"
        images.write(archive, name, folder, entrypoint, env or {}, **settings)
        output(_ctr("images", "import", "--snapshotter=native", str(archive)))
        archive.unlink()


def obstacle() -> str | None:
    """Returns the reason why these tests cannot run on this machine, or None."""
    if os.geteuid() != 0:
        return "a real kubelet needs root"
    if missing := {package for program, package in DEBIAN_PACKAGES.items() if not shutil.which(program)}:
        return f"a real kubelet needs: apt-get install {' '.join(sorted(missing))}"
    if subprocess.run(["ldd", images.BUSYBOX_PROGRAM], capture_output=True, check=False).returncode == 0:
        return "an image needs a busybox with no libraries: apt-get install busybox-static"
    if not all(os.access(parent, os.W_OK) for parent in linux_namespaces.parent_cgroups()):
        return "a real kubelet needs cgroups that it can write"
    tried = subprocess.run([*linux_namespaces.UNSHARE, "true"], capture_output=True, text=True, check=False)
    return f"a real kubelet needs namespaces: {tried.stderr.strip()}" if tried.returncode else None


def fetch() -> None:
    """Downloads the programs. Call it outside the namespaces, where there is a network."""
    for needed in (packages.CONTROL_PLANE, DNS):
        packages.fetch(needed)


@contextmanager
def running(root: Path) -> Iterator[RealCluster]:
    assert os.getppid() == 1, "this would change the machine's own network"
    ip = str(shutil.which("ip"))
    # A bridge with no address of its own takes that of a pod's link, and changes it when the pod ends.
    output([ip, "link", "add", configs.BRIDGE, "address", "02:00:00:00:00:01", "up", "type", "bridge"])
    output([ip, "address", "add", f"{configs.ADDRESS}/24", "dev", configs.BRIDGE])

    sandbox = Sandbox(root / "sandbox", nodes=NodeSettings(count=0), report=print)
    sandbox.folder.claim()
    os.chown(sandbox.folder.storage, POD_UID, POD_UID)
    # A kubelet refuses loopback as its address, which is all that the sandbox's certificates name.
    # Pods reach the API server at its Service's address.
    names = [
        *pki.LOOPBACK,
        *(x509.IPAddress(ipaddress.ip_address(one)) for one in (configs.ADDRESS, configs.API_SERVICE)),
    ]
    with mock.patch.object(pki, "LOOPBACK", names):
        component_credentials.issue_certificates(sandbox.folder)

    with sandbox, ExitStack() as stack:
        admin = Person.of(sandbox, "admin")
        real = RealCluster(sandbox, admin, Person.of(sandbox, "cluster"), user_maker(admin, root))
        stack.enter_context(_containerd(sandbox, root))
        busybox = images.add_busybox(root / "busybox")
        real.import_image(configs.PAUSE, busybox, ["/bin/sleep", "inf"])
        real.import_image(BUSYBOX, busybox)
        stack.enter_context(_coredns(sandbox, root))
        stack.enter_context(_kubelet(real, root))
        yield real


@contextmanager
def _daemon(sandbox: Sandbox, command: Sequence[str], ready: Callable[[], bool]) -> Iterator[None]:
    log = sandbox.folder.log(Path(command[0]).name)
    process = processes.spawn(["/bin/sh", "-c", 'umask 022; exec "$@"', "sh", *command], log)
    try:
        with suppress(AssertionError):
            eventually(lambda: process.poll() is not None or ready(), _START_SECONDS)
        assert process.poll() is None and ready(), f"{command[0]} did not start:\n{log.read_text()[-3000:]}"
        yield
    finally:
        process.kill()
        process.wait()


def _ctr(*arguments: str) -> list[str]:
    return [str(shutil.which("ctr")), f"--address={configs.SOCKET}", "--namespace=k8s.io", *arguments]


def _written(file: Path, text: str) -> Path:
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    return file


@contextmanager
def _containerd(sandbox: Sandbox, root: Path) -> Iterator[None]:
    network = _written(root / "cni" / "pods.conflist", json.dumps(configs.NETWORK))
    config = _written(root / "containerd.toml", configs.containerd(network.parent))
    with _daemon(sandbox, ["containerd", f"--config={config}"], Path(configs.SOCKET).exists):
        yield


@contextmanager
def _coredns(sandbox: Sandbox, root: Path) -> Iterator[None]:
    def ready() -> bool:
        with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", 8181, 5)) as connection:
            connection.request("GET", "/ready")
            return connection.getresponse().status == 200
        return False

    config = _written(root / "Corefile", configs.coredns(sandbox.folder.kubeconfig("cluster")))
    with _daemon(sandbox, [str(packages.fetch(DNS) / "coredns"), f"-conf={config}"], ready):
        yield


@contextmanager
def _kubelet(real: RealCluster, root: Path) -> Iterator[None]:
    def ready() -> bool:
        node = real.cluster.request("GET", f"/api/v1/nodes/{configs.NODE}")
        if node.status != 200 or node.json["spec"].get("taints"):
            return False
        return ("Ready", "True") in {
            (one["type"], one["status"]) for one in node.json["status"]["conditions"]
        }

    folder = real.sandbox.folder
    command = [
        str(real.sandbox.cluster.programs / "kubelet"),
        f"--config={_written(root / 'kubelet.json', json.dumps(configs.kubelet(folder)))}",
        f"--kubeconfig={folder.secret('nodes.kubeconfig')}",
        f"--hostname-override={configs.NODE}",
        f"--node-ip={configs.ADDRESS}",
    ]
    with _daemon(real.sandbox, command, ready):
        yield
