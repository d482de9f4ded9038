"""Making and archiving homes."""

import pytest

from paddle_controller.tenants import home_folders
from paddle_core.accounts import Account
from tests.controller.jobs.cluster_jobs import FOREVER, submit
from tests.support.waiting import eventually

AL = Account("al", "first", "user", 0)


def test_a_new_account_never_inherits_the_home_of_an_earlier_one(tmp_path):
    home_folders.make(tmp_path, AL)
    (tmp_path / "home/al/data").touch()
    home_folders.make(tmp_path, AL)
    assert (tmp_path / "home/al/data").exists()
    home_folders.make(tmp_path, Account("al", "second", "user", 0))
    home_folders.archive(tmp_path, AL)
    assert list((tmp_path / "home/al").iterdir()) == []
    assert len(list(tmp_path.glob("archive/al-*-first/data"))) == 1


def test_an_empty_home_leaves_no_archive(tmp_path):
    home_folders.make(tmp_path, AL)
    home_folders.archive(tmp_path, AL)
    assert list(tmp_path.glob("*/al*")) == []


@pytest.mark.heavy
def test_removing_a_user_stops_their_job_and_archives_their_home(farm):
    user, storage = farm.new_user("leaving"), farm.sandbox.folder.storage
    submit(user, "left", f"echo kept >data; {FOREVER}").begins()
    assert farm.admin.request("DELETE", f"/paddle/v1/users/{user.name}").status < 300
    (data,) = eventually(lambda: list(storage.glob(f"archive/{user.name}-*/data")), 60)
    assert data.read_text() == "kept\n"
    assert not (storage / "home" / user.name).exists()
    assert farm.cluster.request("GET", f"/api/v1/namespaces/{user.name}").status == 404
