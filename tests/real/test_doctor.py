"""`doctor --job` under a real kubelet, in busybox, with the faults that only a real network can have."""

import functools
import os
import signal
import subprocess

import pytest

from paddle_core import names
from paddle_sandbox.processes import environment, python_command
from tests.kubelet import clusters
from tests.support.doctor_jobs import find_traces, kubectl_environment, run_job_checks
from tests.support.streams import streaming
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(900)

DNS = clusters.DNS
DROP = "table inet doctor {{ chain input {{ type filter hook input priority 0; {} drop; }}; }}"


@pytest.fixture(scope="module")
def real(tmp_path_factory, kubernetes_version):
    with clusters.running(tmp_path_factory.mktemp("cluster"), kubernetes_version) as running:
        yield running


@pytest.fixture
def doctor(real):
    return functools.partial(run_job_checks, real.admin, real.cluster, image=clusters.BUSYBOX)


def statuses(found):
    return [finding.status for finding in found.values()]


def test_a_network_that_enforces_nothing_fails_only_the_isolation_check(doctor):
    assert statuses(doctor()) == ["ok", "ok", "ok", "skip", "fail"]


def test_a_pod_that_drops_other_pods_packets_passes(doctor):
    def drop(pid):
        nft = ["nsenter", f"--net=/proc/{pid}/ns/net", "nft", DROP.format("iifname != lo")]
        subprocess.run(nft, check=True)

    assert statuses(doctor(meddle=drop)) == ["ok", "ok", "ok", "skip", "ok"]


def test_a_dead_listener_is_not_taken_for_isolation(doctor):
    found = doctor(meddle=lambda pid: os.kill(pid, signal.SIGKILL), seconds=150)
    assert found["isolation"].status == "warn" and "listener did not answer" in found["isolation"].message


def test_blocked_dns_is_named(doctor):
    subprocess.run(["nft", DROP.format("udp dport 53")], check=True)
    try:
        found = doctor(seconds=120)
    finally:
        subprocess.run(["nft", "delete table inet doctor"], check=True)
    assert statuses(found) == ["fail", "fail", "warn", "skip", "warn"]
    assert "PADDLE_DNS" in found["job-dns"].fix


def test_an_image_that_cannot_be_pulled_is_named(doctor):
    found = doctor(image="localhost/missing:1", seconds=40)
    assert statuses(found) == ["fail", "warn", "warn", "skip", "warn"]
    assert "localhost/missing:1" in found["job"].message


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing_behind(real, number):
    command = [
        *python_command("paddlectl"),
        f"--kubeconfig={real.admin.kubeconfig}",
        "admin",
        "doctor",
        "--job",
    ]
    command += [f"--cluster-kubeconfig={real.cluster.kubeconfig}", f"--image={clusters.BUSYBOX}"]
    with streaming(command, environment() | kubectl_environment(real.cluster)) as output:
        output.read_until("Running jobs", 120)
        eventually(lambda: real.cluster.request("GET", names.jobs_path()).json["items"], 120)
        output.process.send_signal(number)
        assert output.wait(200) == 130, output.lines
    assert find_traces(real.admin, real.cluster) == []
