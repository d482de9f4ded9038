"""One real node: its bridge, its containerd and its kubelet."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from paddle_sandbox.clusters import output, run
from paddle_sandbox.sandboxes import Sandbox
from tests.kubelet import configs, daemons, images
from tests.support.people import Person

BUSYBOX = "localhost/busybox:1"


@dataclass(frozen=True)
class Node:
    sandbox: Sandbox
    name: str
    # The bridge's address, which is the node's own and the gateway of its pods' /24.
    address: str
    kubeconfig: Path
    # Put before a command, these words run it in the node's namespaces.
    enter: tuple[str, ...] = ()

    def run(self, *command: str) -> str:
        return output(self._command(command))

    def succeeds(self, *command: str) -> bool:
        return run(self._command(command)).returncode == 0

    def daemon(self, command: Sequence[str], ready: Callable[[], object]) -> AbstractContextManager[int]:
        log = self.sandbox.folder.log(f"{self.name}-{Path(command[0]).name}")
        return daemons.running(self._command(command), log, ready)

    def write(self, name: str, text: str) -> Path:
        """Writes a file in the node's own folder."""
        file = self._folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def import_archive(self, archive: Path) -> None:
        ctr = ("ctr", f"--address={configs.SOCKET}", "--namespace=k8s.io")
        self.run(*ctr, "images", "import", "--snapshotter=native", str(archive))

    def import_image(
        self,
        name: str,
        folder: Path,
        entrypoint: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        **settings: object,
    ) -> None:
        """Imports `folder` as an image. Its tag must not be "latest", which the kubelet always pulls."""
        archive = self._folder / "image.tar"
        images.write(archive, name, folder, entrypoint, env or {}, **settings)
        self.import_archive(archive)
        archive.unlink()

    def add_bridge(self) -> None:
        # A bridge with no address of its own takes that of a pod's link, and changes it when the pod ends.
        self.run("ip", "link", "add", configs.BRIDGE, "address", "02:00:00:00:00:01", "up", "type", "bridge")
        self.run("ip", "address", "add", f"{self.address}/24", "dev", configs.BRIDGE)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Runs the node, with the image BUSYBOX, once it has its bridge."""
        network = self.write("cni/pods.conflist", json.dumps(configs.network(self.address)))
        containerd = [
            "containerd",
            f"--config={self.write('containerd.toml', configs.containerd(network.parent))}",
        ]
        kubelet = [
            str(self.sandbox.cluster.programs / "kubelet"),
            f"--config={self.write('kubelet.json', json.dumps(configs.kubelet(self.sandbox.folder)))}",
            f"--kubeconfig={self.kubeconfig}",
            f"--hostname-override={self.name}",
            f"--node-ip={self.address}",
        ]
        with self.daemon(containerd, lambda: self.succeeds("test", "-S", configs.SOCKET)):
            busybox = images.add_busybox(self._folder / "busybox")
            self.import_image(configs.PAUSE, busybox, ["/bin/sleep", "inf"])
            self.import_image(BUSYBOX, busybox)
            with self.daemon(kubelet, self._is_ready):
                yield

    @property
    def _folder(self) -> Path:
        return self.sandbox.folder.root.with_name(self.name)

    def _command(self, command: Sequence[str]) -> list[str]:
        program, *arguments = (*self.enter, *command)
        return [str(shutil.which(program)), *arguments]

    def _is_ready(self) -> bool:
        node = Person.of(self.sandbox, "cluster").request("GET", f"/api/v1/nodes/{self.name}")
        if node.status != 200 or node.json["spec"].get("taints"):
            return False
        return ("Ready", "True") in {
            (one["type"], one["status"]) for one in node.json["status"]["conditions"]
        }
