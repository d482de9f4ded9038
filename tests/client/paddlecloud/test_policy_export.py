"""Writing a revision into a folder."""

import pytest

from paddle_core import revisions
from paddle_core.revisions import LIMITS, POLICY, TESTS
from paddlecloud import Error, Policy, policy_drafts, policy_export

CASES = "- {job: jobs/a.yaml, expect: accepted}\n"
FILES = {POLICY: "# Zoë\n", LIMITS: "format: 1\n", TESTS: f"{CASES}--- # file: jobs/a.yaml\nspec: {{}}\n"}


def write(folder, files=FILES, overwrite=False):
    digests = {name: revisions.digest(text) for name, text in files.items()}
    return policy_export.write(Policy(3, files, digests), folder, overwrite=overwrite)


def test_the_folder_reads_back_as_the_revision_and_can_be_written_again(tmp_path):
    folder = tmp_path / "new"
    assert write(folder) == write(folder)
    assert (folder / "jobs/a.yaml").read_text() == "spec: {}\n"
    draft = policy_drafts.read([folder])
    assert (dict(draft), {origin.revision for origin in draft.origins.values()}) == (FILES, {3})


def test_an_edited_file_is_replaced_only_when_asked(tmp_path):
    (tmp_path / LIMITS).write_text("mine")
    with pytest.raises(Error, match=f"would replace .*{LIMITS}"):
        write(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    write(tmp_path, overwrite=True)
    assert dict(policy_drafts.read([tmp_path])) == FILES


def test_nothing_is_written_outside_the_folder(tmp_path):
    (folder := tmp_path / "policy").mkdir()
    with pytest.raises(Error, match="inside the folder"):
        write(folder, FILES | {TESTS: "--- # file: ../a.yaml\n"})
    (folder / "jobs").symlink_to(tmp_path)
    with pytest.raises(Error, match="leaves the folder"):
        write(folder, overwrite=True)
    assert list(tmp_path.iterdir()) == [folder]


def test_a_folder_that_is_a_file_gets_a_message(tmp_path):
    (tmp_path / "taken").write_text("")
    with pytest.raises(Error, match="cannot write"):
        write(tmp_path / "taken")
