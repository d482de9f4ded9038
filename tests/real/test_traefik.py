"""Users pass through Traefik, which reads our rendered Ingress or HTTPRoute from the real API server.

The CRDs are stand-ins, unless PADDLE_TEST_CRDS names a folder that holds Traefik's and Gateway API's own.
"""

import contextlib
import dataclasses
import filecmp
import http.client
import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

from paddle_core import kubeconfigs, names
from paddle_sandbox import packages, pki
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.processes import tied_to_parent
from paddle_sandbox.sandboxes import Sandbox
from tests.controller.jobs import cluster_jobs
from tests.support import console_clients, private_networks, replicas, site_settings, stand_in_crds, storage
from tests.support.node_sandboxes import NodeSandbox, user_maker
from tests.support.people import Person
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)

TRAEFIK = packages.PackageSet("traefik", ("traefik ==3.7.1",))
# The sandbox's nodes cannot run inside the lane's namespaces, whose /proc is partly read-only.
MAKES_OWN_NETWORK = True

# Kubernetes refuses a loopback address for an endpoint, so the private network gets this one.
POD_ADDRESS = "2001:db8::10"
# The sandbox's certificate has this name, and not that address.
PUBLIC_HOST = "localhost"
PATIENCE = 120
READ_TIMEOUT = 3
INGRESS_PROVIDERS = ["--providers.kubernetesingress", "--providers.kubernetescrd"]
SITES = {
    "ingress": (["ingress", "traefik"], "", INGRESS_PROVIDERS),
    "ingress-prefix": (["ingress", "traefik"], "/paddle", INGRESS_PROVIDERS),
    "gateway-prefix": (["gateway"], "/ml/paddle", ["--providers.kubernetesgateway"]),
}
# What the cluster's admin and its kubelet would have made.
SURROUNDINGS = f"""
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {{name: traefik}}
spec: {{controller: traefik.io/ingress-controller}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {{name: traefik}}
spec: {{controllerName: traefik.io/gateway-controller}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {{name: edge, namespace: default}}
spec:
  gatewayClassName: traefik
  listeners:
    - {{name: http, port: 80, protocol: HTTP, allowedRoutes: {{namespaces: {{from: All}}}}}}
    - name: https
      port: 443
      protocol: HTTPS
      allowedRoutes: {{namespaces: {{from: All}}}}
      tls: {{mode: Terminate, certificateRefs: [{{group: "", kind: Secret, name: edge}}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: paddle-proxy
  namespace: paddle-system
  labels: {{kubernetes.io/service-name: paddle-proxy}}
addressType: IPv6
ports: [{{name: https, port: 8443}}]
endpoints: [{{addresses: ["{POD_ADDRESS}"], conditions: {{ready: true, serving: true, terminating: false}}}}]
"""


@dataclass(frozen=True)
class Site:
    farm: NodeSandbox
    prefix: str
    folder: Path

    @property
    def url(self) -> str:
        return f"https://{PUBLIC_HOST}{self.prefix}"

    @property
    def ca(self) -> str:
        return self.farm.sandbox.folder.secret("ca.crt").read_text()

    def seen_by(self, person: Person) -> Person:
        file = self.folder / f"{person.name}.kubeconfig"
        file.write_text(kubeconfigs.render(self.url, self.ca, person.name, person.token))
        return Person.of(person.sandbox, person.name, file)

    def trust(self, ca: str) -> None:
        metadata = {"name": "paddle-proxy-ca", "namespace": "paddle-system"}
        config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"ca.crt": ca}}
        self.farm.cluster.kubectl("apply", "-f-", input=config_map)

    def answers(self, status: int) -> None:
        def check() -> bool:
            with contextlib.suppress(OSError):
                return self.seen_by(self.farm.admin).request("GET", f"{self.prefix}/readyz").status == status
            return False

        try:
            eventually(check, PATIENCE)
        except AssertionError:
            pytest.fail(f"Traefik does not answer {status}:\n{self.log[-3000:]}")

    @property
    def log(self) -> str:
        return (self.folder / "traefik.log").read_text()


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    """Unlike the shared cluster of this name, it is in a private network, where Traefik may take port 443."""
    for needed in (packages.CONTROL_PLANE, TRAEFIK):
        packages.fetch(needed, print)
    folder = tmp_path_factory.mktemp("cluster")
    with (
        private_networks.entered(POD_ADDRESS),
        Sandbox(folder / "sandbox", nodes=NodeSettings(count=1)) as sandbox,
    ):
        if reason := sandbox.no_nodes_reason:
            pytest.skip(reason)
        admin, cluster = Person.of(sandbox, "admin"), Person.of(sandbox, "cluster")
        yield NodeSandbox(sandbox, admin, cluster, user_maker(admin, folder), folder / "no-audit.log")


@pytest.fixture(scope="module")
def surroundings(farm):
    real = Path(folder) if (folder := os.environ.get("PADDLE_TEST_CRDS")) else None
    with stand_in_crds.installed(farm.cluster, [*stand_in_crds.TRAEFIK, *stand_in_crds.GATEWAY_API], real):
        secret = farm.sandbox.folder.secret
        pair = ("--cert", secret("paddle-proxy.crt"), "--key", secret("paddle-proxy.key"))
        farm.cluster.kubectl("create", "secret", "tls", "paddle-proxy-tls", "-npaddle-system", *pair)
        farm.cluster.kubectl("create", "secret", "tls", "edge", "-ndefault", *pair)
        yield


@pytest.fixture(scope="module", params=SITES)
def site(request, farm, surroundings, tmp_path_factory):
    components, prefix, providers = SITES[request.param]
    site = Site(farm, prefix, tmp_path_factory.mktemp("traefik"))
    settings = {"PUBLIC_HOST": PUBLIC_HOST, "INGRESS_CLASS": "traefik", "PADDLE_PATH_PREFIX": prefix or "/"}
    settings |= {"GATEWAY_NAME": "edge", "GATEWAY_NAMESPACE": "default"}
    rendered = farm.cluster.kubectl(
        "kustomize", site_settings.site(site.folder, ["hostpath", *components], **settings)
    )
    kinds = ("Service", "Ingress", "ServersTransport", "HTTPRoute", "BackendTLSPolicy")
    ours = [item for item in yaml.safe_load_all(rendered.stdout) if item["kind"] in kinds]
    objects = yaml.safe_dump_all([*ours, *yaml.safe_load_all(SURROUNDINGS)])
    farm.cluster.kubectl("create", "--validate=strict", "--warnings-as-errors", "-f-", input=objects)
    site.trust(site.ca)

    proxy_flags = [
        "--host=::",
        "--port=8443",
        f"--trusted-proxy={POD_ADDRESS}",
        f"--path-prefix={prefix or '/'}",
    ]
    command = [
        str(packages.fetch(TRAEFIK) / "traefik"),
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
        "--log.level=DEBUG",
        "--entryPoints.web.address=127.0.0.1:80",
        "--entryPoints.websecure.address=127.0.0.1:443",
        "--entryPoints.websecure.transport.respondingTimeouts.readTimeout=0",
        # This port stands for an entry point that keeps the default of 60 s.
        "--entryPoints.hasty.address=127.0.0.1:444",
        f"--entryPoints.hasty.transport.respondingTimeouts.readTimeout={READ_TIMEOUT}s",
        *providers,
    ]
    with (
        replicas.replica(farm.sandbox, site.folder, "--rate=10000", *proxy_flags),
        (site.folder / "traefik.log").open("wb") as log,
        subprocess.Popen(
            tied_to_parent(command), stdout=log, stderr=log, env={"KUBECONFIG": str(farm.cluster.kubeconfig)}
        ) as traefik,
    ):
        try:
            site.answers(200)
            yield site
        finally:
            traefik.kill()
            farm.cluster.kubectl("delete", "-f-", input=objects)


@pytest.fixture
def user(farm):
    with cluster_jobs.visitor(farm) as visitor:
        yield visitor


def test_a_watch_and_a_followed_log_arrive_while_the_job_runs(site, user):
    outside = site.seen_by(user)
    outside.kubectl("create", "-f-", input=cluster_jobs.manifest("slow", f"{cluster_jobs.GATED}; echo ended"))
    run = cluster_jobs.ClusterJob(user, "slow")
    run.begins()
    with (
        outside.popen_kubectl("get", "trainingjobs", "--watch") as watch,
        outside.popen_kubectl("logs", "--follow", "slow-trainer-0") as log,
    ):
        watch.read_until("Running", PATIENCE)
        log.read_until("begun", PATIENCE)
        run.go()
        log.read_until("ended", PATIENCE)
        watch.read_until("Succeeded", PATIENCE)
    assert "ended" in outside.paddlectl("logs", "slow").stdout


@pytest.mark.parametrize("site", ["ingress"], indirect=True)
def test_an_entry_points_read_timeout_does_not_end_a_silent_watch(site, user):
    hasty = dataclasses.replace(user, server=f"https://{PUBLIC_HOST}:444")
    with contextlib.closing(hasty.connect()) as connection:
        path = f"{site.prefix}{names.jobs_path(user.namespace)}?watch=true"
        connection.request("GET", path, headers={"Authorization": f"Bearer {user.token}"})
        watch = connection.getresponse()
        # When this second watch ends, the first has been silent for longer than the timeout.
        assert hasty.request("GET", f"{path}&timeoutSeconds={READ_TIMEOUT * 2}").status == 200
        cluster_jobs.submit(user, "late", "true")
        assert json.loads(watch.readline())["object"]["metadata"]["name"] == "late"


def test_a_large_file_goes_up_and_comes_down_unchanged(site, user, tmp_path):
    # This is several of paddlectl's pieces.
    with (tmp_path / "large").open("wb") as file:
        file.writelines(os.urandom(storage.MIB) for _ in range(300))
    remote = f"/pfs/main/home/{user.name}/large"
    site.seen_by(user).paddlectl("cp", tmp_path / "large", remote)
    site.seen_by(user).paddlectl("cp", remote, tmp_path / "back")
    for copy in (storage.home(user) / "large", tmp_path / "back"):
        assert filecmp.cmp(tmp_path / "large", copy, shallow=False)
        copy.unlink()
    (tmp_path / "large").unlink()


def test_the_console_signs_in_uploads_and_follows_a_log(site, user):
    console_clients.give_password(site.farm.admin, user.name)
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(ignore_https_errors=True)
        page.goto(site.url)
        page.get_by_label("Name").fill(user.name)
        page.get_by_label("Password").fill(console_clients.PASSWORD)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Upload your code").click()
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Upload files").click()
        chooser.value.set_files({"name": "notes.txt", "mimeType": "text/plain", "buffer": b"hello"})
        expect(page.get_by_role("link", name="notes.txt", exact=True)).to_be_visible()

        run = cluster_jobs.submit(user, "seen", cluster_jobs.GATED)
        page.goto(f"{site.url}/console/jobs/{user.name}/seen")
        expect(page.get_by_role("log")).to_contain_text("begun")
        run.go()
        expect(page.get_by_role("heading", level=1)).to_have_text("seen Succeeded")
    assert (storage.home(user) / "notes.txt").read_bytes() == b"hello"


def test_the_audit_log_names_the_client_and_not_traefik(site):
    def sources():
        lines = (site.folder / "audit.log").read_text().splitlines()
        return {json.loads(line)["source"] for line in lines if "/paddle/v1/me" in line}

    site.seen_by(site.farm.admin).paddlectl("whoami")
    assert eventually(sources, PATIENCE) == {"127.0.0.1"}


def test_plain_http_does_not_reach_the_proxy(site):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", 80, timeout=PATIENCE)) as connection:
        connection.request("GET", f"{site.prefix}/readyz", headers={"Host": PUBLIC_HOST})
        assert connection.getresponse().status == 404


def test_a_backend_whose_certificate_is_from_another_ca_is_refused(site):
    site.trust(pki.new_authority("another").certificate)
    try:
        site.answers(500)
        assert "certificate signed by unknown authority" in site.log
    finally:
        site.trust(site.ca)
        site.answers(200)
