"""Which applies would undo somebody's change, and how that is shown."""

import pytest

from paddle_core import revisions
from paddle_core.revisions import LIMITS, POLICY, TESTS, Change, Revision
from paddle_proxy.policy import bases, conflicts
from paddle_proxy.policy.bases import Ancestry, Version

ADMIN, BOB, CAROL, DAVE = (f"g, {name}, role:viewer, team\n" for name in ("admin", "bob", "carol", "dave"))
QUOTA = "format: 1\nnamespaces:\n  team:\n    quota: {gpus: %s}\n"
CASE = "- {user: bob, verb: get, resource: tj, expect: allow}\n"
JOB = "- {job: a.yaml, expect: accept}\n--- # file: a.yaml\nspec: {image: %s}\n"


def history(*steps, name=POLICY):
    """Each step is an author, a text and optionally more of the change. None is a deleted revision."""
    files = dict.fromkeys(revisions.FILES, "")
    return [
        Revision(number, files | {name: step[1]}, Change(step[0], 0, **(step[2] if step[2:] else {})))
        for number, step in enumerate(steps, 1)
        if step
    ]


def undone(kept, text, *, name=POLICY, base=1, is_copy=False):
    found = conflicts.find_undone(kept, name, text, base=base, user="me", is_copy=is_copy)
    return [conflict.revision.number for conflict in found]


@pytest.mark.parametrize(
    ("name", "first", "theirs", "mine", "is_refused"),
    [
        (POLICY, ADMIN, ADMIN + BOB, ADMIN, True),
        (POLICY, ADMIN, ADMIN + BOB, ADMIN + CAROL, True),
        (POLICY, ADMIN, ADMIN + BOB + CAROL, ADMIN + BOB, True),
        (POLICY, ADMIN, ADMIN + BOB, ADMIN + "# " + BOB, True),
        (POLICY, ADMIN + BOB, ADMIN, ADMIN + BOB, True),
        (POLICY, ADMIN, ADMIN + "# Ask me first.\n", ADMIN, True),
        (POLICY, ADMIN, ADMIN + "# For a week.\n" + BOB, ADMIN + BOB, False),
        (POLICY, ADMIN, ADMIN + BOB, "\ufeffg,bob,role:viewer,team\r\n\r\n" + CAROL, False),
        (POLICY, ADMIN + BOB, ADMIN, CAROL, False),
        (POLICY, "p, of a later release\n", ADMIN, ADMIN + BOB, False),
        (LIMITS, "format: 1\n", QUOTA % 8, "format: 1\n", True),
        (LIMITS, QUOTA % 4, QUOTA % 8, QUOTA % 4, True),
        (LIMITS, QUOTA % 4, QUOTA % 8, QUOTA % 16, True),
        (LIMITS, QUOTA % 4, "format: 1\n", QUOTA % 16, True),
        (LIMITS, QUOTA % 4, QUOTA % 8, "namespaces: {team: {quota: {cpu: 1, gpus: 8}}}\nformat: 1", False),
        (TESTS, "", CASE, "", True),
        (TESTS, "", CASE, "- user: bob\n  expect: allow\n  verb: get\n  resource: tj\n- {user: al}\n", False),
        (TESTS, JOB % "a", JOB % "b", JOB % "a", True),
        (TESTS, JOB % "a", JOB % "b", CASE + JOB % "b", False),
    ],
)
def test_a_text_is_refused_until_it_has_taken_in_the_change(name, first, theirs, mine, is_refused):
    kept = history(("me", first), ("them", theirs), name=name)
    assert undone(kept, mine, name=name) == ([2] if is_refused else [])
    assert undone(kept, mine, name=name, base=2) == []


def test_only_the_changes_that_would_be_undone_are_listed():
    kept = history(("me", ""), ("al", BOB), ("bo", BOB + CAROL), ("cy", CAROL), ("di", CAROL + DAVE))
    assert undone(kept, CAROL) == [5]
    assert undone(kept, BOB) == [3, 4, 5]


def test_a_later_change_of_ones_own_hides_nobody_elses():
    assert undone(history(("me", ""), ("them", BOB), ("me", BOB + CAROL)), CAROL) == [2]


def test_ones_own_change_counts_for_a_copy_and_as_a_removal():
    kept = history(("me", BOB), ("me", "", {"minor": True}))
    assert (undone(kept, BOB), undone(kept, BOB, is_copy=True)) == ([], [2])
    assert undone(history(("me", BOB), ("me", "", {"removed": "bob"})), BOB) == [2]


def test_a_first_file_replaces_the_installations_own_but_a_later_one_keeps_a_recovery():
    kept = history(("(shipped)", BOB), ("(bootstrap)", BOB + ADMIN))
    assert (undone(kept, CAROL, base=0), undone(kept, CAROL)) == ([], [2])


def test_a_change_in_a_deleted_revision_is_still_protected():
    assert undone(history(("me", ""), None, ("me", BOB + CAROL)), CAROL) == [3]
    assert undone(history(None, None, ("me", CAROL)), BOB + CAROL) == [3]


def test_a_first_apply_does_not_take_the_oldest_kept_revision_for_its_authors_own_work():
    kept = history(None, None, ("me", BOB + CAROL))
    assert undone(kept, BOB + CAROL + DAVE, base=0) == []
    found = conflicts.find_undone(kept, POLICY, CAROL, base=0, user="me", is_copy=False)
    assert f"no longer kept:\n  @@ -1 +1,2 @@\n  +{BOB}   {CAROL}" in conflicts.to_refusal(found, "").message


def test_the_refusal_shows_author_note_and_diff_and_logs_no_text():
    kept = history(("me", ADMIN), ("them", ADMIN + BOB, {"note": "add bob"}))
    refusal = conflicts.to_refusal(conflicts.find_since(kept, POLICY, revisions.digest(ADMIN)), "Take it in.")
    assert f"changed by them in revision 2 (add bob):\n  @@ -1 +1,2 @@\n   {ADMIN}  +{BOB}" in refusal.message
    assert (refusal.code, "bob" in refusal.summary) == (409, False)


def test_the_refusal_is_bounded():
    kept = history(*(("them", f"# {number}\n" * 100) for number in range(13)))
    message = conflicts.to_refusal(conflicts.find_since(kept, POLICY, revisions.digest("")), "").message
    assert message.count("more lines") == conflicts.MAX_SHOWN_CHANGES
    assert "3 more changes" in message


def version(number, text):
    return Version(number, revisions.digest(text))


def test_the_base_is_the_newest_revision_that_anything_vouches_for():
    kept = history(("al", ADMIN), ("al", BOB), ("al", CAROL), ("al", DAVE))
    assert bases.find_base(kept, POLICY, Ancestry(), None) == 0
    assert bases.find_base(kept, POLICY, Ancestry(version(2, BOB)), version(1, ADMIN)) == 2
    assert bases.find_base(kept, POLICY, Ancestry(version(1, ADMIN)), version(2, BOB)) == 2
    assert bases.find_base(kept, POLICY, Ancestry(None, [revisions.digest(CAROL)]), version(2, BOB)) == 3


def test_a_rollback_to_a_text_that_the_folder_once_had_is_taken_in_only_if_git_went_back_too():
    kept = history(("me", ADMIN), ("me", BOB), ("them", ADMIN))
    for newest_first, base in (((BOB, ADMIN), 2), ((ADMIN, BOB), 3)):
        ancestry = Ancestry(version(1, ADMIN), list(map(revisions.digest, newest_first)))
        assert bases.find_base(kept, POLICY, ancestry, None) == base


def test_a_copy_from_another_cluster_has_no_base_and_one_of_a_deleted_revision_has():
    kept = history(None, ("al", BOB), ("al", CAROL))
    found = [bases.find_base(kept, POLICY, Ancestry(version(number, DAVE)), None) for number in (1, 2, 9)]
    assert found == [1, 0, 0]


def test_after_an_upgrade_an_admins_last_edit_is_their_base():
    kept = history(("al", ADMIN), ("me", BOB), ("al", CAROL), ("me", DAVE, {"minor": True}))
    assert bases.read_applied({}, kept)[bases.key_of("me", POLICY, Ancestry())] == version(2, BOB)


def test_the_most_recent_applies_are_remembered():
    full = {str(number): Version(number, "d") for number in range(bases.MAX_REMEMBERED)}
    now = {"0": Version(7, "e"), "new": Version(8, "f")}
    del (expected := full | now)["1"]
    assert bases.read_applied(bases.to_annotations(full, now), []) == expected


@pytest.mark.parametrize("damage", ["", "[]", '{"a": 1}', '{"a": [1e999, ""]}', '{"a": ["x", ""]}'])
def test_a_damaged_annotation_vouches_for_nothing(damage):
    assert bases.read_applied({bases.ANNOTATION: damage}, history(("me", BOB))) == {}
