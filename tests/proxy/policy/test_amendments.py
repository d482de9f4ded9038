"""Editing limits.yaml keeps its comments, and the meaning of all that was not edited."""

import pytest

from paddle_core import documents, limits
from paddle_proxy.policy import amendments, policy_files

COMMENTED = """\
# Ask Ann before you edit this.
---
format: 1  # the only one

namespaces:  # by name
  # Bob is an intern.
  bob:  # until May
    job:
      images:
        - registry/*  # ours
    # Agreed with finance.
    quota:  # see the ticket
      # He trains large models.
      gpus: 4     # was 2
      # He runs sweeps.
      pods: 50    # at most

  # Eve leads the team.
  eve:
    quota: {gpus: 8}  # all of them
# The end.
"""


def read(text):
    return documents.read_yaml(text.encode())[0].value


@pytest.mark.parametrize(
    ("quota", "old", "new"),
    [
        ({"gpus": 4, "pods": 50}, "", ""),
        ({"gpus": 6, "pods": 50}, "gpus: 4", "gpus: 6"),
        ({"gpus": 4, "pods": 50, "memory": "1Gi"}, "# at most\n", "# at most\n      memory: 1Gi\n"),
        ({"pods": 50}, "      gpus: 4     # was 2\n", ""),
        ({"gpus": 4}, "      pods: 50    # at most\n", ""),
    ],
    ids=["same", "changed", "added", "first removed", "last removed"],
)
def test_an_edit_changes_only_its_own_line(quota, old, new):
    assert amendments.with_quota(COMMENTED, "bob", quota) == COMMENTED.replace(old, new)


def test_a_file_from_windows_keeps_its_comments():
    text = "\ufeff" + COMMENTED.replace("\n", "\r\n")
    assert amendments.with_quota(text, "eve", {"gpus": 9}) == COMMENTED.replace("gpus: 8", "gpus: 9")


def test_the_first_namespace_goes_after_the_shipped_text():
    edited = amendments.with_quota(limits.shipped_text(), "bob", {"gpus": 1})
    assert edited == limits.shipped_text() + "namespaces:\n  bob:\n    quota:\n      gpus: 1\n"


def test_a_removed_namespace_takes_only_the_comments_inside_it():
    inside = COMMENTED[COMMENTED.index("  bob:") : COMMENTED.index("\n  # Eve")]
    assert policy_files.without_namespace(COMMENTED, "bob") == COMMENTED.replace(inside, "")


def test_the_files_own_indentation_is_kept():
    text = "format: 1\nnamespaces:\n    bob:\n        job:\n            images:\n            - a\n"
    assert amendments.with_quota(text, "bob", {"gpus": 1}) == text + "        quota:\n            gpus: 1\n"


def test_comments_inside_brackets_move_to_lines_of_their_own():
    text = "format: 1\ndefault:\n  job:\n    images: [  # ours\n      'a #1',  # old\n      b\n    ]  # all\n"
    edited = amendments.with_quota(text, "bob", {"gpus": 1})
    assert "    # ours\n      # old\n    images: ['a #1', b]" in edited
    assert "# all" in edited


LAYOUTS = {
    "YAML 1.1 scalars": "namespaces:\n  on: {quota: {gpus: 010, pods: 0x10, jobs: 1_0, cpu: 1e1}}\n  bob: {}",
    "a key that YAML 1.2 reads otherwise": "namespaces:\n  010: {quota: {gpus: 2}}\n  10: {}\n  bob: {}",
    "anchor": "namespaces:\n  bob: &big\n    quota: {gpus: 9, pods: 1}\n  eve: *big",
    "alias": "namespaces:\n  eve: &big\n    quota: {gpus: 9, pods: 1}\n  bob: *big",
    "shared quota": "default:\n  quota: &q {gpus: 9, pods: 1}\nnamespaces:\n  bob:\n    quota: *q",
    "merged quota": "default:\n  quota: &q {pods: 1}\nnamespaces:\n  bob:\n    quota:\n      <<: *q",
    "merge last": "namespaces:\n  bob:\n    quota:\n      gpus: 1\n      <<: {gpus: 2}\n  eve: {}",
    "merged namespaces": "namespaces:\n  <<: {bob: {quota: {pods: 1}}, eve: {}}",
    "two merge keys": "namespaces:\n  <<: {bob: {}}\n  <<: {eve: {}}",
    "flow": "namespaces: {bob: {quota: {pods: 1}}, eve: {quota: {gpus: 2}}}",
    "nulls": "default: ~\nnamespaces:\n  bob:\n  eve: null",
    "block scalar": "namespaces:\n  bob:\n    job:\n      images:\n      - |\n        # text\n\n        a",
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["bob", "y", "1e3", "8"])
def test_every_layout_keeps_its_meaning_and_its_comment_lines(layout, name):
    text = f"# above\nformat: 1\n# between\n{LAYOUTS[layout]}\n# below\n"
    expected, quota = read(text), {"gpus": 3, "cpu": "1e3"}
    expected["namespaces"][name] = (expected["namespaces"].get(name) or {}) | {"quota": quota}
    edited = amendments.with_quota(text, name, quota)
    assert read(edited) == expected
    del expected["namespaces"][name]
    removed = policy_files.without_namespace(edited, name)
    assert read(removed) == expected | {"namespaces": expected["namespaces"] or None}
    for result in (edited, removed):
        assert [line for line in result.splitlines() if line[:1] == "#"] == [
            "# above",
            "# between",
            "# below",
        ]


def test_an_entry_that_shares_an_anchor_is_edited_alone_and_other_comments_stay():
    text = "format: 1  # one\nnamespaces:\n  eve: &big  # large\n    quota: {gpus: 9}  # nine\n  bob: *big\n"
    edited = amendments.with_quota(text, "bob", {"gpus": 1})
    assert [amendments.own_limits(edited, name)["quota"] for name in ("bob", "eve")] == [
        {"gpus": 1},
        {"gpus": 9},
    ]
    assert all(comment in edited for comment in ("# one", "# large", "# nine"))
