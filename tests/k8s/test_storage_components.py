"""The components for EFS, Rook, any CSI driver and an existing claim, with mount options."""

import re
from pathlib import Path

import pytest

from paddle_controller.base.volumes import Volume
from tests.support import rendered_sites, site_settings

pytestmark = pytest.mark.heavy

PAGE = (Path(__file__).parents[2] / "docs" / "volumes.md").read_text()
DOCUMENTED_DRIVERS = re.findall(r"CSI_DRIVER=(.*)\nCSI_PARAMETERS=(.*)", PAGE)


@pytest.fixture
def render(cluster, tmp_path):
    def accepted_objects(*components, **settings):
        objects = rendered_sites.render(cluster, site_settings.site(tmp_path, components, **settings))
        rendered_sites.assert_accepted(cluster, objects)
        return objects

    return accepted_objects


def volume_of(objects, deployment="paddle-controller"):
    variables = rendered_sites.environment(objects, deployment)
    options = variables.get("PADDLE_MOUNT_OPTION", "").split()
    return Volume.read(variables["PADDLE_VOLUME"]).with_mount_options(options)


@pytest.mark.parametrize(
    ("component", "driver"),
    [
        ("efs", "efs.csi.aws.com"),
        ("cephfs", "storage.cephfs.csi.ceph.com"),
        ("nfs", None),
    ],
)
def test_the_servers_and_the_tenants_get_the_same_source_and_mount_options(render, component, driver):
    objects = render(
        component,
        PADDLE_MOUNT_OPTION="hard,noatime",
        CEPH_DRIVER="storage.cephfs.csi.ceph.com",
        EFS_FILE_SYSTEM_ID="fs-1234abcd",
        EFS_ACCESS_POINT_ID="fsap-5678abcd",
    )
    for name in ("paddle-system-storage", "paddle-controller-storage"):
        spec = rendered_sites.find(objects, "PersistentVolume", name)["spec"]
        expected = volume_of(objects).locate("", name, read_only=False).spec
        assert spec.pop("mountOptions") == [",".join(expected.pop("mountOptions"))] == ["hard,noatime"]
        assert spec == spec | expected
        assert spec.get("csi", {}).get("driver") == driver


def test_a_site_from_the_first_release_still_renders_cephfs(cluster, tmp_path):
    folder = site_settings.site(tmp_path, ["cephfs"])
    file = folder / "site" / "settings.env"
    file.write_text(re.sub(r"(?m)^(CEPH_DRIVER|EFS_|CSI_|CLAIM_|LOAD_BALANCER_).*", "", file.read_text()))
    objects = rendered_sites.render(cluster, folder)
    stored = rendered_sites.find(objects, "PersistentVolume", "paddle-system-storage")["spec"]["csi"]
    assert stored == volume_of(objects).locate("", "paddle-system-storage", read_only=False).spec["csi"]
    assert stored["driver"] == "cephfs.csi.ceph.com"


@pytest.mark.parametrize("example", [0, 1])
def test_the_documented_drivers_reach_the_controller_and_the_maker_of_the_servers_volumes(render, example):
    driver, parameters = DOCUMENTED_DRIVERS[example]
    objects = render("csi", CSI_DRIVER=driver, CSI_PARAMETERS=parameters, STORAGE_PATH="/ml")
    assert volume_of(objects) == volume_of(objects, "paddle-server-volumes")
    assert volume_of(objects) == Volume.read(f"csi://{driver}/ml?{parameters}")
    assert "PersistentVolume" not in {item["kind"] for item in objects}
    for server in ("paddle-proxy", "paddle-controller"):
        mount = rendered_sites.container(objects, server)["volumeMounts"][0]
        sub_path = rendered_sites.expand(mount["subPathExpr"], rendered_sites.environment(objects, server))
        assert (mount["mountPath"], sub_path) == ("/storage", "./ml")


def test_the_maker_of_the_servers_volumes_has_the_servers_image_and_reaches_only_the_api_server(render):
    objects = render("claim", API_SERVER_PORT=16443)
    images = {
        rendered_sites.container(objects, name)["image"] for name in ("paddle-proxy", "paddle-server-volumes")
    }
    assert len(images) == 1
    policy = rendered_sites.find(objects, "NetworkPolicy", "paddle-server-volumes")["spec"]
    deployment = rendered_sites.find(objects, "Deployment", "paddle-server-volumes")["spec"]
    assert policy["podSelector"] == deployment["selector"]
    assert policy["egress"] == [{"ports": [{"port": 16443}, {"port": 443}]}]
