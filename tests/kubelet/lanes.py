"""A pytest plugin that runs some tests in a second pytest, inside private namespaces.

The first pytest then reports each result as its own.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import suppress
from pathlib import Path

import pytest

from paddle_sandbox.errors import SandboxError
from tests.kubelet import clusters, linux_namespaces

# This names the file for the inner pytest's reports, and is set only there.
_REPORTS = os.environ.get("PADDLE_LANE_REPORTS")
INSIDE = bool(_REPORTS)
_RUN_SECONDS = 1500


def shared_folder() -> Path:
    """Returns, inside the namespaces, a folder that every inner pytest of this run sees."""
    return Path(_REPORTS).parents[1]


class Lane:
    """Runs the tests that it `selects`. Those of one `group` share an inner pytest and its namespaces.

    `prepare` gets a group's tests while there is still a network, and returns them in the order to run.
    """

    def __init__(
        self,
        selects: Callable[[pytest.Item], bool],
        prepare: Callable[[Sequence[pytest.Item]], Sequence[pytest.Item]],
        group: Callable[[pytest.Item], Hashable] = lambda item: None,
    ) -> None:
        self._selects, self._prepare, self._group = selects, prepare, group
        self._results: dict[str, list[pytest.TestReport]] = {}

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if self._selects(item) and not INSIDE:
            # The first test waits for all of its group. Each has its own timeout in the inner pytest.
            item.add_marker(pytest.mark.timeout(0), append=False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self._selects(item) and not INSIDE:
            pytest.skip(clusters.obstacle() or "")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._selects(item) and INSIDE:
            if report.failed:
                report.sections.append(("the logs", f"{item.config.option.basetemp}/*/**/logs"))
            data = item.config.hook.pytest_report_to_serializable(config=item.config, report=report)
            with Path(_REPORTS).open("a") as file:
                print(json.dumps(data), file=file)
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if INSIDE or not self._selects(item) or clusters.obstacle():
            return None
        if item.nodeid not in self._results:
            selected = filter(self._selects, item.session.items)
            group = [other for other in selected if self._group(other) == self._group(item)]
            self._results |= self._run_group(item.config, group)
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in self._results[item.nodeid]:
            item.ihook.pytest_runtest_logreport(report=report)
        # The previous test kept the fixtures that it shares with this one, which the next may not share.
        item.session._setupstate.teardown_exact(nextitem)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _run_group(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> dict[str, list[pytest.TestReport]]:
        reports = config._tmp_path_factory.mktemp("lane") / "reports.jsonl"
        reports.touch()
        try:
            fault = _run_inner(config, reports, [item.nodeid for item in self._prepare(items)])
        except SandboxError as error:
            fault = str(error)
        results: dict[str, list[pytest.TestReport]] = {item.nodeid: [] for item in items}
        for line in reports.read_text().splitlines():
            data = json.loads(line)
            if isinstance(data["longrepr"], list):  # For a skip, pytest requires a tuple.
                data["longrepr"] = tuple(data["longrepr"])
            report = config.hook.pytest_report_from_serializable(config=config, data=data)
            results[data["nodeid"]].append(report)
        any_failed = any(report.failed for own in results.values() for report in own)
        for item in items:
            own = results[item.nodeid]
            unfinished = not own or own[-1].when != "teardown"
            if unfinished or (fault and item is items[-1] and not any_failed):
                own.append(
                    pytest.TestReport(item.nodeid, item.location, {}, "failed", fault or "not run", "call")
                )
        return results


def _run_inner(config: pytest.Config, reports: Path, tests: list[str]) -> str | None:
    """Returns what went wrong, if anything did."""
    log = reports.with_name("pytest.log")
    inner = [
        *("env", f"PADDLE_LANE_REPORTS={reports}"),
        *(sys.executable, "-m", "pytest", "-p", "no:cacheprovider"),
        f"--basetemp={reports.with_name('inner')}",
        f"--kubernetes={config.getoption('--kubernetes')}",
        *tests,
    ]
    with linux_namespaces.isolated(inner, log) as keeper, suppress(subprocess.TimeoutExpired):
        keeper.wait(_RUN_SECONDS)
    if keeper.returncode == 0:
        return None
    return f"the lane ended with status {keeper.returncode}:\n{log.read_text(errors='replace')[-3000:]}"
