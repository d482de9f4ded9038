"""Fixtures for real frameworks. A test that uses one is marked `heavy`, and allows time for the download."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from paddle_sandbox import frameworks
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox
from tests.support import audits
from tests.support.node_sandboxes import NodeSandbox, user_maker
from tests.support.people import Person

_DATA = "scikit-learn==1.9.1"
_HUGGING_FACE = ("transformers==5.27.1", "accelerate==1.16.0")
PYTORCH = frameworks.Framework(
    "pytorch", ("torch==2.13.0", "lightning==2.6.6", "numpy", _DATA, *_HUGGING_FACE)
)
TENSORFLOW = frameworks.Framework("tensorflow", ("tensorflow-cpu==2.22.1", _DATA))


def _sandbox_with(framework: frameworks.Framework, folder: Path) -> Iterator[NodeSandbox]:
    nodes = NodeSettings(cpus=16, gpus=4, python=frameworks.fetch(framework, print))
    log = folder / "kube-apiserver.log"
    arguments = {"kube-apiserver": audits.api_server_arguments(log), "proxy": ["--rate", "100000"]}
    with Sandbox(folder / "sandbox", nodes=nodes, arguments=arguments, report=print) as running:
        if reason := running.no_nodes_reason:
            pytest.skip(reason)
        admin = Person.of(running, "admin")
        yield NodeSandbox(running, admin, Person.of(running, "cluster"), user_maker(admin, folder), log)


@pytest.fixture(scope="module")
def paddle_farm(tmp_path_factory: pytest.TempPathFactory) -> Iterator[NodeSandbox]:
    """A cluster whose pods have PaddlePaddle: 2 nodes, each with 16 CPUs and 4 GPUs."""
    yield from _sandbox_with(frameworks.PADDLE, tmp_path_factory.mktemp("paddle-farm"))


@pytest.fixture(scope="module")
def pytorch_farm(tmp_path_factory: pytest.TempPathFactory) -> Iterator[NodeSandbox]:
    """A cluster whose pods have PyTorch and Lightning: 2 nodes, each with 16 CPUs and 4 GPUs."""
    yield from _sandbox_with(PYTORCH, tmp_path_factory.mktemp("pytorch-farm"))


@pytest.fixture(scope="module")
def tensorflow_farm(tmp_path_factory: pytest.TempPathFactory) -> Iterator[NodeSandbox]:
    """A cluster whose pods have TensorFlow: 2 nodes, each with 16 CPUs and 4 GPUs."""
    yield from _sandbox_with(TENSORFLOW, tmp_path_factory.mktemp("tensorflow-farm"))
