"""What other commands use of the storage."""

import os

import pytest

from paddlectl import settings
from paddlectl.connecting import Connection
from paddlectl.errors import Refused
from paddlectl.storage import api, copying
from paddlectl.storage.locals import Local
from paddlectl.storage.reporting import Tally


def test_a_tree_is_uploaded_listed_read_counted_and_removed(new_user, tmp_path):
    user = new_user()
    home = Connection(settings.load(user.kubeconfig)), user.name
    large = os.urandom(5 * 2**20)
    for name, data in {"train.py": b"print()", "data/large": large, "cache/x": b"x", "a.pyc": b"x"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    ignored = {("cache", True), ("a.pyc", False)}

    source = Local(tmp_path)
    items = copying.plan(source, (), source.find(()), source, (), Tally(), lambda *asked: asked in ignored)
    api.upload(*home, source, items, "jobs/a")

    listed = [(entry.name, entry.is_dir, entry.size) for entry in api.listing(*home, "jobs/a")]
    assert listed == [("data", True, 0), ("train.py", False, 7)]
    assert b"".join(api.read(*home, "jobs/a/data/large")) == large
    assert api.usage(*home) == api.Usage(len(large) + 7, 2**40)
    api.remove(*home, "jobs/a")
    for call in (api.listing, api.remove, lambda *arguments: list(api.read(*arguments))):
        with pytest.raises(Refused) as caught:
            call(*home, "jobs/a")
        assert caught.value.code == 404
