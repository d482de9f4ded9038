import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from paddle_sandbox import packages
from paddle_sandbox.processes import locked
from tests.support.sandbox_processes import paddle_sandbox, processes_in
from tests.support.waiting import eventually

# The smallest of the pinned packages.
SMALL = packages.PackageSet("small", ("bubblewrap ==0.11.1",))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return packages.cache_dir()


@pytest.fixture
def offline(monkeypatch):
    """Sends every download to a port of ours that refuses it."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{closed.getsockname()[1]}")
        yield


def test_a_cached_set_needs_no_network(kubectl_binary, kubernetes_version, offline):
    lines = []
    assert packages.fetch(packages.control_plane(kubernetes_version), lines.append) == kubectl_binary.parent
    assert lines == []


@pytest.mark.heavy
def test_a_first_run_offline_says_that_it_needs_the_network(empty_cache, offline, tmp_path):
    result = paddle_sandbox("up", "--dir", tmp_path / "sandbox")
    assert result.returncode == 1
    assert "could not fetch kubernetes-server 1.34.3" in result.stderr
    assert "The first run needs the network" in result.stderr
    assert not packages.CONTROL_PLANE.prefix.exists()


@pytest.mark.heavy
def test_what_a_killed_fetch_left_is_fetched_anew_with_progress(empty_cache):
    (SMALL.prefix / "bin").mkdir(parents=True)
    (SMALL.prefix / "bin" / "bwrap").write_text("half a program")
    lines = []
    bwrap = packages.fetch(SMALL, lines.append) / "bwrap"
    assert subprocess.check_output([bwrap, "--version"], text=True) == "bubblewrap 0.11.1\n"
    assert lines[-1].endswith(" MB")


@pytest.mark.heavy
def test_an_interrupted_fetch_leaves_neither_files_nor_a_process(empty_cache):
    def interrupt(line):
        if line.endswith(" MB"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        packages.fetch(SMALL, interrupt)
    assert not SMALL.prefix.exists()
    assert processes_in(empty_cache) == {}


def test_a_second_fetch_waits_for_the_first_and_uses_its_result(empty_cache, offline):
    SMALL.prefix.mkdir(parents=True)
    lines = []
    with ThreadPoolExecutor() as pool:
        with locked(SMALL.prefix.with_name(SMALL.prefix.name + ".lock"), "", print):
            second = pool.submit(packages.fetch, SMALL, lines.append)
            eventually(lambda: lines)
            (SMALL.prefix / packages.COMPLETE).touch()
        assert second.result() == SMALL.prefix / "bin"
    assert lines == ["Waiting for another download to finish"]
