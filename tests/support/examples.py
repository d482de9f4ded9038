"""Runs a shipped example as a job, and reads what it learned."""

import json
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
import yaml

from paddle_sandbox import demos
from tests.support.node_sandboxes import NodeSandbox
from tests.support.people import Person
from tests.support.waiting import eventually


@dataclass(frozen=True)
class Trainer:
    world_size: int
    weights: list[float]
    bias: float
    log: str
    device: str = ""
    threads: int = 0


def losses(log: str) -> list[float]:
    # The lines of a pod's processes may run into each other.
    return [float(loss) for loss in re.findall(r"step +\d+ +loss (\d\.\d+e[-+]\d\d)", log)]


def assert_learned_together(trainers: list[Trainer], world_size: int = 2) -> None:
    assert [trainer.world_size for trainer in trainers] == [world_size] * world_size
    for trainer in trainers:
        assert_learned_the_line(trainer)


def assert_learned_the_line(trainer: Trainer) -> None:
    assert [*trainer.weights, trainer.bias] == pytest.approx([2, -3, 1], abs=0.005)
    first, *_, last = losses(trainer.log)
    assert last < first / 100


def skip_if_the_demo_had_no_nodes(shown: str) -> None:
    if found := re.search(r"this sandbox has no nodes: (.*)", shown):
        pytest.skip(found[1])


def train(
    farm: NodeSandbox,
    name: str,
    trainer: dict[str, Any] | None = None,
    *,
    spec: dict[str, Any] | None = None,
    files: Mapping[str, str] | None = None,
    processes: int = 1,
    user: Person | None = None,
) -> list[Trainer]:
    """Runs the example to Succeeded, by default as a new user, and returns the results in the order of ranks.

    `trainer` and `spec` replace fields of the manifest, `files` are added to the example's folder, and each
    pod is expected to run `processes` ranks.
    """
    user = user or farm.new_user()
    manifest = yaml.safe_load(demos.example_manifest(name))
    manifest["spec"] |= spec or {}
    manifest["spec"]["trainer"] |= trainer or {}
    with tempfile.TemporaryDirectory() as laptop:
        package = demos.copy_example(name, Path(laptop))
        for file, text in (files or {}).items():
            (package / file).write_text(text)
        user.paddlectl("submit", package, "-f", "-", input=manifest)
    (folder,) = (farm.sandbox.folder.storage / "home" / user.name / "jobs").iterdir()

    def ending() -> dict[str, Any]:
        path = f"/apis/paddlepaddle.org/v1/namespaces/{user.namespace}/trainingjobs/{name}"
        status = user.request("GET", path).json.get("status", {})
        assert status.get("phase") in ("Succeeded", "Failed"), status
        return status

    status = eventually(ending, timeout=400)
    assert status["phase"] == "Succeeded", status
    return [
        Trainer(
            **json.loads((folder / f"result-{rank}.json").read_text()),
            log=user.kubectl("logs", f"{name}-trainer-{rank // processes}").stdout,
        )
        for rank in range(len(list(folder.glob("result-*.json"))))
    ]
