"""CephFS as the shared volume. It is mounted twice, and each of two proxies has a mount of its own."""

import errno
import hashlib
import json
import os
from contextlib import closing

import pytest

from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox
from paddlecloud.storage import chunked_upload
from tests.real import cephfs
from tests.support.node_sandboxes import user_maker
from tests.support.people import Person
from tests.support.storage import BYTES, MIB, contents, home, plant, replica, route, via
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)

LARGE = os.urandom(12 * MIB)
# Small files travel in a batch, and a large one in pieces.
TREE = {"small": b"small", "empty": b"", "inner/large": LARGE}


@pytest.fixture(scope="module")
def second_mount(tmp_path_factory):
    return tmp_path_factory.mktemp("second")


@pytest.fixture(scope="module")
def sandbox(second_mount, kubernetes_version, tmp_path_factory):
    made = Sandbox(
        tmp_path_factory.mktemp("sandbox"), nodes=NodeSettings(count=0), kubernetes=kubernetes_version
    )
    made.folder.claim()
    with (
        cephfs.running(tmp_path_factory.mktemp("ceph")) as ceph,
        ceph.mounted(made.folder.storage),
        ceph.mounted(second_mount),
        made,
    ):
        assert made.folder.storage.stat().st_dev != second_mount.stat().st_dev
        yield made


@pytest.fixture(scope="module")
def admin(sandbox):
    return Person.of(sandbox, "admin")


@pytest.fixture(scope="module")
def new_user(admin, tmp_path_factory):
    return user_maker(admin, tmp_path_factory.mktemp("people"))


@pytest.fixture(scope="module")
def second_proxy(sandbox, second_mount):
    with replica(sandbox, f"--storage-dir={second_mount}") as port:
        yield port


@pytest.fixture(params=["plain", "quota"])
def here(request, new_user):
    """A user of the first proxy, whose home may have a CephFS quota."""
    user = new_user()
    eventually(home(user).is_dir, 60)
    if request.param == "quota":
        set_quota(home(user), 200 * MIB)
    return user


@pytest.fixture
def there(here, second_proxy):
    """The same user, at the second proxy."""
    user = via(here, second_proxy)
    eventually(lambda: user.paddlectl("ls"), 60)
    return user


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(chunked_upload, "PIECE_BYTES", 5 * MIB)


def set_quota(folder, size):
    """Returns once CephFS refuses to rename a file into the folder, as it does across any quota's edge."""
    os.setxattr(folder, "ceph.quota.max_bytes", str(size).encode())
    outside = folder.with_name(f"outside-{folder.name}")

    def refused():
        outside.touch()
        try:
            outside.rename(folder / "inside").unlink()
        except OSError as error:
            return error.errno == errno.EXDEV
        return False

    eventually(refused, 60)
    outside.unlink()


def names(user, *path):
    return sorted(entry["name"] for entry in json.loads(user.paddlectl("ls", *path, "-o", "json").stdout))


def test_what_one_proxy_stores_the_other_serves(here, there, tmp_path):
    here.paddlectl("cp", "-r", plant(tmp_path / "tree", TREE), "pfs:")
    there.paddlectl("cp", "-r", "pfs:tree", tmp_path / "back")
    assert contents(tmp_path / "back") == TREE

    changed = TREE | {"small": b"longer than it was", "inner/large": LARGE[::-1]}
    there.paddlectl("cp", "-r", plant(tmp_path / "tree", changed), "pfs:")
    here.paddlectl("cp", "-r", "pfs:tree", tmp_path / "again")
    assert contents(tmp_path / "again") == changed
    assert contents(home(here)) == {f"tree/{name}": data for name, data in changed.items()}


def test_a_copy_a_move_and_a_removal_at_one_proxy_show_at_the_other(here, there):
    plant(home(here) / "tree", TREE)

    there.paddlectl("cp", "-r", "pfs:tree", "pfs:copy")
    here.paddlectl("mv", "pfs:copy", "pfs:moved")
    assert names(there) == ["moved", "tree"]
    there.paddlectl("rm", "-r", "tree")

    assert names(here) == ["moved"]
    assert contents(home(here) / "moved") == TREE


def test_a_folder_is_copied_whole_as_a_jobs_workspace_is(here, there):
    plant(home(here) / "tree", TREE)

    response = there.request("POST", route(there, "/copy"), {"path": "tree", "to": "copy"})

    assert response.status == 200, response.body
    assert contents(home(here) / "copy") == TREE
    assert names(here) == ["copy", "tree"]


def test_a_file_moves_from_a_home_to_the_public_folder(here, admin, second_proxy):
    plant(home(here), {"large": LARGE})
    public = f"/pfs/main/public/{here.name}"

    via(admin, second_proxy).paddlectl("mv", f"/pfs/main/home/{here.namespace}/large", public)

    assert (here.sandbox.folder.storage / "public" / here.name).read_bytes() == LARGE
    assert names(here) == []


def test_an_upload_under_way_at_one_proxy_locks_the_other_out(here, there):
    query = {"path": "large", "size": len(LARGE)}
    version = json.loads(here.request("POST", route(here, "/upload", **query)).body)["version"]
    body, half = LARGE + hashlib.sha256(LARGE).digest(), len(LARGE) // 2
    headers = BYTES | {"Authorization": f"Bearer {here.token}", "Content-Length": str(len(body))}
    (draft,) = (here.sandbox.folder.storage / "uploads" / here.namespace).iterdir()

    with closing(here.connect()) as connection:
        target = route(here, "/upload", **query, offset=0, version=version)
        connection.request("PUT", target, body[:half], headers)
        eventually(lambda: draft.stat().st_size, 60)

        refused = there.request("POST", route(there, "/upload", **query))
        assert (refused.status, refused.json["reason"]) == (409, "Restart")

        connection.send(body[half:])
        assert connection.getresponse().status == 200

    assert (home(here) / "large").read_bytes() == LARGE
    assert there.request("POST", route(there, "/upload", **query)).status == 200


def test_an_upload_that_began_at_one_proxy_ends_at_the_other(here, there):
    query = {"path": "large", "size": len(LARGE)}
    version = json.loads(here.request("POST", route(here, "/upload", **query)).body)["version"]

    for user, start, end in ((there, 0, MIB), (here, MIB, 2 * MIB), (there, 2 * MIB, len(LARGE))):
        piece = LARGE[start:end]
        target = route(user, "/upload", **query, offset=start, version=version)
        response = user.request("PUT", target, piece + hashlib.sha256(piece).digest(), BYTES)
        assert response.status == 200, response.body
        version = response.json["version"]

    assert contents(home(here)) == {"large": LARGE}


def test_an_upload_past_the_cephfs_quota_fails_and_damages_nothing(new_user, tmp_path):
    user = new_user()
    eventually(home(user).is_dir, 60)
    set_quota(home(user), MIB)
    plant(home(user), {"kept": b"old"})

    refused = user.paddlectl("cp", plant(tmp_path, {"large": LARGE}) / "large", "pfs:kept", check=False)

    assert refused.returncode != 0 and "quota" in refused.stderr, refused.stderr
    assert contents(home(user)) == {"kept": b"old"}


def test_a_folder_moves_into_one_that_has_a_quota_of_its_own(here, there):
    plant(home(here), {"capped": None, **{f"tree/{name}": data for name, data in TREE.items()}})
    set_quota(home(here) / "capped", 100 * MIB)

    here.paddlectl("mv", "pfs:tree", "pfs:capped/")

    assert names(there) == ["capped"]
    assert contents(home(here) / "capped" / "tree") == TREE


def test_a_removed_accounts_home_moves_to_the_archive(here, admin):
    plant(home(here), TREE)

    assert admin.request("DELETE", f"/paddle/v1/users/{here.name}").status in (200, 202)

    eventually(lambda: not home(here).exists(), 120)
    (archived,) = (here.sandbox.folder.storage / "archive").glob(f"{here.name}*")
    assert contents(archived) == TREE
