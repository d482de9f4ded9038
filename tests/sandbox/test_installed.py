"""The demo as a new user meets it: installed into a fresh environment, away from the checkout."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from paddle_sandbox.processes import tied_to_parent
from paddle_sandbox.sandboxes import Sandbox
from tests.support.examples import skip_if_the_demo_had_no_nodes
from tests.support.people import Person
from tests.support.pods import Pods
from tests.support.sandbox_processes import processes_in, stopped_afterwards
from tests.support.waiting import eventually

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]

CHECKOUT = Path(__file__).parents[2]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that changes not yet committed are tested too."""
    copy = tmp_path_factory.mktemp("source") / "paddlecloud"
    shutil.copytree(CHECKOUT, copy, ignore=shutil.ignore_patterns(".git", ".venv*", "build", "*.egg-info"))
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=Everything")
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built by way of the source archive, which must therefore be complete too."""
    dist = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", dist, repository)
    return next(dist.glob("*.whl"))


def install(requirement, home, python=sys.executable):
    venv = home / "venv"
    run(python, "-m", "venv", "--without-pip", venv, umask=0o022)
    run(sys.executable, "-m", "pip", "--python", venv / "bin" / "python", "install", requirement, umask=0o022)
    return str(venv / "bin" / "paddle-sandbox")


def demo(command, home, env, **options):
    env = {name: value for name, value in env.items() if name != "PYTHONPATH"} | {"TMPDIR": str(home)}
    result = run(*command, "demo", cwd=home, env=env, **options)
    assert result.stdout.splitlines()[-1].strip() == f"{home}/venv/bin/paddle-sandbox up"
    assert processes_in(home) == {}
    skip_if_the_demo_had_no_nodes(result.stdout)
    assert '{"world_size": 2, "weights": [2.0, -3.0], "bias": 1.0}' in result.stdout
    return result


def test_the_demo_runs_from_a_wheel(wheel, tmp_path):
    demo(tied_to_parent([install(wheel, tmp_path)]), tmp_path, os.environ)


def test_the_wheel_holds_every_example(wheel):
    files = [*CHECKOUT.glob("examples/*/train.py"), *CHECKOUT.glob("examples/*/job.yaml")]
    assert files
    with zipfile.ZipFile(wheel) as archive:
        assert {f"paddle_{file.relative_to(CHECKOUT)}" for file in files} <= set(archive.namelist())


def test_the_demo_runs_from_a_git_url(repository, tmp_path):
    demo(tied_to_parent([install(f"git+{repository.as_uri()}", tmp_path)]), tmp_path, os.environ)


@pytest.fixture
def unprivileged(wheel):
    """An installation in a new home. For root it is that of `nobody`; for anyone else, their own."""
    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
    # Not tmp_path, whose parents only their owner can enter.
    with tempfile.TemporaryDirectory() as name:
        home = Path(name).resolve()
        os.chown(home, user.pw_uid, -1)
        script = install(wheel, home, python_open_to(identity))
        env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
        yield script, home, env | {"HOME": str(home)}, identity


def test_the_demo_runs_without_root_from_an_empty_cache(unprivileged):
    script, home, env, identity = unprivileged
    result = demo([script], home, env, **identity)
    assert f"from conda-forge into {home}/.cache/paddlecloud" in result.stderr


def test_pods_run_and_reach_each_other_without_root(unprivileged):
    script, home, env, identity = unprivileged
    sandbox = Sandbox(home / "sandbox")
    with stopped_afterwards(sandbox.folder.root):
        run(script, "up", "--dir", sandbox.folder.root, cwd=home, env=env, **identity)
        if sandbox.no_nodes_reason:
            pytest.skip(sandbox.no_nodes_reason)
        pods = Pods.in_new_namespace(Person.of(sandbox, "cluster"))
        probe = {"tcpSocket": {"port": 7164}}
        pods.start("server", "exec python -m http.server 7164", startupProbe=probe)
        eventually(lambda: pods.container("server").get("ready"))
        code = "import socket, sys, yaml; socket.create_connection((sys.argv[1], 7164))"
        spec = {"securityContext": {"runAsUser": 1234}}
        arguments = [code, pods.status("server")["podIP"]]
        pods.start("client", f'python -c "$0" $1 && id -u && ls -A {home}', spec, args=arguments)
        assert pods.output("client") == ["1234", "venv"]
    assert processes_in(home) == {}


def python_open_to(identity):
    """The tests' own interpreter may lie in root's home."""
    for python in (Path(sys.executable).resolve(), Path("/usr/bin/python3")):
        probe = ["sh", "-c", '"$0" -c "import sys, venv; sys.exit(sys.version_info < (3, 11))"', python]
        if subprocess.run(probe, cwd="/", capture_output=True, check=False, **identity).returncode == 0:
            return python
    pytest.skip("an unprivileged user can run no Python 3.11 or later here")
