"""A test that uses the `real` fixture runs in a second pytest, inside private namespaces.

That pytest runs all such tests at once. This one then reports each result as its own.
"""

import json
import os
import subprocess
import sys
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from paddle_sandbox import packages
from paddle_sandbox.errors import SandboxError
from tests.kubelet import clusters, image_builder, linux_namespaces

# This names the file for the inner pytest's reports, and is set only there.
_REPORTS = os.environ.get("PADDLE_KUBELET_REPORTS")
_LANE_SECONDS = 1500
# This file runs last, because it ends by uninstalling PaddleCloud from the cluster.
_LAST = "test_installation.py"
_RESULTS = pytest.StashKey[dict[str, list[pytest.TestReport]]]()


@pytest.fixture(scope="session")
def image(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Future[image_builder.Stage] | None]:
    """The Dockerfile's image, if a test needs it. It is built while the cluster and earlier tests run."""
    with ThreadPoolExecutor(1) as pool:
        needed = _REPORTS and any(_LAST in item.nodeid for item in request.session.items)
        bwrap = packages.CONTROL_PLANE.prefix / "bin" / "bwrap"
        yield pool.submit(image_builder.build, tmp_path_factory.mktemp("stages"), bwrap) if needed else None


@pytest.fixture(scope="session")
def real(image: object, tmp_path_factory: pytest.TempPathFactory) -> Iterator[clusters.RealCluster]:
    """A cluster with one real node, which has the image `clusters.BUSYBOX`."""
    if not _REPORTS:
        pytest.skip(clusters.obstacle() or "")
    with clusters.running(tmp_path_factory.mktemp("cluster")) as running:
        yield running


def _in_lane(item: pytest.Item) -> bool:
    return "real" in getattr(item, "fixturenames", ()) and item.path.is_relative_to(Path(__file__).parent)


def pytest_itemcollected(item: pytest.Item) -> None:
    if _in_lane(item):
        item.add_marker(pytest.mark.heavy)
        if not _REPORTS:
            # The first test waits for all the others. Each has its own timeout in the inner pytest.
            item.add_marker(pytest.mark.timeout(0), append=False)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if _REPORTS:
        if report.failed:
            report.sections.append(
                ("the cluster's logs", f"{item.config.option.basetemp}/cluster0/sandbox/logs")
            )
        data = item.config.hook.pytest_report_to_serializable(config=item.config, report=report)
        with Path(_REPORTS).open("a") as file:
            print(json.dumps(data), file=file)
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    if _REPORTS or not _in_lane(item) or clusters.obstacle():
        return None
    if _RESULTS not in item.session.stash:
        item.session.stash[_RESULTS] = _run_lane(item.config, list(filter(_in_lane, item.session.items)))
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for report in item.session.stash[_RESULTS][item.nodeid]:
        item.ihook.pytest_runtest_logreport(report=report)
    # The previous test kept the fixtures that it shares with this one, which the next test may not share.
    item.session._setupstate.teardown_exact(nextitem)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def _run_lane(config: pytest.Config, items: list[pytest.Item]) -> dict[str, list[pytest.TestReport]]:
    folder = config._tmp_path_factory.mktemp("kubelet")
    reports = folder / "reports.jsonl"
    reports.touch()
    fault = _run_inner(folder, reports, [item.nodeid for item in items])
    results: dict[str, list[pytest.TestReport]] = {item.nodeid: [] for item in items}
    for line in reports.read_text().splitlines():
        data = json.loads(line)
        if isinstance(data["longrepr"], list):  # For a skip, pytest requires a tuple.
            data["longrepr"] = tuple(data["longrepr"])
        results[data["nodeid"]].append(config.hook.pytest_report_from_serializable(config=config, data=data))
    for item in items:
        own = results[item.nodeid]
        unfinished = not own or own[-1].when != "teardown"
        unexplained = fault and item is items[-1] and not any(r.failed for rs in results.values() for r in rs)
        if unfinished or unexplained:
            own.append(
                pytest.TestReport(item.nodeid, item.location, {}, "failed", fault or "not run", "call")
            )
    return results


def _run_inner(folder: Path, reports: Path, tests: list[str]) -> str | None:
    """Returns what went wrong, if anything did."""
    try:
        clusters.fetch()
        if any(_LAST in test for test in tests):
            image_builder.fetch_wheels()
    except SandboxError as error:
        return str(error)
    log = folder / "pytest.log"
    inner = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        f"--basetemp={folder / 'inner'}",
        *sorted(tests, key=lambda test: _LAST in test),
    ]
    with (
        linux_namespaces.isolated(["env", f"PADDLE_KUBELET_REPORTS={reports}", *inner], log) as keeper,
        suppress(subprocess.TimeoutExpired),
    ):
        keeper.wait(_LANE_SECONDS)
    if keeper.returncode == 0:
        return None
    return f"the lane ended with status {keeper.returncode}:\n{log.read_text(errors='replace')[-3000:]}"
