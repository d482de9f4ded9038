"""Which datasets would show every tenant the others' files."""

from dataclasses import replace

import pytest

from paddle_controller.base.datasets import Dataset
from paddle_controller.base.volumes import Volume

CEPH = "cephfs://ceph/paddle?fs=one&secret=a/b&driver=cephfs.csi.ceph.com"
EFS = "efs://fs-01234567/?access-point=fsap-01234567"
NFS = "nfs://server/srv/paddle"
CSI = "csi://driver/paddle?handle=one&attribute.a=1"


def overlaps(shared, dataset):
    return Dataset("data", Volume.read(dataset)).overlaps_homes(Volume.read(shared))


@pytest.mark.parametrize(
    ("shared", "dataset"),
    [
        (CEPH, "cephfs://ceph/?fs=one&secret=a/b"),
        (CEPH, "cephfs://ceph/paddle/home/al?fs=one&secret=other/secret"),
        (EFS, "efs://fs-01234567/"),
        (EFS, EFS),
        (NFS, "nfs://SERVER/srv"),
        (NFS, f"{NFS}/uploads"),
        (NFS, f"{NFS}/usage"),
        (CSI, "csi://driver/?handle=one"),
    ],
)
def test_an_overlap_is_found_however_the_volume_is_spelt(shared, dataset):
    assert overlaps(shared, dataset)


@pytest.mark.parametrize(
    ("shared", "dataset"),
    [
        (CEPH, "cephfs://ceph/?fs=two&secret=a/b"),
        (EFS, "efs://fs-01234567/datasets"),
        (EFS, "efs://fs-01234567/?access-point=fsap-89abcdef"),
        (EFS, "efs://fs-89abcdef/"),
        (NFS, f"{NFS}/datasets"),
        (NFS, "nfs://other/srv"),
        (CSI, "csi://driver/?handle=two"),
    ],
)
def test_other_folders_and_file_systems_are_allowed(shared, dataset):
    assert not overlaps(shared, dataset)


@pytest.mark.parametrize(
    ("shared", "origin"),
    [
        (NFS, {"nfs": {"server": "server", "path": "/srv"}}),
        ("hostpath:///srv/paddle", {"hostPath": {"path": "/srv"}}),
        (CSI, {"csi": {"driver": "driver", "volumeHandle": "one"}}),
        (EFS, {"csi": {"driver": "efs.csi.aws.com", "volumeHandle": "fs-01234567"}}),
        (EFS, {"csi": {"driver": "efs.csi.aws.com", "volumeHandle": "fs-01234567::fsap-01234567"}}),
    ],
)
def test_a_claim_is_judged_by_the_volume_behind_it(shared, origin):
    whole, folder = (replace(Volume.read(f"claim://a/b/{path}"), origin=origin) for path in ("", "datasets"))
    assert Dataset("data", whole).overlaps_homes(Volume.read(shared))
    assert not Dataset("data", folder).overlaps_homes(Volume.read(shared))
