"""Fixtures that every test folder shares."""

import asyncio
import inspect
import os
import signal
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from pathlib import Path

import pytest
import pytest_asyncio
from hypothesis import settings

from paddle_sandbox import kubernetes_versions, packages
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox
from tests.support import audits, jobs, oidc_provider, policies, storage, waiting
from tests.support.node_sandboxes import NodeSandbox, user_maker
from tests.support.people import Person

pytest_plugins = ["tests.support.frameworks", "tests.support.keras_runs", "tests.support.torch_runs"]

# This kubectl is five minor versions behind the server, although Kubernetes supports only one.
OLD_KUBECTL = packages.PackageSet("old-kubectl", ("kubernetes-client ==1.29.4",))

# Hypothesis uses the same examples on every run. `--hypothesis-profile=thorough` searches for new ones.
settings.register_profile("quick", max_examples=100, derandomize=True, deadline=None, database=None)
settings.register_profile("thorough", max_examples=5000, derandomize=False, deadline=None)
settings.load_profile("quick")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--kubernetes",
        choices=list(kubernetes_versions.VERSIONS),
        default=kubernetes_versions.DEFAULT,
        help="The version of Kubernetes in the shared sandboxes and under the real kubelet.",
    )


def pytest_configure() -> None:
    # A shell starts a background job with SIGINT ignored, and the programs under test would inherit that.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _fail_a_skip_in_ci(report: pytest.TestReport | pytest.CollectReport) -> None:
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped when CI is set: {report.longrepr}"


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    _fail_a_skip_in_ci(report)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    _fail_a_skip_in_ci(report)
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    """Sort the tests into lanes by their fixtures, and into the groups that each run in one worker."""
    for item in items:
        if {"sandbox", "farm", "kubectl_binary", "old_kubectl_binary"} & set(item.fixturenames):
            item.add_marker(pytest.mark.cluster)
        # A file's tests stay together, since they may share a fixture.
        group = item.path.relative_to(item.config.rootpath).as_posix()
        if group.startswith("tests/real/"):
            item.add_marker(pytest.mark.real)
        elif item.get_closest_marker("smoke"):
            # Only one worker of `make test` starts the cluster with nodes.
            group = "smoke"
        elif "farm" in item.fixturenames:
            item.add_marker(pytest.mark.heavy)
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(autouse=True)
def _no_leaked_tasks(request: pytest.FixtureRequest) -> None:
    if inspect.iscoroutinefunction(request.function):
        request.getfixturevalue("_task_leak_check")


@pytest_asyncio.fixture
async def _task_leak_check() -> AsyncIterator[None]:
    """Is set up before the test's other fixtures, so that it is torn down after their servers stop."""
    before = asyncio.all_tasks()
    yield
    if leaked := asyncio.all_tasks() - before - {asyncio.current_task()}:
        # A task that was cancelled but not awaited gets a moment to finish.
        _, leaked = await asyncio.wait(leaked, timeout=0.2)
    if leaked:
        pytest.fail(f"the test left tasks running: {leaked}")


@pytest.fixture(scope="session")
def kubernetes_version(pytestconfig: pytest.Config) -> str:
    return pytestconfig.getoption("--kubernetes")


@pytest.fixture(scope="session")
def kubectl_binary(kubernetes_version: str) -> Path:
    return packages.fetch(packages.control_plane(kubernetes_version), print) / "kubectl"


@pytest.fixture(scope="session")
def old_kubectl_binary() -> Path:
    return packages.fetch(OLD_KUBECTL, print) / "kubectl"


@pytest.fixture(scope="session")
def api_audit_log(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Where the shared API server writes its own audit log."""
    return tmp_path_factory.mktemp("audit") / "kube-apiserver.log"


def _sandbox(root: Path, audit_log: Path, nodes: NodeSettings, kubernetes: str) -> Sandbox:
    arguments = {"kube-apiserver": audits.api_server_arguments(audit_log), "proxy": ["--rate", "100000"]}
    return Sandbox(root, nodes=nodes, kubernetes=kubernetes, arguments=arguments, report=print)


@pytest.fixture(scope="session")
def sandbox(
    tmp_path_factory: pytest.TempPathFactory, api_audit_log: Path, kubernetes_version: str
) -> Iterator[Sandbox]:
    """The shared cluster, with no nodes. A test that stops a component or edits the policy puts it back."""
    root = tmp_path_factory.mktemp("sandbox")
    with _sandbox(root, api_audit_log, NodeSettings(count=0), kubernetes_version) as running:
        yield running


@pytest.fixture
def api_audit(sandbox: Sandbox, api_audit_log: Path) -> audits.AuditLog:
    """What reaches the API server during this test."""
    return audits.AuditLog(api_audit_log)


@pytest.fixture
def proxy_audit(sandbox: Sandbox) -> audits.AuditLog:
    """What the proxy audits during this test."""
    return audits.AuditLog(sandbox.folder.audit_log)


@pytest.fixture(scope="session")
def admin(sandbox: Sandbox) -> Person:
    return Person.of(sandbox, "admin")


@pytest.fixture(scope="session")
def alice(sandbox: Sandbox) -> Person:
    return Person.of(sandbox, "alice")


@pytest.fixture(scope="session")
def bob(sandbox: Sandbox) -> Person:
    return Person.of(sandbox, "bob")


@pytest.fixture(scope="session")
def cluster(sandbox: Sandbox) -> Person:
    """The cluster admin, whose requests go straight to the API server."""
    return Person.of(sandbox, "cluster")


@pytest.fixture(scope="session")
def new_user(admin: Person, tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Person]:
    """`new_user()` or `new_user("carol")` makes an account with a unique name and an empty namespace."""
    return user_maker(admin, tmp_path_factory.mktemp("people"))


@pytest.fixture(scope="module")
def second_proxy(sandbox: Sandbox) -> Iterator[int]:
    """The port of another replica, for `storage.via`."""
    with storage.replica(sandbox, "--rate=100000") as port:
        yield port


@pytest.fixture(scope="session")
def farm(tmp_path_factory: pytest.TempPathFactory, kubernetes_version: str) -> Iterator[NodeSandbox]:
    """A second cluster, in which pods run: 2 nodes, each with 4 CPUs and 2 GPUs."""
    log = tmp_path_factory.mktemp("farm-audit") / "kube-apiserver.log"
    nodes = NodeSettings(count=2, cpus=4, gpus=2)
    with _sandbox(tmp_path_factory.mktemp("farm"), log, nodes, kubernetes_version) as running:
        if reason := running.no_nodes_reason:
            pytest.skip(reason)
        admin = Person.of(running, "admin")
        new_user = user_maker(admin, tmp_path_factory.mktemp("farm-people"))
        yield NodeSandbox(running, admin, Person.of(running, "cluster"), new_user, log)


@pytest.fixture(scope="session")
def real_provider(tmp_path_factory: pytest.TempPathFactory) -> Iterator[oidc_provider.OidcProvider]:
    """The npm package `oidc-provider`. Each test gives its people logins of their own."""
    with oidc_provider.running(tmp_path_factory.mktemp("provider")) as running:
        yield running


@pytest.fixture(scope="session")
def eventually() -> Callable[..., object]:
    """The same as importing it from `tests.support.waiting`."""
    return waiting.eventually


@pytest.fixture(scope="session")
def job() -> Callable[..., object]:
    """The same as importing it from `tests.support.jobs`."""
    return jobs.job


@pytest.fixture
def before(admin: Person) -> Iterator[dict[str, str]]:
    """The policy's files as the test found them. They are put back after it."""
    files = policies.live(admin)
    yield files
    policies.put(admin, files)
