"""What the doctor makes of CSI drivers and of a failed upload."""

from types import SimpleNamespace

import pytest

from paddlecloud.errors import Refused
from paddlecloud.storage.copier import SMALL_FILE_BYTES
from paddlecloud.storage.remote_side import StorageUsage
from paddlectl.cluster import storage_checks

ROOK = "rook-ceph.cephfs.csi.ceph.com"


def test_only_the_drivers_of_our_own_volumes_count():
    def volume(driver, namespace, **labels):
        return {
            "metadata": {"labels": labels},
            "spec": {"csi": {"driver": driver}, "claimRef": {"namespace": namespace}},
        }

    volumes = [
        volume("servers", "paddle-system"),
        volume("dataset", "carol", **{"paddlepaddle.org/tenant": "user"}),
        volume("foreign", "shop"),
        {"metadata": {}, "spec": {"nfs": {}, "claimRef": {"namespace": "paddle-system"}}},
    ]
    assert storage_checks.named_drivers(volumes) == {"servers", "dataset"}


@pytest.mark.parametrize(
    ("driver", "nodes", "status", "words"),
    [
        (ROOK, ["cpu"], "ok", ROOK),
        (ROOK, ["cpu", "gpu"], "warn", "does not run on gpu"),
        ("cephfs.csi.ceph.com", ["cpu"], "fail", f"they have {ROOK}"),
    ],
)
def test_a_driver_must_have_registered_on_the_nodes(driver, nodes, status, words):
    csi_nodes = [
        {"metadata": {"name": "cpu"}, "spec": {"drivers": [{"name": ROOK}]}},
        {"metadata": {"name": "gpu"}, "spec": {"drivers": None}},
    ]
    (found,) = storage_checks.judge_drivers([driver], csi_nodes, nodes)
    assert found.status == status and words in found.message


@pytest.mark.parametrize(
    ("used", "status", "fix"), [(0, "fail", "project quotas"), (2**30, "warn", "quota.storage")]
)
def test_a_large_upload_that_fails_is_reported_unless_the_home_is_full(used, status, fix):
    def upload(file, _):
        if file.stat().st_size > SMALL_FILE_BYTES:
            raise Refused("the storage failed", 500)

    files = SimpleNamespace(upload=upload, usage=lambda: StorageUsage(used, 2**30))
    found = storage_checks.try_uploads(files, "folder")
    assert found.status == status and fix in found.fix
