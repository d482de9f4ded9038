"""The network's settings in k8s/site/, and the site folder of release 0.1.0, which has none of them."""

import shutil
from pathlib import Path

import pytest
import yaml

from paddle_core import manifests
from tests.support import site_settings

pytestmark = pytest.mark.heavy

RELEASED_SITE = Path(__file__).with_name("released_site")


def render(cluster, folder):
    objects = yaml.load_all(cluster.kubectl("kustomize", folder).stdout, yaml.CSafeLoader)
    return {(item["kind"], item["metadata"]["name"]): item for item in objects}


def released_site(folder, components, added=""):
    copy = shutil.copytree(manifests.shipped_folder(), folder / "k8s", ignore=shutil.ignore_patterns("site"))
    site = shutil.copytree(RELEASED_SITE, copy / "site")
    text = (site / "kustomization.yaml").read_text()
    chosen = "".join(f"  - ../components/{name}\n" for name in components)
    (site / "kustomization.yaml").write_text(text.replace("  - ../components/hostpath\n", chosen))
    (site / "settings.env").write_text((site / "settings.env").read_text() + added)
    return copy


def hosts(objects):
    return {
        f"{name} {variable['name']}": variable["value"]
        for name in ("proxy", "controller")
        for variable in objects["Deployment", f"paddle-{name}"]["spec"]["template"]["spec"]["containers"][0][
            "env"
        ]
        if variable["name"] in ("PADDLE_HOST", "PADDLE_METRICS_HOST")
    }


def dns_ports(objects, server):
    """The ports that are open on both UDP and TCP, at every address."""
    rules = objects["NetworkPolicy", server]["spec"]["egress"]
    opened = {
        (port.get("protocol"), port["port"]) for rule in rules if "to" not in rule for port in rule["ports"]
    }
    return {port for protocol, port in opened if protocol == "UDP" and ("TCP", port) in opened}


@pytest.mark.parametrize(
    "components", [["hostpath"], ["nfs", "nodeport"], ["cephfs", "ingress"]], ids="+".join
)
def test_the_released_site_folder_installs_with_no_other_projects_crd(cluster, tmp_path, components):
    folder = released_site(tmp_path, components)
    options = ("--server-side", "--force-conflicts", "--dry-run=server", "--warnings-as-errors")
    applied = cluster.kubectl("apply", *options, "-k", folder).stdout
    assert "deployment.apps/paddle-proxy" in applied
    assert "paddle-values" not in applied


def test_the_released_site_folder_gets_the_defaults_and_keeps_ingress_nginx(cluster, tmp_path):
    objects = render(cluster, released_site(tmp_path, ["hostpath", "ingress", "cert-manager"]))
    assert list(hosts(objects).values()) == ["::"] * 3
    assert dns_ports(objects, "paddle-proxy") == dns_ports(objects, "paddle-controller") == {53}
    ingress = objects["Ingress", "paddle-proxy"]
    assert ingress["spec"]["ingressClassName"] == "nginx"
    assert ingress["spec"]["rules"][0]["http"]["paths"][0]["path"] == "/"
    assert ingress["metadata"]["annotations"]["nginx.ingress.kubernetes.io/backend-protocol"] == "HTTPS"


def test_a_setting_added_to_the_released_site_folder_takes_effect(cluster, tmp_path):
    added = "PADDLE_HOST=0.0.0.0\nPADDLE_METRICS_HOST=::1\nPADDLE_DNS_PORT=5353\nPADDLE_PATH_PREFIX=/ml\n"
    objects = render(cluster, released_site(tmp_path, ["hostpath", "ingress"], added))
    assert hosts(objects) == {
        "proxy PADDLE_HOST": "0.0.0.0",
        "proxy PADDLE_METRICS_HOST": "::1",
        "controller PADDLE_METRICS_HOST": "::1",
    }
    assert dns_ports(objects, "paddle-proxy") == dns_ports(objects, "paddle-controller") == {53, 5353}
    assert objects["Ingress", "paddle-proxy"]["spec"]["rules"][0]["http"]["paths"][0]["path"] == "/ml"


def test_traefik_and_a_gateway_are_told_to_check_the_public_name(cluster, tmp_path):
    settings = {"PUBLIC_HOST": "ml.example.org", "PADDLE_PATH_PREFIX": "/ml", "GATEWAY_LISTENER": "secure"}
    objects = render(
        cluster, site_settings.site(tmp_path, ["hostpath", "gateway", "ingress", "traefik"], **settings)
    )
    transport = objects["ServersTransport", "paddle-proxy"]
    assert transport["spec"]["serverName"] == "ml.example.org"
    assert "insecureSkipVerify" not in transport["spec"]
    assert objects["Service", "paddle-proxy"]["metadata"]["annotations"] == {
        "traefik.ingress.kubernetes.io/service.serverstransport": (
            "{namespace}-{name}@kubernetescrd".format(**transport["metadata"])
        )
    }
    assert objects["BackendTLSPolicy", "paddle-proxy"]["spec"]["validation"]["hostname"] == "ml.example.org"
    route = objects["HTTPRoute", "paddle-proxy"]["spec"]
    assert (route["hostnames"], route["parentRefs"][0]["sectionName"]) == (["ml.example.org"], "secure")
    assert route["rules"][0]["matches"] == [{"path": {"type": "PathPrefix", "value": "/ml"}}]
    assert route["rules"][0]["timeouts"] == {"request": "0s", "backendRequest": "0s"}
