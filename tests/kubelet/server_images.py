"""An image whose Python finds the real JupyterLab and TensorBoard."""

import subprocess
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from paddle_core import names
from paddle_sandbox import frameworks
from tests.kubelet import clusters, image_builder

IMAGE = "localhost/servers:1"
PACKAGES = frameworks.Framework("servers", ("jupyterlab==4.7.0", "tensorboard==2.22.0"))


def fetch() -> Path:
    """Returns the packages' venv. Call it first outside the namespaces, where there is a network."""
    return frameworks.fetch(PACKAGES, print).parents[1]


@contextmanager
def imported(real: clusters.RealCluster, datacenter: str, folder: Path) -> Iterator[None]:
    """The packages lie in the public folder, since this node copies a whole image for each container."""
    root, venv = image_builder.add_base(folder), f"{names.public_path(datacenter)}/servers"
    (root / "usr/local/bin/python3").symlink_to("python")
    env = {
        "PYTHONPATH": f"{venv}/lib/python{sysconfig.get_python_version()}/site-packages",
        "JUPYTER_PATH": f"{venv}/share/jupyter",
        "JUPYTER_CONFIG_PATH": f"{venv}/etc/jupyter",
        "JUPYTERLAB_DIR": f"{venv}/share/jupyter/lab",
    }
    real.node.import_image(IMAGE, root, env=env)
    (place := real.sandbox.folder.storage / "public" / "servers").mkdir(parents=True)
    subprocess.run(["mount", "--bind", "-o", "ro", fetch(), place], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", place], check=True)
        place.rmdir()
