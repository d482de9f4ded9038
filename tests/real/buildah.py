"""Builds the Dockerfile, as it is, with buildah. Its store is in the private /var/lib of the namespaces.

There is no registry, so the base image is `image_builder`'s stand-in, whose pip installs from local wheels.
"""

import subprocess
import tempfile
from pathlib import Path

from paddle_sandbox.processes import environment
from tests.kubelet import image_builder, lanes
from tests.kubelet.desks import IMAGE
from tests.kubelet.linux_namespaces import REPOSITORY


def archive() -> Path:
    """Returns IMAGE in the format of `docker save`. It is built once in a run."""
    built = lanes.shared_folder() / "paddlecloud.tar"
    if not built.exists():
        with tempfile.TemporaryDirectory(dir=built.parent) as scratch:
            _build(Path(scratch)).rename(built)
    return built


def _build(folder: Path) -> Path:
    def buildah(*arguments: object) -> str:
        command = ["buildah", "--storage-driver=vfs", *map(str, arguments)]
        env = environment() | {"TMPDIR": str(folder)}
        done = subprocess.run(command, env=env, capture_output=True, text=True, umask=0o022, check=False)
        assert done.returncode == 0, f"{' '.join(command)}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
        return done.stdout.strip()

    base = image_builder.add_base(folder / "base")
    (base / "etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /run/wheels\n")
    wheels = image_builder.fetch_wheels()
    container = buildah("from", "scratch")
    buildah("copy", container, base, "/")
    buildah("config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", container)
    buildah("commit", "--rm", container, f"docker.io/library/{image_builder.BASE}")

    options = ("--pull-never", "--isolation=chroot", f"--volume={wheels}:/run/wheels:ro")
    buildah("build", *options, f"--tag={IMAGE}", REPOSITORY)
    buildah("push", IMAGE, f"docker-archive:{folder / 'image.tar'}:{IMAGE}")
    buildah("rmi", "--all")
    return folder / "image.tar"
