"""The manifests that this release ships in k8s/."""

from importlib import resources
from pathlib import Path

import yaml

# On what k8s/ makes for the servers, which can be made again from there.
PART_OF = ("app.kubernetes.io/part-of", "paddlecloud")


def folder() -> Path:
    return Path(str(resources.files("paddle_k8s") / "kustomization.yaml")).parent


def foundations() -> list[Path]:
    """What the servers need wherever they run: the kustomization's own files, and none of its folders."""
    listed = yaml.safe_load((folder() / "kustomization.yaml").read_text())["resources"]
    return [folder() / name for name in listed if name.endswith(".yaml")]
