"""The sandbox's control plane with one real node. It runs only inside what `linux_namespaces` creates."""

import http.client
import ipaddress
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from cryptography import x509

from paddle_sandbox import component_credentials, packages, pki
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox
from tests.kubelet import configs, images, linux_namespaces, nodes
from tests.support.node_sandboxes import user_maker
from tests.support.people import Person

DNS = packages.PackageSet("dns", ("coredns ==1.8.4",))
BUSYBOX = nodes.BUSYBOX
# This is the controller's default.
POD_UID = 10000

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
    node: nodes.Node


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


def fetch(kubernetes: str) -> None:
    """Downloads the programs. Call it outside the namespaces, where there is a network."""
    for needed in (packages.control_plane(kubernetes), DNS):
        packages.fetch(needed)


@contextmanager
def running(
    root: Path, kubernetes: str, *, addresses: Sequence[str] = (), api_server: Sequence[str] = ()
) -> Iterator[RealCluster]:
    """`addresses` are those of any further nodes, and `api_server` adds to kube-apiserver's arguments."""
    assert os.getppid() == 1, "this would change the machine's own network"
    sandbox = Sandbox(
        root / "sandbox",
        nodes=NodeSettings(count=0),
        kubernetes=kubernetes,
        arguments={"kube-apiserver": api_server},
        report=print,
    )
    node = nodes.Node(sandbox, configs.NODE, configs.ADDRESS, sandbox.folder.secret("nodes.kubeconfig"))
    node.add_bridge()

    sandbox.folder.claim()
    os.chown(sandbox.folder.storage, POD_UID, POD_UID)
    # A kubelet refuses loopback as its address, which is all that the sandbox's certificates name.
    # Pods reach the API server at its Service's address.
    others = (configs.ADDRESS, configs.API_SERVICE, *addresses)
    names = [*pki.LOOPBACK, *(x509.IPAddress(ipaddress.ip_address(one)) for one in others)]
    with mock.patch.object(pki, "LOOPBACK", names):
        component_credentials.issue_certificates(sandbox.folder)

    with sandbox, _coredns(node), node.running():
        admin = Person.of(sandbox, "admin")
        yield RealCluster(sandbox, admin, Person.of(sandbox, "cluster"), user_maker(admin, root), node)


def _coredns(node: nodes.Node) -> AbstractContextManager[int]:
    def ready() -> bool:
        with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", 8181, 5)) as connection:
            connection.request("GET", "/ready")
            return connection.getresponse().status == 200
        return False

    config = node.write("Corefile", configs.coredns(node.sandbox.folder.kubeconfig("cluster")))
    return node.daemon([str(packages.fetch(DNS) / "coredns"), f"-conf={config}"], ready)
