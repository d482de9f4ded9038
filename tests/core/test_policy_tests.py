"""The stored form of tests.yaml."""

import pytest

from paddle_core import policy_tests
from paddle_core.problems import InputError

CASES = "- {job: b.yaml, expect: accepted}\n"
JOBS = {"jobs/a.yaml": "---\nname: a\n---\nname: b\n", "b.yaml": "# only a comment\n"}


def test_joined_files_split_into_the_same_files():
    assert policy_tests.split(policy_tests.join(CASES, JOBS)) == (CASES, JOBS)


def test_a_missing_last_newline_does_not_swallow_the_next_section():
    assert policy_tests.split(policy_tests.join("[]", {"a.yaml": "a", "b.yaml": "b"}))[1].keys() == {
        "a.yaml",
        "b.yaml",
    }


def test_unpacking_gives_the_files_of_a_folder():
    assert policy_tests.unpack(policy_tests.join(CASES, JOBS)) == {"tests.yaml": CASES, **JOBS}


def test_a_text_that_a_folder_could_not_give_back_stays_whole():
    text = f"{CASES}--- # file: z.yaml\nz\n--- # file: a.yaml\na\n"
    assert policy_tests.unpack(text) == {"tests.yaml": text}


@pytest.mark.parametrize(
    "path",
    [
        *("../a.yaml", "jobs/../../a.yaml", "/tmp/a.yaml", "C:/a.yaml", "jobs\\a.yaml", ".github/ci.yaml"),
        *("jobs//a.yaml", "a.sh", "Limits.yaml", "policy.csv/a.yaml", "a\x1b.yaml", "a" * 200 + ".yaml", ""),
    ],
)
def test_a_section_cannot_name_a_path_that_is_unsafe_to_write(path):
    with pytest.raises(InputError) as caught:
        policy_tests.split(f"{CASES}--- # file: {path}\n")
    assert caught.value.problems[0].line == 2


def test_two_sections_cannot_be_one_file_on_a_disk_that_ignores_case():
    with pytest.raises(InputError, match="has a section already"):
        policy_tests.split("--- # file: a.yaml\n--- # file: A.yaml\n")


def test_the_number_of_job_files_is_limited():
    with pytest.raises(InputError, match="at most 100 job files"):
        policy_tests.split(policy_tests.join("", {f"{index}.yaml": "" for index in range(101)}))
