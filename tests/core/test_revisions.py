"""Revisions of the policy: what is written is read back, and what anyone else wrote is not trusted."""

import json

import pytest

from paddle_core import revisions
from paddle_core.revisions import Change

FILES = {"policy.csv": "# Zoë\n", "limits.yaml": "format: 1\n", "tests.yaml": "[]\n"}


CHANGE = Change("admin", 7, "a note", "dave")


def revision(name):
    return revisions.to_config_map({"name": name}, FILES, CHANGE)


def test_history_is_in_order_of_number_and_holds_only_revisions():
    others = [
        "paddle-policy",
        "paddle-policy-0",
        "paddle-policy-09",
        "paddle-policy-x",
        "kube-root-ca.crt",
        "3",
    ]
    found = revisions.history(map(revision, ["paddle-policy-10", *others, "paddle-policy-9"]))
    assert [(one.name, one.files, one.change) for one in found] == [
        ("paddle-policy-9", FILES, CHANGE),
        ("paddle-policy-10", FILES, CHANGE),
    ]


def test_writing_a_config_map_keeps_its_version_and_other_annotations():
    written = revisions.to_config_map({"resourceVersion": "4", "annotations": {"a": "b"}}, FILES, CHANGE)
    assert (written["metadata"]["resourceVersion"], written["metadata"]["annotations"]["a"]) == ("4", "b")


@pytest.mark.parametrize("data", [{}, FILES | {"policy.csv": ""}, FILES | {"limits.yaml": "format: 1"}])
def test_files_edited_in_the_cluster_are_not_credited_to_the_last_author(data):
    assert revisions.change_of(revision("paddle-policy") | {"data": data}) is None


@pytest.mark.parametrize(
    "damage",
    [
        *["", "[]", "null", "{}", pytest.param("[" * 100_000, id="deep")],
        *[{"format": 2}, {"time": float("inf")}, {"time": 10**30}, {"author": None}, {"note": "\x1b[2J"}],
    ],
)
def test_a_damaged_change_is_no_revision(damage):
    stored = revision("paddle-policy-1")
    annotations = stored["metadata"]["annotations"]
    key = "paddlepaddle.org/change"
    text = annotations[key]
    annotations[key] = damage if isinstance(damage, str) else json.dumps(json.loads(text) | damage)
    assert revisions.history([stored]) == []


def test_the_newest_revision_that_can_be_loaded_is_in_force():
    history = revisions.history(revision(f"paddle-policy-{number}") for number in (1, 2, 3))
    assert (
        revisions.load_newest_usable(history, lambda one: one.name if one.number < 3 else None)
        == "paddle-policy-2"
    )
    assert revisions.load_newest_usable(history, lambda _: None) is None
