"""What the client tells the proxy of a draft's git history."""

from paddle_core import revisions
from paddle_core.revisions import POLICY, TESTS
from paddlecloud import policy_ancestry, policy_drafts
from tests.support.git import commit, git


def test_each_commit_gives_the_digest_that_applying_it_would_have_stored(tmp_path):
    (folder := tmp_path / "the policy").mkdir()
    git(tmp_path, "init")
    (folder / POLICY).write_bytes(b"\xff is not text")
    (folder / TESTS).write_text("- {job: a.yaml, expect: accepted}\n")
    commit(tmp_path)
    drafts = []
    for number in range(2):
        (folder / POLICY).write_text(f"# {number}\n", "utf-8-sig", newline="\r\n")
        (folder / "a.yaml").write_text(f"number: {number}\n")
        drafts.append(policy_drafts.read([folder]))
        commit(tmp_path)
    (folder / POLICY).write_text("# This is not committed.\n")
    assert policy_ancestry.describe(policy_drafts.read([folder])) == {
        name: {"committed": [revisions.digest(draft[name]) for draft in reversed(drafts)]}
        for name in (POLICY, TESTS)
    }


def test_a_folder_needs_neither_a_repository_nor_git(tmp_path, monkeypatch):
    (tmp_path / POLICY).write_text("# mine\n")
    assert policy_ancestry.describe(policy_drafts.read([tmp_path])) == {}
    monkeypatch.setenv("PATH", str(tmp_path))
    assert policy_ancestry.describe(policy_drafts.read([tmp_path])) == {}
