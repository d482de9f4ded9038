"""The package paddlecloud-client: what it declares, and what works with nothing else installed."""

import ast
import configparser
import json
import shutil
import subprocess
import sys
import tomllib
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from paddle_core import __version__
from paddle_sandbox.processes import environment
from tests.support import policies
from tests.support.git import commit, git

pytestmark = pytest.mark.timeout(900)

CHECKOUT = Path(__file__).parents[2]
MOST_BYTES = 30_000_000
SERVERS = (
    *("aiohttp", "casbin", "kubernetes", "jinja2", "uvloop"),
    *("paddle_proxy", "paddle_controller", "paddle_core.kube"),
)
# These run beside a user's own code, and import the framework that it brings.
RUNTIME = ("paddle_job", "paddle_zoo")
# The tests make certificates with cryptography.
TEST_TOOLS = ("pytest", "pytest-asyncio", "pytest-timeout", "pytest-xdist", "hypothesis", "cryptography")
# Its subject is that the doctor agrees with the NetworkPolicy that the controller's own code builds.
NEEDS_THE_CONTROLLER = "tests/client/paddlectl/cluster/test_network_checks.py"
CLUSTER_FREE = "not cluster and not heavy"
IMPORT_EVERYTHING = """
import importlib, pkgutil
for package in ("paddlecloud", "paddlectl", "paddle_core"):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        if not module.name.endswith("__main__"):
            try:
                importlib.import_module(module.name)
            except ImportError:
                print(module.name)
"""
USE_THE_SDK = """
import sys, paddlecloud
with paddlecloud.Client(kubeconfig=sys.argv[1]) as client:
    job = client.job("one")
    next(line for line in job.logs(follow=True) if "trained" in str(line))
    try:
        job.exec(["true"])
    except paddlecloud.Error as error:
        print(error.message)
"""


def test_it_declares_what_the_whole_project_declares():
    client = tomllib.loads((CHECKOUT / "client/pyproject.toml").read_text())["project"]
    whole = configparser.ConfigParser()
    whole.read(CHECKOUT / "setup.cfg")
    assert set(client["dependencies"]) <= set(whole["options"]["install_requires"].splitlines())
    assert client["requires-python"] == whole["options"]["python_requires"]
    scripts = whole["options.entry_points"]["console_scripts"].splitlines()
    assert {f"{name} = {target}" for name, target in client["scripts"].items()} == {
        line for line in scripts if " = paddlectl." in line
    }


def run(*command, code=0, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == code and "Traceback" not in result.stderr, result.stdout + result.stderr
    return result.stdout


@dataclass(frozen=True)
class Installation:
    """A home with a virtual environment, which has no pip of its own."""

    home: Path

    def pip(self, *arguments):
        return run(sys.executable, "-m", "pip", "--python", self.home / "venv/bin/python", *arguments)

    def run(self, program, *arguments, cwd=None, **options):
        env = {name: value for name, value in environment().items() if not name.startswith("PYTHON")}
        env |= {"HOME": str(self.home), "PATH": f"{self.home}/venv/bin:{env['PATH']}"}
        return run(self.home / "venv/bin" / program, *arguments, cwd=cwd or self.home, env=env, **options)

    def can_import(self, modules):
        code = "import sys, importlib.util as u; print(*filter(u.find_spec, sys.argv[1:]))"
        return self.run("python", "-c", code, *modules).split()


def install(home, *requirements):
    run(sys.executable, "-m", "venv", "--without-pip", home / "venv")
    Installation(home).pip("install", "--compile", *requirements)
    return Installation(home)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that changes not yet committed are tested too."""
    copy = tmp_path_factory.mktemp("source") / "paddlecloud"
    shutil.copytree(CHECKOUT, copy, ignore=shutil.ignore_patterns(".git", ".venv*", ".*_cache", "tests"))
    git(copy, "init")
    commit(copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built by way of the source archive, which must therefore be complete too."""
    dist = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", dist, repository / "client")
    return dist / f"paddlecloud_client-{__version__}-py3-none-any.whl"


@pytest.fixture(scope="module")
def laptop(repository, tmp_path_factory):
    return install(tmp_path_factory.mktemp("laptop"), f"git+{repository.as_uri()}#subdirectory=client")


@pytest.mark.heavy
def test_it_takes_under_30_mb_with_its_dependencies_and_bytecode(laptop):
    files = [path.lstat() for path in (laptop.home / "venv").rglob("*")]
    assert any((laptop.home / "venv").rglob("paddlectl/__pycache__/cli.*.pyc"))
    assert sum(file.st_size for file in files) < MOST_BYTES


@pytest.mark.heavy
def test_it_holds_the_whole_client_and_nothing_of_the_servers(laptop):
    assert laptop.can_import([*SERVERS, "paddle_sandbox", "paddlecloud"]) == ["paddlecloud"]
    assert laptop.run("python", "-c", IMPORT_EVERYTHING).split() == ["paddlectl.cluster.certificate_check"]
    for program in ("paddlectl", "paddlecloud"):
        assert laptop.run(program, "--version").split()[-1] == __version__


@pytest.mark.heavy
def test_it_has_the_libraries_that_it_imports_only_on_first_use(laptop):
    imported = set()
    for file in laptop.home.glob("venv/lib/*/site-packages/paddle*/**/*.py"):
        if file.parent.name in RUNTIME:
            continue
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                name = node.module if isinstance(node, ast.ImportFrom) else node.names[0].name
                imported.add(name.partition(".")[0])
    libraries = imported - sys.stdlib_module_names
    assert libraries - set(laptop.can_import(libraries)) == {"cryptography"}


@pytest.mark.heavy
def test_a_jobs_script_runs_on_the_laptop_too(laptop):
    script = (
        "import paddle_job, paddle_shards; paddle_job.log(loss=1);"
        " print(list(paddle_shards.ElasticSampler(range(3), shuffle=False)))"
    )
    assert laptop.run("python", "-c", script) == "[0, 1, 2]\n"
    assert "--model_def" in laptop.run("python", "-m", "paddle_zoo", "train", "--help")


@pytest.mark.heavy
def test_the_source_archive_and_the_git_url_give_the_same_files(wheel, laptop):
    (packages,) = laptop.home.glob("venv/lib/*/site-packages")
    installed = {
        path.relative_to(packages).as_posix()
        for path in packages.glob("paddle*/**/*")
        if path.is_file() and path.suffix != ".pyc"
    }
    with zipfile.ZipFile(wheel) as archive:
        differences = installed ^ set(archive.namelist())
    assert [name for name in differences if ".dist-info/" not in name] == []


@pytest.mark.heavy
def test_the_clients_tests_pass_without_the_servers(wheel, tmp_path):
    options = ("-q", "-p", "no:cacheprovider", "-m", CLUSTER_FREE)
    collect = (sys.executable, "-m", "pytest", *options, "--collect-only", "tests/client")
    listed = run(*collect, "--ignore", NEEDS_THE_CONTROLLER, cwd=CHECKOUT)
    tests = [line.partition("::")[0] for line in listed.splitlines() if "::" in line]
    tester = install(tmp_path, wheel, *TEST_TOOLS)
    assert tester.can_import(SERVERS) == []
    # The tests' support code imports the sandbox's modules, though no sandbox is started.
    options += ("-o", "pythonpath=. sandbox", f"--basetemp={tmp_path / 'inner'}")
    report = tester.run("pytest", *options, *sorted(set(tests)), cwd=CHECKOUT)
    assert report.splitlines()[-1].startswith(f"{len(tests)} passed")


@pytest.mark.heavy
def test_a_researcher_needs_nothing_else(laptop, farm):
    user = farm.new_user()

    def paddlectl(*arguments):
        return laptop.run("paddlectl", "--kubeconfig", user.kubeconfig, *arguments)

    paddlectl("init", "starter")
    paddlectl("validate", "starter/job.yaml")
    paddlectl("zoo", "init", "models")
    model = ("--model_zoo", "models", "--model_def", "model.custom_model", "--training_data", "data")
    assert "paddle_zoo" in paddlectl("train", *model, "--dry-run")
    small = ("-p", "1", "-s", "0", "-c", "0.1", "-m", "128Mi")
    (laptop.home / "starter/.paddleignore").write_text("*.bak\n")
    line = "echo weights >model.txt; echo trained; sleep 600"
    paddlectl("submit", "starter", "--name", "one", "-e", line, *small)
    with policies.added(farm.admin, f"p, {user.name}, {user.name}, pods/exec, create, allow"):
        # The WebSocket's handshake reaches the node, which is as far as it can go in a sandbox.
        assert "node could not run the command" in laptop.run("python", "-c", USE_THE_SDK, user.kubeconfig)
    paddlectl("kill", "one")
    paddlectl("download", "one")
    assert (laptop.home / "one/model.txt").read_text() == "weights\n"


@pytest.mark.heavy
def test_an_admin_lacks_only_the_doctors_check_of_the_certificate(laptop, farm):
    def admin(*arguments, **options):
        return laptop.run("paddlectl", "--kubeconfig", farm.admin.kubeconfig, "admin", *arguments, **options)

    admin("policy", "get", "--dir", "policy")
    admin("policy", "apply", "-f", "policy", "--dry-run")
    admin("quota", "get", "alice")
    cluster = ("--cluster-kubeconfig", farm.cluster.kubeconfig)
    (laptop.home / "venv/bin/kubectl").symlink_to(farm.cluster.kubectl_binary)
    admin("backup", "backup.json", *cluster)
    rows = {row["check"]: row for row in json.loads(admin("doctor", *cluster, "--strict", "-ojson", code=1))}
    assert (rows["crd"]["status"], rows["admin"]["status"]) == ("ok", "ok")
    assert rows["certificate"]["status"] == "warn"
    assert rows["certificate"]["fix"] == "`pip install cryptography`"
