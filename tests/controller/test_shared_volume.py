"""The three kinds of shared volume, and homes on it."""

import pytest

from paddle_controller import shared_volume
from paddle_controller.shared_volume import Volume
from paddle_controller.tenants import home_folders
from paddle_core.accounts import Account
from tests.controller.jobs.runs import FOREVER, submit
from tests.support.waiting import eventually

AL = Account("al", "first", "user", 0)


@pytest.mark.parametrize(
    ("url", "root_of"),
    [
        ("hostpath:///srv/a%20b", lambda spec: spec["hostPath"]["path"]),
        ("nfs://files.example/srv/a%20b/", lambda spec: spec["nfs"]["path"]),
        (
            "cephfs://id/srv/a%20b?fs=f&secret=ceph/key",
            lambda spec: spec["csi"]["volumeAttributes"]["rootPath"],
        ),
    ],
)
def test_the_api_server_takes_each_kind_rooted_at_the_home_and_the_public_folder(cluster, url, root_of):
    found = []
    for volume, claim in shared_volume.pairs(AL, "12345678", Volume.read(url)):
        claim["metadata"]["namespace"] = "default"
        for path, body in (
            ("namespaces/default/persistentvolumeclaims", claim),
            ("persistentvolumes", volume),
        ):
            response = cluster.request("POST", f"/api/v1/{path}?dryRun=All&fieldValidation=Strict", body)
            assert response.status == 201, response.body
        spec = response.json["spec"]
        found.append((root_of(spec), *spec["accessModes"], spec["persistentVolumeReclaimPolicy"]))
    assert found == [
        ("/srv/a b/home/al", "ReadWriteMany", "Retain"),
        ("/srv/a b/public", "ReadOnlyMany", "Retain"),
    ]


@pytest.mark.parametrize(
    "url",
    [
        "/srv", "s3://b/x", "hostpath:///", "hostpath://srv/x", "hostpath:///a/../b", "hostpath:///a#b",
        "hostpath:///a?b", "nfs:///x", "nfs://s:2049/x", "nfs://me@s/x", "cephfs://id/x?fs=f",
        "cephfs://id/x?fs=f&secret=key", "cephfs://id/x?fs=f&secret=/key",
    ],
)  # fmt: skip
def test_a_volume_that_would_be_misread_is_refused(url):
    with pytest.raises(ValueError, match="must be hostpath"):
        Volume.read(url)


def test_a_new_account_never_inherits_the_home_of_an_earlier_one(tmp_path):
    home_folders.make(tmp_path, AL)
    (tmp_path / "home/al/data").touch()
    home_folders.make(tmp_path, AL)
    assert (tmp_path / "home/al/data").exists()
    home_folders.make(tmp_path, Account("al", "second", "user", 0))
    home_folders.archive(tmp_path, AL)
    assert list((tmp_path / "home/al").iterdir()) == []
    assert len(list(tmp_path.glob("archive/al-*-first/data"))) == 1


@pytest.mark.heavy
def test_removing_a_user_stops_their_job_and_archives_their_home(farm):
    user, storage = farm.new_user("leaving"), farm.sandbox.folder.storage
    submit(user, "left", f"echo kept >data; {FOREVER}").begins()
    assert farm.admin.request("DELETE", f"/paddle/v1/users/{user.name}").status < 300
    (data,) = eventually(lambda: list(storage.glob(f"archive/{user.name}-*/data")), 60)
    assert data.read_text() == "kept\n"
    assert not (storage / "home" / user.name).exists()
    assert farm.cluster.request("GET", f"/api/v1/namespaces/{user.name}").status == 404
