"""Reading a folder or single files into a draft."""

import pytest

from paddle_core.revisions import LIMITS, POLICY, TESTS
from paddlecloud import Error, policy_drafts


def fill(folder, *names, text="text\n"):
    for name in names:
        (folder / name).write_text(text)
    return folder


def test_a_folder_gives_the_files_that_it_has_and_ignores_unrelated_ones(tmp_path):
    others = ("README.md", "policy.csv.orig", ".policy.csv.swp", "test.yaml", "job.yaml", "limits.md")
    assert dict(policy_drafts.read([fill(tmp_path, POLICY, TESTS, *others)])) == {
        POLICY: "text\n",
        TESTS: "text\n",
    }


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("limits.yml", LIMITS),
        ("limit.yaml", LIMITS),
        ("Policy.csv", POLICY),
        ("policies.csv", POLICY),
        ("policy.csv.txt", POLICY),
        ("test.yml", TESTS),
        ("TESTS.YAML", TESTS),
    ],
)
def test_a_misspelt_file_is_not_passed_over(tmp_path, name, meant):
    with pytest.raises(Error, match=f"{name} would be ignored; rename it to {meant}"):
        policy_drafts.read([fill(tmp_path, name, *{POLICY, LIMITS, TESTS} - {meant})])


def test_a_second_spelling_beside_the_real_file_is_refused(tmp_path):
    with pytest.raises(Error, match=f"merge it into {LIMITS}"):
        policy_drafts.read([fill(tmp_path, LIMITS, "limits.yml")])


def test_a_folder_with_none_of_the_files_is_refused(tmp_path):
    with pytest.raises(Error, match="holds none of"):
        policy_drafts.read([fill(tmp_path, "README.md")])


def test_an_empty_file_in_a_folder_clears_the_limits_or_the_tests(tmp_path):
    assert dict(policy_drafts.read([fill(tmp_path, LIMITS, TESTS, text="")])) == {
        LIMITS: "format: 1\n",
        TESTS: "",
    }


@pytest.mark.parametrize(
    ("name", "default", "meant"),
    [
        ("a.txt", POLICY, POLICY),
        ("a.YML", POLICY, LIMITS),
        ("tests.yml", POLICY, TESTS),
        ("a.yaml", TESTS, TESTS),
    ],
)
def test_a_single_file_is_known_by_its_name_or_by_the_flag(tmp_path, name, default, meant):
    assert list(policy_drafts.read([fill(tmp_path, name) / name], default)) == [meant]


def test_two_texts_for_one_file_are_refused(tmp_path):
    with pytest.raises(Error, match="give only one"):
        policy_drafts.read([fill(tmp_path, POLICY, "a.csv"), tmp_path / "a.csv"])


def test_the_comment_of_the_released_get_gives_the_origin_and_is_not_stored(tmp_path):
    comment = "# Copied from revision 7 (0123456789ab). Keep this line: it guards other admins' edits.\n"
    draft = policy_drafts.read([fill(tmp_path, POLICY, text=f"text\n{comment}")])
    assert (draft[POLICY], draft.origins[POLICY]) == ("text\n", policy_drafts.Origin(7, "0123456789ab"))
