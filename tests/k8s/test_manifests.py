"""k8s/ with each of its components, rendered by kubectl and tried on a real API server."""

import configparser
import json
import re
from pathlib import Path

import click
import pytest
import yaml

from paddle_controller import cli as controller
from paddle_controller.base.volumes import Volume
from paddle_core import __version__, manifests
from paddle_proxy import cli as proxy
from tests.kubelet import image_builder
from tests.support import site_settings, stand_in_crds

REPOSITORY = Path(__file__).parents[2]
SITES = {
    "hostpath": ["hostpath"],
    "nfs": ["nfs", "nodeport", "gateway"],
    "cephfs": ["cephfs", "ingress", "traefik", "cert-manager"],
}
SETTINGS = {
    "API_SERVER_PORT": 16443,
    "STORAGE_PATH": "/exports/ml/paddle",
    "NFS_SERVER": "192.0.2.77",
    "CEPH_CLUSTER_ID": "east",
    "CEPH_FILESYSTEM": "fast",
    "CEPH_SECRET_NAMESPACE": "rook",
    "CEPH_SECRET_NAME": "key",
    "PUBLIC_HOST": "train.example.org",
    "INGRESS_CLASS": "edge",
    "CLUSTER_ISSUER": "campus",
    "NODE_PORT": 31999,
    "GATEWAY_NAME": "edge",
    "GATEWAY_NAMESPACE": "network",
    "GATEWAY_LISTENER": "secure",
}


@pytest.fixture(scope="module")
def rendered(cluster, tmp_path_factory):
    def render(components):
        folder = site_settings.site(tmp_path_factory.mktemp("site"), components, **SETTINGS)
        return list(yaml.load_all(cluster.kubectl("kustomize", folder).stdout, yaml.CSafeLoader))

    return {name: render(components) for name, components in SITES.items()}


@pytest.fixture(scope="module")
def crds(cluster):
    names = [
        "cert-manager.io/v1/Certificate",
        "gateway.networking.k8s.io/v1/BackendTLSPolicy",
        "gateway.networking.k8s.io/v1/HTTPRoute",
        "traefik.io/v1alpha1/ServersTransport",
    ]
    with stand_in_crds.installed(cluster, names):
        yield


def of(objects, kind):
    found = [item for item in objects if item["kind"] == kind]
    assert found
    return found


def environment(objects, deployment):
    """As the kubelet makes it."""
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    place = (deployment["metadata"]["namespace"], container["envFrom"][0]["configMapRef"]["name"])
    maps = {
        (item["metadata"]["namespace"], item["metadata"]["name"]): item for item in of(objects, "ConfigMap")
    }
    found = dict(maps[place]["data"])
    for variable in container["env"]:
        found[variable["name"]] = re.sub(r"\$\((\w+)\)", lambda name: found[name[1]], variable["value"])
    return found


def test_every_component_is_tried():
    shipped = {folder.name for folder in (manifests.shipped_folder() / "components").iterdir()}
    # test_storage_components.py and tests/aws try these.
    elsewhere = {"efs", "csi", "claim", "aws-load-balancer"}
    assert shipped == elsewhere | {name for components in SITES.values() for name in components}


@pytest.mark.parametrize("name", SITES)
def test_the_api_server_accepts_a_site_with_no_warning(cluster, rendered, crds, name):
    objects = {"apiVersion": "v1", "kind": "List", "items": rendered[name]}
    options = ("--server-side", "--force-conflicts", "--dry-run=server", "--warnings-as-errors")
    assert cluster.kubectl("apply", *options, "-f-", input=objects).stdout.count("\n") == len(rendered[name])
    placed = [item for item in rendered[name] if item["kind"] not in ("ConfigMap", "Deployment")]
    assert not [setting for setting in SETTINGS if setting in json.dumps(placed)]


def test_the_example_job_meets_the_restricted_standard(cluster):
    text = (manifests.shipped_folder() / "examples" / "public-dataset.yaml").read_text()
    command = ("create", "--dry-run=server", "--warnings-as-errors", "-f-")
    cluster.kubectl(*command, input=text)
    looser = text.replace("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true")
    assert "restricted" in cluster.kubectl(*command, input=looser, check=False).stderr


@pytest.mark.parametrize("name", SITES)
def test_the_servers_mount_the_volume_that_tenants_get_parts_of(rendered, name):
    deployment = next(
        item for item in of(rendered[name], "Deployment") if "controller" in item["metadata"]["name"]
    )
    volume = Volume.read(environment(rendered[name], deployment)["PADDLE_VOLUME"])
    assert (volume.kind, volume.path) == (name, SETTINGS["STORAGE_PATH"])
    for item in of(rendered[name], "PersistentVolume"):
        source = volume.locate("", item["metadata"]["name"], read_only=False).spec
        assert item["spec"] == item["spec"] | source


def test_settings_reach_the_objects_that_need_them(rendered):
    (service,), (ingress,) = of(rendered["nfs"], "Service"), of(rendered["cephfs"], "Ingress")
    (certificate,) = of(rendered["cephfs"], "Certificate")
    assert (service["spec"]["type"], service["spec"]["ports"][0]["nodePort"]) == ("NodePort", 31999)
    tls = {"hosts": certificate["spec"]["dnsNames"], "secretName": certificate["spec"]["secretName"]}
    assert (
        ingress["spec"]["tls"]
        == [tls]
        == [{"hosts": ["train.example.org"], "secretName": "paddle-proxy-tls"}]
    )
    for policy in of(rendered["hostpath"], "NetworkPolicy"):
        assert policy["spec"]["egress"][0]["ports"] == [{"port": 16443}, {"port": 443}]


def test_budgets_and_network_policies_select_their_servers_pods(rendered):
    objects = rendered["hostpath"]
    for deployment in of(objects, "Deployment"):
        own = [
            item
            for item in objects
            if item["metadata"].get("namespace") == deployment["metadata"]["namespace"]
        ]
        (budget,), (policy,) = of(own, "PodDisruptionBudget"), of(own, "NetworkPolicy")
        assert budget["spec"]["selector"] == policy["spec"]["podSelector"] == deployment["spec"]["selector"]
        ports = deployment["spec"]["template"]["spec"]["containers"][0]["ports"]
        assert [rule["ports"][0]["port"] for rule in policy["spec"]["ingress"]] == [
            item["name"] for item in ports
        ]


def test_every_variable_is_read_by_a_server(rendered):
    read = set()
    for command in (proxy.serve, controller.main):
        prefix = click.Context(command, **command.context_settings).auto_envvar_prefix
        read |= {f"{prefix}_{item.name.upper()}" for item in command.params}
    text = (manifests.shipped_folder() / "site" / "settings.env").read_text() + json.dumps(
        of(rendered["hostpath"], "Deployment")
    )
    assert set(re.findall(r"PADDLE_[A-Z_]+", text)) <= read


def test_the_shipped_tag_is_this_release(rendered):
    for item in of(rendered["hostpath"], "Deployment"):
        assert item["spec"]["template"]["spec"]["containers"][0]["image"].endswith(f":{__version__}")


def test_the_sandbox_installs_no_server(cluster):
    assert cluster.kubectl("get", "deployments,services", "-npaddle-system", "-oname").stdout == ""


def test_the_wheel_holds_all_of_k8s_and_the_images_context_every_package(tmp_path):
    config, folder = configparser.ConfigParser(), manifests.shipped_folder()
    config.read(REPOSITORY / "setup.cfg")
    patterns = config["options.package_data"]["paddle_k8s"].split(", ")
    files = {item for item in folder.rglob("*") if item.is_file() and item.suffix not in (".py", ".pyc")}
    assert files == {file for pattern in patterns for file in folder.glob(pattern)}
    image_builder.copy_context(tmp_path)
    for line in config["options"]["package_dir"].strip().splitlines():
        assert (tmp_path / line.split(" = ")[1] / "__init__.py").exists(), f".dockerignore hides {line}"
