"""The tests that use the `real` fixture all run in one second pytest, inside private namespaces."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.kubelet import clusters, image_builder, lanes, server_images

# This file runs last, because it ends by uninstalling PaddleCloud from the cluster.
_LAST = "test_installation.py"


@pytest.fixture(scope="session")
def image(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory, kubectl_binary: Path
) -> Iterator[Future[image_builder.Stage] | None]:
    """The Dockerfile's image, if a test needs it. It is built while the cluster and earlier tests run."""
    with ThreadPoolExecutor(1) as pool:
        needed = any(_LAST in item.nodeid for item in request.session.items)
        bwrap = kubectl_binary.with_name("bwrap")
        yield pool.submit(image_builder.build, tmp_path_factory.mktemp("stages"), bwrap) if needed else None


@pytest.fixture(scope="session")
def real(
    image: object, tmp_path_factory: pytest.TempPathFactory, kubernetes_version: str
) -> Iterator[clusters.RealCluster]:
    """A cluster with one real node, which has the image `clusters.BUSYBOX`."""
    with clusters.running(tmp_path_factory.mktemp("cluster"), kubernetes_version) as running:
        yield running


def _in_lane(item: pytest.Item) -> bool:
    return "real" in getattr(item, "fixturenames", ()) and item.path.is_relative_to(Path(__file__).parent)


def _prepare(items: Sequence[pytest.Item]) -> Sequence[pytest.Item]:
    clusters.fetch(items[0].config.getoption("--kubernetes"))
    if any(_LAST in item.nodeid for item in items):
        image_builder.fetch_wheels()
    if any("server_image" in item.fixturenames for item in items):
        server_images.fetch()
    return sorted(items, key=lambda item: _LAST in item.nodeid)


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(lanes.Lane(_in_lane, _prepare))


def pytest_itemcollected(item: pytest.Item) -> None:
    if _in_lane(item):
        item.add_marker(pytest.mark.heavy)
