"""Another tenant's home, on each kind of volume."""

import pytest

from paddle_controller.base import mounts
from paddle_controller.tenants import tenant_manifests
from paddle_core import names
from paddle_core.accounts import Account
from tests.controller.base.test_volumes import CEPHFS, EFS, LUSTRE, NFS_DRIVER, settings_for

BY_PATH = "csi://d/srv?handle=server:{path}"


def plan(url, *owners):
    return mounts.plan(mounts.list_mounts(settings_for(url), "al", owners), "-al")


@pytest.mark.parametrize("url", ["hostpath:///srv", "nfs://s/srv", CEPHFS, EFS, LUSTRE, NFS_DRIVER, BY_PATH])
def test_the_home_alone_is_mounted_read_only_at_its_usual_path(url):
    planned = plan(url, "vision")
    mount = planned.volume_mounts[-1]
    assert (mount["mountPath"], mount["readOnly"]) == ("/pfs/dc/home/vision", True)
    (claim,) = (each["persistentVolumeClaim"] for each in planned.volumes if each["name"] == mount["name"])
    if url == LUSTRE:
        assert (claim["claimName"], mount["subPath"]) == (names.HOME_CLAIM, "ml/home/vision")
    else:
        assert claim["readOnly"] and "/home/vision" in str(planned.sources[claim["claimName"]])


@pytest.mark.parametrize(
    ("url", "read_only"), [(CEPHFS, True), (NFS_DRIVER, True), (EFS, None), (BY_PATH, None)]
)
def test_a_source_is_read_only_unless_its_handle_is_the_one_that_the_owner_writes_through(url, read_only):
    *_, source = plan(url, "vision").sources.values()
    own = mounts.plan(mounts.list_mounts(settings_for(url), "vision"), "-vision").sources[names.HOME_CLAIM]
    assert source["csi"].get("readOnly") is read_only
    assert (source["csi"]["volumeHandle"] == own["csi"]["volumeHandle"]) is not bool(read_only)


def test_a_job_that_names_its_own_home_can_still_write_there():
    assert plan("hostpath:///srv", "al") == plan("hostpath:///srv")


def test_the_longest_names_give_valid_and_distinct_volumes():
    owners = ["a" * 62 + last for last in "bc"]
    volumes = [volume["name"] for volume in plan("hostpath:///srv", *owners).volumes]
    assert len(set(volumes)) == 4 and all(map(names.is_dns_label, volumes))
    account = Account("b" * 63, "first", "user", 0)
    pairs = tenant_manifests.build_volumes_and_claims(account, "12345678", settings_for(EFS), owners)
    assert len(pairs) == 4 and all(len(volume["metadata"]["name"]) <= 253 for volume, _ in pairs)
