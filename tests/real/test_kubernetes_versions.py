"""A selection of the cluster tests, on the oldest Kubernetes that PaddleCloud supports and on the newest."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from paddle_sandbox import kubernetes_versions, packages
from paddle_sandbox.processes import environment
from tests.conftest import OLD_KUBECTL
from tests.kubelet.linux_namespaces import REPOSITORY

pytestmark = pytest.mark.timeout(1200)

# These are the tests whose outcome depends most on what the API server, its controllers and kubectl do.
SELECTION = (
    # The servers' version, the manifests with each component, the doctor, and what a tenant gets.
    "tests/sandbox/test_exposure.py",
    "tests/k8s/test_manifests.py",
    "tests/k8s/test_doctor.py",
    "tests/controller/tenants/test_provisioner.py",
    # Discovery, OpenAPI, patches, server-side apply, watches and quotas, through the proxy.
    "tests/proxy/kube/test_discovery.py",
    "tests/proxy/kube/test_kubectl.py",
    "tests/proxy/kube/test_writes.py",
    "tests/proxy/kube/test_streams.py",
    "tests/proxy/kube/test_python_client.py",
    # Jobs that run, fail and are killed, under Pod Security admission.
    "tests/controller/jobs/test_reconciler.py",
)


def fetch():
    packages.fetch(OLD_KUBECTL, print)


@pytest.fixture(params=kubernetes_versions.VERSIONS)
def kubernetes_version(request):
    return request.param


def test_the_selection_passes(kubernetes_version, tmp_path):
    results = tmp_path / "results.xml"
    command = [
        # A sandbox's pods mount /proc in a user namespace, which the kernel allows only where no part of
        # /proc is covered. The lane covers /proc/sys for the kubelet's sake, and no kubelet runs here.
        *("unshare", "--mount", "--mount-proc"),
        *(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "cluster"),
        *(f"--kubernetes={kubernetes_version}", f"--basetemp={tmp_path / 't'}", f"--junit-xml={results}"),
        *SELECTION,
    ]
    # With CI set, a skip fails.
    env = environment() | {"CI": "true"}

    done = subprocess.run(command, cwd=REPOSITORY, env=env, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stdout[-20000:] + done.stderr
    ran = {case.get("classname") for case in ElementTree.parse(results).iter("testcase")}
    assert ran == {file.removesuffix(".py").replace("/", ".") for file in SELECTION}
