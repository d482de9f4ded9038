"""Adds to the package paddlecloud-client the files that the client shares with the servers and the jobs."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Each package's files, from the top of the repository. Subfolders such as paddle_core/kube/ are the servers'.
SHARED_FILES = {
    "paddle_core": ("core/paddle_core/*.py",),
    "paddle_job": ("runtime/paddle_job/*.py",),
    "paddle_k8s": ("k8s/__init__.py", "k8s/*.yaml"),
    "paddle_policies": ("policies/__init__.py", "policies/limits.yaml"),
    "paddle_schemas": ("schemas/__init__.py", "schemas/*.json"),
    "paddle_shards": ("runtime/paddle_shards/*.py",),
    "paddle_zoo": ("runtime/paddle_zoo/*.py",),
    "paddlecloud": ("LICENSE",),
}


class SharedFilesHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder = Path(self.root)
        if (folder / "PKG-INFO").exists():
            # This is an unpacked source archive, which has the files already.
            return
        for package, patterns in SHARED_FILES.items():
            for file in (file for pattern in patterns for file in folder.parent.glob(pattern)):
                build_data["force_include"][str(file)] = f"{package}/{file.name}"
