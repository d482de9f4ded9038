"""Runs a shipped example as a job, and reads what it learned."""

import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
import yaml

from paddle_sandbox import demos
from tests.support.node_sandboxes import NodeSandbox
from tests.support.waiting import eventually


@dataclass(frozen=True)
class Trainer:
    world_size: int
    weights: list[float]
    bias: float
    log: str


def losses(log: str) -> list[float]:
    return [float(loss) for loss in re.findall(r"step +\d+ +loss (\S+)", log)]


def skip_if_the_demo_had_no_nodes(shown: str) -> None:
    if found := re.search(r"this sandbox has no nodes: (.*)", shown):
        pytest.skip(found[1])


def train(farm: NodeSandbox, name: str, trainer: dict[str, Any] | None = None) -> list[Trainer]:
    """Runs the example to Succeeded as a new user. `trainer` replaces fields of `spec.trainer`."""
    user = farm.new_user()
    manifest = yaml.safe_load(demos.example_manifest(name))
    manifest["spec"]["trainer"] |= trainer or {}
    with tempfile.TemporaryDirectory() as laptop:
        user.paddlectl("submit", demos.copy_example(name, Path(laptop)), "-f", "-", input=manifest)
    (folder,) = (farm.sandbox.folder.storage / "home" / user.name / "jobs").iterdir()

    def ending() -> dict[str, Any]:
        path = f"/apis/paddlepaddle.org/v1/namespaces/{user.namespace}/trainingjobs/{name}"
        status = user.request("GET", path).json.get("status", {})
        assert status.get("phase") in ("Succeeded", "Failed"), status
        return status

    status = eventually(ending, timeout=180)
    assert status["phase"] == "Succeeded", status
    return [
        Trainer(
            **json.loads((folder / f"result-{rank}.json").read_text()),
            log=user.kubectl("logs", f"{name}-trainer-{rank}").stdout,
        )
        for rank in range(manifest["spec"]["trainer"]["min-instance"])
    ]
