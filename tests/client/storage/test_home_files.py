"""What other commands use of the storage."""

import os

import pytest

from paddlectl import settings
from paddlectl.errors import Refused
from paddlectl.http_client import Connection
from paddlectl.storage import copier, home_files
from paddlectl.storage.copy_report import CopyReport
from paddlectl.storage.local_side import Local


def test_a_tree_is_uploaded_listed_read_counted_and_removed(new_user, tmp_path):
    user = new_user()
    home = Connection(settings.load(user.kubeconfig)), user.name
    large = os.urandom(5 * 2**20)
    for name, data in {"train.py": b"print()", "data/large": large, "cache/x": b"x", "a.pyc": b"x"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    ignored = {("cache", True), ("a.pyc", False)}

    source = Local(tmp_path)
    items = copier.plan(
        source, (), source.find(()), source, (), CopyReport(), lambda *asked: asked in ignored
    )
    home_files.upload(*home, source, items, "jobs/a")

    listed = [(entry.name, entry.is_dir, entry.size) for entry in home_files.listing(*home, "jobs/a")]
    assert listed == [("data", True, 0), ("train.py", False, 7)]
    assert b"".join(home_files.read(*home, "jobs/a/data/large")) == large
    assert home_files.usage(*home) == home_files.Usage(len(large) + 7, 2**40)
    home_files.remove(*home, "jobs/a")
    for call in (home_files.listing, home_files.remove, lambda *arguments: list(home_files.read(*arguments))):
        with pytest.raises(Refused) as caught:
            call(*home, "jobs/a")
        assert caught.value.code == 404
