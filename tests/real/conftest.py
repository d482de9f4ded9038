"""Each file here runs in a second pytest, inside private namespaces that have no route out.

So a file's programs are fetched beforehand: every `PackageSet` that it names at its top level, and whatever
its function `fetch()` downloads. A file that parametrizes `kubernetes_version` runs once for each version.
A file that sets `MAKES_OWN_NETWORK` stays in the first pytest.
"""

from collections.abc import Sequence
from pathlib import Path

import pytest

from paddle_sandbox import packages
from tests.kubelet import lanes


def _in_lane(item: pytest.Item) -> bool:
    is_here = item.path.is_relative_to(Path(__file__).parent)
    return is_here and not getattr(item.module, "MAKES_OWN_NETWORK", False)


def _kubernetes_version(item: pytest.Function) -> str:
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return parameters.get("kubernetes_version", item.config.getoption("--kubernetes"))


def _prepare(items: Sequence[pytest.Function]) -> Sequence[pytest.Function]:
    module = items[0].module
    named = [value for value in vars(module).values() if isinstance(value, packages.PackageSet)]
    for needed in (packages.control_plane(_kubernetes_version(items[0])), *named):
        packages.fetch(needed, print)
    if hasattr(module, "fetch"):
        module.fetch()
    return items


def pytest_configure(config: pytest.Config) -> None:
    lane = lanes.Lane(_in_lane, _prepare, group=lambda item: (item.path, _kubernetes_version(item)))
    config.pluginmanager.register(lane)
