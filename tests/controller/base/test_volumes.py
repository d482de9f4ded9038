"""The URL of a volume, and the PersistentVolumes and mounts that come of it."""

import dataclasses
from pathlib import Path

import pytest
from click.testing import CliRunner

from paddle_controller import cli
from paddle_controller.base import mounts
from paddle_controller.base.settings import Settings
from paddle_controller.base.volumes import Volume
from paddle_controller.tenants import tenant_manifests, tenant_resources
from paddle_core.accounts import Account

EFS = "efs://fs-0123abcd/?access-point=fsap-4567cdef"
LUSTRE = "csi://fsx.csi.aws.com/ml?handle=fs-1&attribute.dnsname=lustre.example&attribute.mountname=abc"
NFS_DRIVER = "csi://nfs.csi.k8s.io/srv?handle={name}&attribute.server=files.example&attribute.share={path}"
CEPHFS = "cephfs://id/srv/a%20b?fs=f&secret=ceph/key"


def settings_for(url, *options):
    return Settings("dc", Path("/pfs"), Volume.read(url).with_mount_options(options), 10000, (), (), 60, 300)


def tenant_volumes(url, *options):
    account = Account("al", "first", "user", 0)
    return tenant_manifests.build_volumes_and_claims(account, "12345678", settings_for(url, *options))


def sources(url, field):
    return [volume["spec"][field] for volume, _ in tenant_volumes(url)]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("/srv", "must start with"), ("s3://b/x", "must start with"), ("hostpath:///", "node's root"),
        ("hostpath://srv/x", "after //"), ("hostpath:///a/../b", "without"), ("hostpath:///a#b", "%23"),
        ("hostpath:///a?b", '"b" is unknown'), ("nfs:///x", "after //"), ("nfs://s:2049/x", "after //"),
        ("nfs://me@s/x", "after //"), ("cephfs://id/x?fs=f", '"secret" is missing'),
        ("cephfs://id/x?fs=f&secret=key", '"secret" is not'), ("cephfs://id/x?fs=f&secret=/key", '"secret"'),
        (f"{CEPHFS}&driver=$(UNSET)", '"driver" is not'), ("efs://files/", "after //"),
        ("efs://fs-0123abcd/?access-point=", '"access-point" is not'), ("efs://fs-0123abcd/a:b", "colon"),
        ("csi://d/", '"handle" is missing'), ("csi://d/?handle=a&handle=b", "twice"),
        ("csi://d/?handle=a&server=b", '"server" is unknown'), ("csi://d/%2E%2E?handle=a", "without"),
        ("csi://d/?handle=a&attribute.share={path}", "must hold {name}"),
        ("csi://d/?handle=a&stage-secret=key", '"stage-secret" is not'),
        ("claim://data", "claim's name"), ("claim:///data", "after //"), ("claim://a/b/../c", "without"),
    ],
)  # fmt: skip
def test_a_volume_that_would_be_misread_is_refused_with_the_cause(url, cause):
    with pytest.raises(ValueError) as refusal:
        Volume.read(url)
    assert cause in str(refusal.value)


def test_a_host_path_refuses_mount_options():
    arguments = ["--storage-dir=.", "--volume=hostpath:///srv", "--mount-option=noatime"]
    result = CliRunner().invoke(cli.main, arguments)
    assert result.exit_code == 2
    assert "--mount-option: a host path takes no mount options" in result.output


def test_the_first_releases_volumes_keep_their_sources_which_cannot_change():
    assert sources("hostpath:///srv/a%20b", "hostPath") == [
        {"path": "/srv/a b/home/al", "type": "Directory"},
        {"path": "/srv/a b/public", "type": "Directory"},
    ]
    assert sources("nfs://[2001:db8::1]/srv/", "nfs") == [
        {"server": "2001:db8::1", "path": "/srv/home/al"},
        {"server": "2001:db8::1", "path": "/srv/public", "readOnly": True},
    ]
    attributes = {"clusterID": "id", "fsName": "f", "staticVolume": "true"}
    common = {"driver": "cephfs.csi.ceph.com", "nodeStageSecretRef": {"namespace": "ceph", "name": "key"}}
    assert sources(CEPHFS, "csi") == [
        common
        | {
            "volumeHandle": "paddle-home-al-12345678",
            "volumeAttributes": attributes | {"rootPath": "/srv/a b/home/al"},
        },
        common
        | {
            "volumeHandle": "paddle-public-al-12345678",
            "volumeAttributes": attributes | {"rootPath": "/srv/a b/public"},
            "readOnly": True,
        },
    ]
    for url in ("hostpath:///srv", "nfs://files/srv", CEPHFS):
        assert sources(url, "accessModes") == [["ReadWriteMany"], ["ReadOnlyMany"]]


def test_rooks_driver_can_be_named():
    drivers = [item["driver"] for item in sources(f"{CEPHFS}&driver=rook-ceph.cephfs.csi.ceph.com", "csi")]
    assert drivers == ["rook-ceph.cephfs.csi.ceph.com"] * 2


def test_efs_roots_each_volume_below_one_access_point_in_a_mode_that_its_driver_takes():
    assert sources(EFS, "csi") == [
        {"driver": "efs.csi.aws.com", "volumeHandle": "fs-0123abcd:/home/al:fsap-4567cdef"},
        {"driver": "efs.csi.aws.com", "volumeHandle": "fs-0123abcd:/public:fsap-4567cdef", "readOnly": True},
    ]
    assert sources(EFS, "accessModes") == [["ReadWriteMany"]] * 2
    assert sources("efs://fs-0123abcd/ml", "csi")[0]["volumeHandle"] == "fs-0123abcd:/ml/home/al"


def test_a_driver_that_can_name_a_folder_gets_a_volume_for_each():
    found = sources(f"{NFS_DRIVER}&publish-secret=nfs/key", "csi")
    assert [(item["volumeHandle"], item["volumeAttributes"]["share"]) for item in found] == [
        ("paddle-home-al-12345678", "/srv/home/al"),
        ("paddle-public-al-12345678", "/srv/public"),
    ]
    assert found[0]["nodePublishSecretRef"] == {"namespace": "nfs", "name": "key"}
    plan = mounts.plan(mounts.list_mounts(settings_for(NFS_DRIVER), "al"))
    assert plan.volume_mounts == [
        {"name": "home", "mountPath": "/pfs/dc/home/al"},
        {"name": "public", "mountPath": "/pfs/dc/public", "readOnly": True},
    ]


def test_any_other_driver_gets_one_volume_with_a_sub_path_for_each_folder():
    plan = mounts.plan(mounts.list_mounts(settings_for(LUSTRE), "al"))
    assert plan.volumes == [{"name": "home", "persistentVolumeClaim": {"claimName": "paddle-home"}}]
    assert plan.volume_mounts == [
        {"name": "home", "mountPath": "/pfs/dc/home/al", "subPath": "ml/home/al"},
        {"name": "home", "mountPath": "/pfs/dc/public", "subPath": "ml/public", "readOnly": True},
    ]
    attributes = {"dnsname": "lustre.example", "mountname": "abc"}
    assert sources(LUSTRE, "csi") == [
        {"driver": "fsx.csi.aws.com", "volumeHandle": "fs-1", "volumeAttributes": attributes}
    ]


def test_one_handle_is_not_taken_for_two_sources():
    home, public = mounts.list_mounts(settings_for(LUSTRE), "al")
    other = dataclasses.replace(public, volume=Volume.read(LUSTRE.replace("abc", "xyz")))
    with pytest.raises(ValueError, match="one handle, but different attributes"):
        mounts.plan([home, other])


def test_mount_options_are_split_at_commas_outside_quotes():
    volume = Volume.read("nfs://s/x").with_mount_options(["hard,nconnect=8", 'context="a:c1,c2"', "hard"])
    assert volume.mount_options == ("hard", "nconnect=8", 'context="a:c1,c2"')


def test_a_volume_is_written_again_when_its_last_mount_option_goes():
    (before, _), (after, _) = tenant_volumes("nfs://s/x", "soft")[0], tenant_volumes("nfs://s/x")[0]
    assert tenant_resources.is_up_to_date(before, before)
    assert not tenant_resources.is_up_to_date(after, before)


@pytest.mark.parametrize(
    "url", ["hostpath:///srv", "nfs://files.example/srv", CEPHFS, EFS, LUSTRE, NFS_DRIVER]
)
@pytest.mark.heavy
def test_the_api_server_takes_each_kind_and_none_deletes_files(cluster, url):
    options = [] if url.startswith("hostpath") else ["noatime"]
    for volume, claim in tenant_volumes(url, *options):
        claim["metadata"]["namespace"] = "default"
        for path, body in (
            ("namespaces/default/persistentvolumeclaims", claim),
            ("persistentvolumes", volume),
        ):
            response = cluster.request("POST", f"/api/v1/{path}?dryRun=All&fieldValidation=Strict", body)
            assert response.status == 201, response.body
        spec = response.json["spec"]
        assert (spec["persistentVolumeReclaimPolicy"], spec.get("mountOptions", [])) == ("Retain", options)
        assert spec["accessModes"] == claim["spec"]["accessModes"]
