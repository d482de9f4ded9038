"""Requirements and other homes in the console."""

import json

import pytest

from tests.support import policies

pytestmark = pytest.mark.heavy


def test_the_form_marks_each_fault_and_the_page_shows_both_fields(surfer, user, admin):
    fields = {
        "do": "submit",
        "command": "true",
        "name": "both",
        "requirements": "r.txt",
        "mounts": "alice, bob",
    }
    assert "Ask your admin" in surfer.post("submit", **fields).content("mounts-about")
    with policies.limited(admin, json.dumps({"format": 1, "default": {"job": {"mounts": ["alice", "bob"]}}})):
        assert "no such file" in surfer.post("submit", **fields).content("requirements-about")
        (user.sandbox.folder.storage / "home" / user.name / "r.txt").touch()
        page = surfer.post("submit", **fields)
    assert "r.txt" in page.text and "alice, bob, read-only" in page.text
