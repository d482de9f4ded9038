"""The lane runs as root, so it must keep to itself."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.kubelet import clusters, configs, linux_namespaces
from tests.support.sandbox_processes import processes_in
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy


def test_the_cluster_has_no_route_but_to_its_pods(real):
    routes = subprocess.check_output(["ip", "-4", "route"], text=True).splitlines()
    assert [route.split()[:3] for route in routes] == [[configs.SUBNET, "dev", configs.BRIDGE]]


def test_the_only_kernel_settings_that_the_cluster_can_write_are_its_networks(real):
    kernel = Path("/proc/sys").stat().st_dev
    writable = {
        file.parts[3]
        for file in Path("/proc/sys").rglob("*")
        if file.is_file() and file.stat().st_dev == kernel and not os.statvfs(file).f_flag & os.ST_RDONLY
    }
    assert writable == {"net"}


@pytest.mark.parametrize("ends_by_itself", [True, False])
def test_no_process_mount_or_cgroup_outlives_the_lane(tmp_path, ends_by_itself):
    if reason := clusters.obstacle():
        pytest.skip(reason)
    script = """
        set -e
        mkdir "$0/mounted"; mount -t tmpfs tmpfs "$0/mounted"
        cgroup=/sys/fs/cgroup/memory; [ -d $cgroup ] || cgroup=/sys/fs/cgroup
        mkdir "$cgroup/$1"
        touch "$0/followed"; setsid tail -f "$0/followed" &
        echo $! >"$cgroup/$1/cgroup.procs"
        touch "$0/ready"
        until [ -e "$0/end" ]; do sleep 0.1; done
    """
    name, log = f"left-{os.getpid()}", tmp_path / "log"

    with linux_namespaces.isolated(["sh", "-c", script, str(tmp_path), name], log) as keeper:
        eventually(lambda: (tmp_path / "ready").exists() or keeper.poll() is not None)
        assert keeper.poll() is None, log.read_text()
        eventually(lambda: any(line.startswith("tail") for line in processes_in(tmp_path).values()))
        (made,) = (
            found for parent in linux_namespaces.parent_cgroups() for found in parent.glob(f"*/{name}")
        )
        assert not (tmp_path / "mounted").is_mount()
        if ends_by_itself:
            (tmp_path / "end").touch()
            assert keeper.wait(15) == 0

    assert not processes_in(tmp_path)
    assert not [
        parent for parent in linux_namespaces.parent_cgroups() if (parent / made.parent.name).exists()
    ]
