"""Reading the job files of a folder's tests."""

import os

import pytest

from paddle_core import policy_tests
from paddlecloud import Invalid, policy_drafts

CASES = "- {job: jobs/a.yaml, expect: accepted}\n- {job: ./jobs/a.yaml, namespace: x, expect: refused}\n"
STORED = policy_tests.join(CASES, {"jobs/a.yaml": "name: a\n"})


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "policy" / "jobs").mkdir(parents=True)
    (tmp_path / "policy" / "tests.yaml").write_text(CASES)
    return tmp_path / "policy"


def read(path):
    return policy_drafts.read([path])["tests.yaml"]


def fault(folder):
    with pytest.raises(Invalid) as caught:
        read(folder)
    assert (caught.value.problems[0].file, caught.value.problems[0].line) == (str(folder / "tests.yaml"), 1)
    return caught.value.problems[0].message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_job_file_is_attached_once_however_it_was_saved(folder, encoding):
    (folder / "jobs/a.yaml").write_text("name: a\n", encoding, newline="\r\n")
    (folder / "jobs/unnamed.yaml").write_text("name: b\n")
    assert read(folder) == read(folder / "tests.yaml") == STORED


def test_a_stored_text_needs_no_files_beside_it(folder):
    (folder / "tests.yaml").write_text(STORED)
    assert read(folder) == STORED


def test_a_file_and_a_section_that_differ_are_refused(folder):
    (folder / "tests.yaml").write_text(STORED)
    (folder / "jobs/a.yaml").write_text("name: b\n")
    assert "differs from its section" in fault(folder)


def test_a_missing_file_is_reported_at_its_case(folder):
    assert "there is no file" in fault(folder)


def test_a_pipe_is_not_waited_for(folder):
    os.mkfifo(folder / "jobs/a.yaml")
    assert "there is no file" in fault(folder)


def test_a_link_cannot_leave_the_folder(folder):
    (folder.parent / "private.yaml").write_text("token: secret\n")
    (folder / "jobs/a.yaml").symlink_to(folder.parent / "private.yaml")
    assert "leaves the folder" in fault(folder)


def test_a_link_cannot_reach_a_hidden_file_of_the_folder(folder):
    (folder / ".git").mkdir()
    (folder / ".git/config").write_text("token: secret\n")
    (folder / "jobs/a.yaml").symlink_to(folder / ".git/config")
    assert "is a link" in fault(folder)


def test_a_path_that_leaves_the_folder_is_not_read(folder):
    (folder.parent / "private.yaml").write_text("token: secret\n")
    (folder / "tests.yaml").write_text(text := "- {job: ../private.yaml, expect: refused}\n")
    assert read(folder) == text


def test_a_job_file_cannot_start_a_section_of_its_own(folder):
    (folder / "jobs/a.yaml").write_text("name: a\n--- # file: b.yaml\n")
    assert "reword that comment" in fault(folder)


def test_a_job_file_that_is_not_yaml_is_reported_at_its_own_line(folder):
    (folder / "jobs/a.yaml").write_text("name: a\nname: b\n")
    assert fault(folder) == f"{folder / 'jobs/a.yaml'}:2:1: name: duplicate key; keep only one"
